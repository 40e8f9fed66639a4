noinst_PROGRAMS += examples/allreduce examples/basics examples/farm examples/halo
noinst_PROGRAMS += examples/lifecycle examples/pipeline
noinst_PROGRAMS += examples/parameter_server examples/rref_sharing

examples_allreduce_LDADD = $(MFUT_LIBS)
examples_basics_LDADD = $(MFUT_LIBS)
examples_farm_LDADD = $(MFUT_LIBS)
examples_halo_LDADD = $(MFUT_LIBS) -lm
examples_lifecycle_LDADD = $(MFUT_LIBS)
examples_parameter_server_LDADD = libmfut-rpc.la $(MFUT_LIBS)
examples_pipeline_LDADD = $(MFUT_LIBS)
examples_rref_sharing_LDADD = libmfut-rpc.la $(MFUT_LIBS)

TESTS += tests/examples.test
EXTRA_DIST += tests/examples.test

DEMO_RANKS = 2

.PHONY: demo
demo: examples/halo$(EXEEXT)
	tests/support/launch $(DEMO_RANKS) examples/halo
