if WITH_DEVICE
SUITES += tests/opencl/operators
TESTS += tests/opencl/numpy.test
endif
if WITH_OPENCL
SUITES += tests/opencl/own_objects
endif
EXTRA_DIST += tests/opencl/numpy.test tests/opencl/numpy_round_trip.py

tests_opencl_operators_LDADD = $(DEVICE_FIXTURE_LIBS)
tests_opencl_own_objects_LDADD = $(DEVICE_FIXTURE_LIBS) $(OPENCL_LIBS)
