dnl SPDX-License-Identifier: BSD-2-Clause
AC_PREREQ([2.69])
AC_INIT([keel], [0.1.0])
AC_CONFIG_SRCDIR([prov/keel/Makefile.include])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_DEFINE([KEEL_VERSION_MAJOR], m4_bpatsubst(AC_PACKAGE_VERSION, [\..*]), [Major version])
AC_DEFINE([KEEL_VERSION_MINOR], m4_bpatsubst(AC_PACKAGE_VERSION, [^[0-9]*\.\([0-9]*\).*], [\1]),
	  [Minor version])

dnl KEEL_REQUIRE(VARIABLE, MODULE, DEBIAN_PACKAGE, FEDORA_PACKAGE)
AC_DEFUN([KEEL_REQUIRE], [
	PKG_CHECK_MODULES([$1], [$2], [],
		[AC_MSG_ERROR([$2 was not found. Install $3 (Debian) or $4 (Fedora).])])
])

KEEL_REQUIRE([FABRIC], [libfabric >= 1.17], [libfabric-dev], [libfabric-devel])
KEEL_REQUIRE([IBVERBS], [libibverbs], [libibverbs-dev], [rdma-core-devel])
KEEL_REQUIRE([RDMACM], [librdmacm], [librdmacm-dev], [rdma-core-devel])
KEEL_REQUIRE([HWLOC], [hwloc >= 2.0], [libhwloc-dev], [hwloc-devel])
KEEL_REQUIRE([LIBNL], [libnl-3.0], [libnl-3-dev], [libnl3-devel])

keel_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $IBVERBS_CFLAGS"
AC_CHECK_DECLS([ibv_is_fork_initialized], [], [], [[#include <infiniband/verbs.h>]])
CPPFLAGS=$keel_saved_cppflags

PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes], [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
AS_IF([test "$have_criterion" = no],
      [AC_MSG_NOTICE([Criterion was not found, so the tests will not be built. Install libcriterion-dev (Debian).])])

dnl Only the benchmark uses these: valgrind's header to mark what is counted, and UCX as a peer.
AC_CHECK_HEADER([valgrind/callgrind.h], [have_valgrind=yes], [have_valgrind=no])
AM_CONDITIONAL([HAVE_VALGRIND], [test "$have_valgrind" = yes])
PKG_CHECK_MODULES([UCX], [ucx >= 1.10], [have_ucx=yes], [have_ucx=no])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
KEEL_CFLAGS="-std=gnu11 -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -pthread"
dnl libfabric fixes the signatures of operations, and most of them ignore some argument.
KEEL_CFLAGS="$KEEL_CFLAGS -Wno-unused-parameter"
AS_IF([test "$enable_werror" = yes], [KEEL_CFLAGS="$KEEL_CFLAGS -Werror"])
AC_SUBST([KEEL_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
