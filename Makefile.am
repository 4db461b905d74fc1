# SPDX-License-Identifier: BSD-2-Clause
ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(FABRIC_CFLAGS)
AM_CFLAGS = $(KEEL_CFLAGS)

dist_doc_DATA = NEWS.md README.md
dist_man3_MANS = man/fi_keel_ext.3
dist_man7_MANS = man/fi_keel.7
rdmaincludedir = $(includedir)/rdma
rdmainclude_HEADERS = include/rdma/fi_ext_keel.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = keel.pc
EXTRA_DIST =
CLEANFILES =
TESTS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =

include prov/keel/Makefile.include
include prov/keel/tools/Makefile.include
include fabtests/Makefile.include
include fabtests/bench/Makefile.include
include fabtests/dense/Makefile.include
include fabtests/local/Makefile.include
include fabtests/loss/Makefile.include
include fabtests/scale/Makefile.include
include fabtests/stripe/Makefile.include
include lab/sim/Makefile.include
include lab/sim/test/Makefile.include
include lab/connectx/Makefile.include

# libfabric opens the plug-in itself, and has no use for libtool's description of it.
install-data-hook:
	rm -f '$(DESTDIR)$(providerdir)/libkeel-fi.la'

# Without that description, libtool does not know what else to remove.
uninstall-hook:
	rm -f '$(DESTDIR)$(providerdir)/libkeel-fi.so'
	rmdir '$(DESTDIR)$(providerdir)' '$(DESTDIR)$(rdmaincludedir)' '$(DESTDIR)$(docdir)' \
		2>/dev/null || true

# The tarball has every file that git tracks. Its MANIFEST stands in for git in the next `make dist`.
dist-hook:
	if test -e '$(srcdir)/.git'; then git -C '$(srcdir)' ls-files; else cat '$(srcdir)/MANIFEST'; fi \
		>'$(distdir)/MANIFEST'
	tar -C '$(srcdir)' --dereference --hard-dereference -cf '$(distdir)/tracked.tar' -T - <'$(distdir)/MANIFEST'
	cd '$(distdir)' && tar --skip-old-files --no-same-owner -xf tracked.tar && rm tracked.tar
