# One program, since each launch of a suite costs more than these tests do.
SUITES += tests/patterns/patterns
tests_patterns_patterns_SOURCES = \
	tests/patterns/exchanges.c \
	tests/patterns/messages.c \
	tests/patterns/patterns.c \
	tests/patterns/patterns.h \
	tests/patterns/sets.c
tests_patterns_patterns_LDADD = $(BRIDGE_LIBS)
