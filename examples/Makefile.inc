noinst_PROGRAMS += examples/allreduce examples/basics examples/farm examples/halo
noinst_PROGRAMS += examples/halo3d examples/lifecycle examples/particles examples/pipeline
noinst_PROGRAMS += examples/stages
if WITH_RPC
noinst_PROGRAMS += examples/bfs examples/histogram examples/parameter_server examples/rref_sharing
endif

examples_allreduce_LDADD = $(MFUT_LIBS)
examples_basics_LDADD = $(MFUT_LIBS)
examples_bfs_LDADD = libmfut-rpc.la $(MFUT_LIBS)
examples_farm_LDADD = $(MFUT_LIBS)
examples_halo_LDADD = $(MFUT_LIBS) -lm
examples_halo3d_LDADD = $(MFUT_LIBS) -lm
examples_histogram_LDADD = libmfut-rpc.la $(MFUT_LIBS)
examples_lifecycle_LDADD = $(MFUT_LIBS)
examples_parameter_server_LDADD = libmfut-rpc.la $(MFUT_LIBS)
examples_particles_LDADD = $(MFUT_LIBS)
examples_pipeline_LDADD = $(MFUT_LIBS)
examples_stages_LDADD = $(MFUT_LIBS)
examples_rref_sharing_LDADD = libmfut-rpc.la $(MFUT_LIBS)

# Without -rpath, libtool makes no shared object of a library that is not installed.
noinst_LTLIBRARIES += examples/library/libmerge.la
examples_library_libmerge_la_SOURCES = examples/library/merge.c examples/library/merge.h
examples_library_libmerge_la_LDFLAGS = -avoid-version -rpath $(abs_builddir)/examples/library
examples_library_libmerge_la_LIBADD = $(MFUT_LIBS)
noinst_PROGRAMS += examples/library/application
examples_library_application_LDADD = examples/library/libmerge.la

TESTS += tests/examples.test
EXTRA_DIST += tests/examples.test

DEMO_RANKS = 2

.PHONY: demo
demo: examples/halo$(EXEEXT)
	tests/support/launch $(DEMO_RANKS) examples/halo

if WITH_DEVICE
noinst_PROGRAMS += examples/mlp
noinst_LTLIBRARIES += examples/backend_plugin.la
TESTS += tests/device/examples.test
if WITH_RPC
SUITES += tests/device/peers
endif
endif
if WITH_OPENCL
noinst_PROGRAMS += examples/own_kernel examples/own_queue
TESTS += tests/device/opencl_examples.test
endif
EXTRA_DIST += tests/device/examples.test tests/device/opencl_examples.test

examples_mlp_LDADD = libmfut-device.la $(MFUT_LIBS) -lm
examples_own_kernel_LDADD = libmfut-device.la $(MFUT_LIBS) $(OPENCL_LIBS)
examples_own_queue_LDADD = libmfut-device.la $(MFUT_LIBS) $(OPENCL_LIBS)
tests_device_peers_LDADD = $(SUITE_LIBS) libmfut-device.la libmfut-rpc.la $(MFUT_LIBS)

examples_backend_plugin_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)/examples
examples_backend_plugin_la_LIBADD = libmfut-device.la
