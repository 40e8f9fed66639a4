# The C++ interface is all in headers. The lists of C headers feed the manual pages, so these have
# their own.
cxxincludedir = $(includedir)
cxxinclude_HEADERS = include/mfut.hpp
cxxpartsdir = $(pkgincludedir)/cxx
cxxparts_HEADERS = \
	include/mfut/cxx/bridge.hpp \
	include/mfut/cxx/closure.hpp \
	include/mfut/cxx/collect.hpp \
	include/mfut/cxx/coroutine.hpp \
	include/mfut/cxx/error.hpp \
	include/mfut/cxx/future.hpp \
	include/mfut/cxx/lender.hpp \
	include/mfut/cxx/patterns.hpp \
	include/mfut/cxx/promise.hpp \
	include/mfut/cxx/runtime.hpp \
	include/mfut/cxx/step.hpp \
	include/mfut/cxx/traits.hpp \
	include/mfut/cxx/value.hpp \
	include/mfut/cxx/wire.hpp \
	include/mfut/cxx/work.hpp
if WITH_RPC
cxxparts_HEADERS += include/mfut/cxx/rpc.hpp include/mfut/cxx/rpc_state.hpp
endif

AM_CXXFLAGS = -pthread $(COMMON_CFLAGS)

if WITH_CXX
noinst_PROGRAMS += examples/halo_cxx
endif
examples_halo_cxx_SOURCES = examples/halo_cxx.cpp
examples_halo_cxx_CXXFLAGS = -std=c++17 -g1 -O1 $(AM_CXXFLAGS)
examples_halo_cxx_LDADD = $(MFUT_LIBS)
