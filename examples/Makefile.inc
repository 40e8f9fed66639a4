noinst_PROGRAMS += examples/allreduce examples/basics examples/farm examples/halo
noinst_PROGRAMS += examples/lifecycle examples/pipeline

examples_allreduce_LDADD = libmfut.la
examples_basics_LDADD = libmfut.la
examples_farm_LDADD = libmfut.la
examples_halo_LDADD = libmfut.la -lm
examples_lifecycle_LDADD = libmfut.la
examples_pipeline_LDADD = libmfut.la

TESTS += tests/examples.test
EXTRA_DIST += tests/examples.test

DEMO_RANKS = 2

.PHONY: demo
demo: examples/halo$(EXEEXT)
	tests/support/launch $(DEMO_RANKS) examples/halo
