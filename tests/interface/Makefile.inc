TESTS += tests/interface/baseline.test tests/interface/layers.test
EXTRA_DIST += \
	tests/interface/baseline.test \
	tests/interface/declarations.awk \
	tests/interface/interface.sh \
	tests/interface/layers.awk \
	tests/interface/layers.test \
	tests/interface/mfut-device.baseline \
	tests/interface/mfut-pmpi.baseline \
	tests/interface/mfut-rpc.baseline \
	tests/interface/mfut.baseline \
	tests/interface/record

.PHONY: record-interface
record-interface: $(lib_LTLIBRARIES)
	@$(AM_TESTS_ENVIRONMENT) srcdir='$(srcdir)' ANEW='$(ANEW)' $(srcdir)/tests/interface/record
