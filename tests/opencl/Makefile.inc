if WITH_DEVICE
SUITES += tests/opencl/operators
endif

tests_opencl_operators_LDADD = $(DEVICE_FIXTURE_LIBS)
