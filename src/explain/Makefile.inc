if WITH_EXPLAIN
bin_PROGRAMS += mfut-explain
dist_man1_MANS = docs/man/mfut-explain.1
endif

mfut_explain_SOURCES = \
	src/explain/activity.c \
	src/explain/activity.h \
	src/explain/causes.c \
	src/explain/causes.h \
	src/explain/dot.c \
	src/explain/dot.h \
	src/explain/graph.c \
	src/explain/graph.h \
	src/explain/groups.c \
	src/explain/groups.h \
	src/explain/job.c \
	src/explain/job.h \
	src/explain/main.c \
	src/explain/memory.c \
	src/explain/memory.h \
	src/explain/messages.c \
	src/explain/messages.h \
	src/explain/print.c \
	src/explain/print.h \
	src/explain/report.c \
	src/explain/report.h \
	src/explain/text.c \
	src/explain/text.h \
	src/explain/words.c \
	src/explain/words.h
mfut_explain_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(JANSSON_CFLAGS)
mfut_explain_CFLAGS = $(AM_CFLAGS) $(WARNING_CFLAGS)
# Every link gets MPI from LIBS, and this program must run where there is none.
mfut_explain_LDFLAGS = -Wl,--as-needed
mfut_explain_LDADD = $(JANSSON_LIBS)
