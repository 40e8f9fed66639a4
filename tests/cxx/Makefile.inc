EXTRA_DIST += \
	tests/cxx/CMakeLists.txt \
	tests/cxx/installed.sh \
	tests/cxx/lint.sh \
	tests/cxx/listing.cpp \
	tests/cxx/programs.test \
	tests/cxx/refused.cpp \
	tests/cxx/refused.test

CXX_SUITE_CPPFLAGS = $(AM_CPPFLAGS)
CXX_SUITE_LIBS = $(SUITE_LIBS)
if WITH_RPC
CXX_SUITE_CPPFLAGS += -DWITH_RPC
CXX_SUITE_LIBS += libmfut-rpc.la
endif

if WITH_CXX
SUITES += tests/cxx/suite
check_PROGRAMS += tests/cxx/c_callback tests/cxx/throwing_handler
TESTS += tests/cxx/programs.test tests/cxx/refused.test
endif

tests_cxx_suite_SOURCES = \
	tests/cxx/allocations.cpp \
	tests/cxx/allocations.hpp \
	tests/cxx/coroutines.hpp \
	tests/cxx/futures.hpp \
	tests/cxx/messages.hpp \
	tests/cxx/rpc.hpp \
	tests/cxx/suite.cpp \
	tests/cxx/suite.hpp \
	tests/cxx/work.hpp
tests_cxx_suite_CPPFLAGS = $(CXX_SUITE_CPPFLAGS)
tests_cxx_suite_CXXFLAGS = $(CXX_NEWEST) -g1 -Wno-psabi $(AM_CXXFLAGS)
tests_cxx_suite_LDADD = $(CXX_SUITE_LIBS) $(MFUT_LIBS)

tests_cxx_c_callback_SOURCES = tests/cxx/c_callback.cpp
tests_cxx_c_callback_CPPFLAGS = $(AM_CPPFLAGS) -DMPICH_SKIP_MPICXX -DOMPI_SKIP_MPICXX
tests_cxx_c_callback_LDADD = $(MFUT_LIBS)

tests_cxx_throwing_handler_SOURCES = tests/cxx/throwing_handler.cpp
tests_cxx_throwing_handler_CPPFLAGS = $(tests_cxx_c_callback_CPPFLAGS)
tests_cxx_throwing_handler_LDADD = $(MFUT_LIBS)

.PHONY: lint-cxx
lint-cxx:
	@$(srcdir)/tests/cxx/lint.sh $(srcdir) $(CXX_SUITE_CPPFLAGS) -DMPICH_SKIP_MPICXX -DOMPI_SKIP_MPICXX
