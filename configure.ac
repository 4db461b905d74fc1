dnl SPDX-License-Identifier: BSD-2-Clause
AC_PREREQ([2.69])
AC_INIT([keel], [0.2.0])
AC_CONFIG_SRCDIR([prov/keel/Makefile.include])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

m4_ifndef([PKG_PROG_PKG_CONFIG],
	  [m4_fatal([pkg.m4 was not found. Install pkg-config (Debian) or pkgconf-pkg-config (Fedora).])])

dnl KEEL_LACKS(WHAT, DEBIAN_PACKAGES, FEDORA_PACKAGES): notes it, so that one message names them all.
keel_lacks= keel_debian= keel_fedora=
AC_DEFUN([KEEL_LACKS], [
	keel_lacks="${keel_lacks:+$keel_lacks, }$1"
	keel_debian="$keel_debian $2"
	AS_CASE(["$keel_fedora "], [*" $3 "*], [], [keel_fedora="$keel_fedora $3"])
])

dnl KEEL_REQUIRE(VARIABLE, MODULE, DEBIAN_PACKAGE, FEDORA_PACKAGE)
AC_DEFUN([KEEL_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [], [KEEL_LACKS([$2], [$3], [$4])])])

dnl AC_PROG_CC would stop at once, and name no package.
AC_MSG_CHECKING([for a C compiler and its library])
keel_compiler=no
for keel_candidate in "$CC" ${host_alias:+"$host_alias-gcc"} gcc cc clang; do
	AS_IF([test -z "$keel_candidate"], [continue])
	AS_IF([echo '@%:@include <stdio.h>' | $keel_candidate $CPPFLAGS $CFLAGS -E - >/dev/null 2>&AS_MESSAGE_LOG_FD],
	      [keel_compiler=$keel_candidate])
	AS_IF([test "$keel_compiler" != no || test -n "$CC"], [break])
done
AC_MSG_RESULT([$keel_compiler])
AS_IF([test "$keel_compiler" = no], [KEEL_LACKS([a C compiler], [gcc libc6-dev], [gcc])])
AS_IF([${MAKE-make} --version >/dev/null 2>&1], [], [KEEL_LACKS([make], [make], [make])])

dnl Newer versions of this macro stop, unless they are given something else to do.
PKG_PROG_PKG_CONFIG([], [:])
AS_IF([test -z "$PKG_CONFIG"], [KEEL_LACKS([pkg-config], [pkg-config], [pkgconf-pkg-config])])

KEEL_REQUIRE([FABRIC], [libfabric >= 1.17], [libfabric-dev], [libfabric-devel])
KEEL_REQUIRE([IBVERBS], [libibverbs >= 1.12], [libibverbs-dev], [rdma-core-devel])
KEEL_REQUIRE([RDMACM], [librdmacm], [librdmacm-dev], [rdma-core-devel])
KEEL_REQUIRE([HWLOC], [hwloc >= 2.0], [libhwloc-dev], [hwloc-devel])
KEEL_REQUIRE([LIBNL], [libnl-3.0], [libnl-3-dev], [libnl3-devel])

AS_IF([test -n "$keel_lacks"], [AC_MSG_ERROR([not found: $keel_lacks
  Debian: apt-get install$keel_debian
  Fedora: dnf install$keel_fedora])])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_DEFINE([KEEL_VERSION_MAJOR], m4_bpatsubst(AC_PACKAGE_VERSION, [\..*]), [Major version])
AC_DEFINE([KEEL_VERSION_MINOR], m4_bpatsubst(AC_PACKAGE_VERSION, [^[0-9]*\.\([0-9]*\).*], [\1]),
	  [Minor version])

keel_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $IBVERBS_CFLAGS"
AC_CHECK_DECLS([ibv_is_fork_initialized], [], [], [[#include <infiniband/verbs.h>]])
dnl The direct path takes its layouts from this header, and its barriers are those of x86-64.
have_direct_path=0
AS_IF([test "$host_cpu" = x86_64], [AC_CHECK_HEADER([infiniband/mlx5dv.h], [have_direct_path=1])])
AC_DEFINE_UNQUOTED([KEEL_HAS_DIRECT_PATH], [$have_direct_path], [1 if nic/mlx5 is built])
AM_CONDITIONAL([HAVE_DIRECT_PATH], [test "$have_direct_path" = 1])
AC_SEARCH_LIBS([dladdr], [dl])
CPPFLAGS=$keel_saved_cppflags

PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes], [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
AS_IF([test "$have_criterion" = no],
      [AC_MSG_NOTICE([Criterion was not found, so the tests will not be built. Debian has it as libcriterion-dev.])])

dnl Only the software ConnectX uses it. rdma-core leaves it out on some architectures.
PKG_CHECK_MODULES([MLX5], [libmlx5], [have_mlx5=yes], [have_mlx5=no])
AM_CONDITIONAL([HAVE_MLX5], [test "$have_mlx5" = yes])

dnl Only the benchmark uses these: valgrind's header to mark what is counted, and UCX as a peer.
AC_CHECK_HEADER([valgrind/callgrind.h], [have_valgrind=yes], [have_valgrind=no])
AM_CONDITIONAL([HAVE_VALGRIND], [test "$have_valgrind" = yes])
PKG_CHECK_MODULES([UCX], [ucx >= 1.13], [have_ucx=yes], [have_ucx=no])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
KEEL_CFLAGS="-std=gnu11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -pthread"
dnl libfabric fixes the signatures of operations, and most of them ignore some argument.
KEEL_CFLAGS="$KEEL_CFLAGS -Wno-unused-parameter"
AS_IF([test "$enable_werror" = yes], [KEEL_CFLAGS="$KEEL_CFLAGS -Werror"])
AC_SUBST([KEEL_CFLAGS])

AC_CONFIG_FILES([Makefile keel.pc:packaging/keel.pc.in])
AC_OUTPUT
