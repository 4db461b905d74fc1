# SPDX-License-Identifier: BSD-2-Clause
ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(FABRIC_CFLAGS)
AM_CFLAGS = $(KEEL_CFLAGS)

dist_man3_MANS = man/fi_keel_ext.3
dist_man7_MANS = man/fi_keel.7
rdmaincludedir = $(includedir)/rdma
rdmainclude_HEADERS = include/rdma/fi_ext_keel.h
EXTRA_DIST = autogen.sh dev docs examples fabtests/mpi fabtests/suites fabtests/upstream lab/guest scripts
CLEANFILES =
TESTS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =

include prov/keel/Makefile.include
include prov/keel/tools/Makefile.include
include fabtests/Makefile.include
include fabtests/bench/Makefile.include
include lab/sim/Makefile.include
include lab/sim/test/Makefile.include
