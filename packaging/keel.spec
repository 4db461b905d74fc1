# SPDX-License-Identifier: BSD-2-Clause
# Nothing links against the plug-in, so it provides no library.
%global __provides_exclude_from ^%{_libdir}/libfabric/

Name:           keel
Version:        0.2.0
Release:        1%{?dist}
Summary:        Provider for libfabric over RDMA verbs
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(hwloc) >= 2.0
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(libibverbs) >= 1.12
BuildRequires:  pkgconfig(libnl-3.0)
BuildRequires:  pkgconfig(librdmacm)
Requires:       libfabric%{?_isa} >= 1.17

%description
keel is a plug-in for libfabric, with connected, datagram and
reliable-datagram endpoints over InfiniBand, RoCE and iWARP. Programs select
it with FI_PROVIDER=keel. The keelctl command explains a machine's adapters.

%package devel
Summary:        Header for the extensions of the keel provider
Requires:       %{name}%{?_isa} = %{version}-%{release}
Requires:       libfabric-devel%{?_isa} >= 1.17

%description devel
The header, pkg-config file and manual page for programs that use keel's port
events, peer events and checksum verdicts. Other programs need only libfabric.

%prep
%setup -q

%build
%configure --disable-silent-rules --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install

%files
%license COPYING
%doc %{_docdir}/%{name}/
%{_bindir}/keelctl
%dir %{_libdir}/libfabric
%{_libdir}/libfabric/libkeel-fi.so
%{_mandir}/man1/keelctl.1*
%{_mandir}/man7/fi_keel.7*

%files devel
%{_includedir}/rdma/fi_ext_keel.h
%{_libdir}/pkgconfig/keel.pc
%{_mandir}/man3/fi_keel_ext.3*

%changelog
* Fri Jan 01 2027 The keel authors <keel@example.org> - 0.2.0-1
- New release. NEWS.md has the changes, and the steps to upgrade.

* Fri Dec 25 2026 The keel authors <keel@example.org> - 0.1.0-1
- First package.
