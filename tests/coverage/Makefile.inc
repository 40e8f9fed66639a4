EXTRA_DIST += tests/coverage/merge.awk tests/coverage/report.sh

COVERAGE_MINIMUM = 90
GCOV = gcov

# Without optimization, each line has its own counter. Threads share the counters.
COVERAGE_CFLAGS = -O0 -g --coverage -fprofile-update=atomic

# A second build, configured as this one is. The Fortran compiler links without CFLAGS.
build-coverage/Makefile:
	$(MKDIR_P) build-coverage
	arguments=`./config.status --config` && cd build-coverage && \
	    eval "'$(abs_top_srcdir)/configure' $$arguments --quiet --disable-static" \
	        "CFLAGS='$(COVERAGE_CFLAGS)'" "LDFLAGS='$(LDFLAGS) --coverage'"

.PHONY: coverage coverage-report clean-coverage
coverage: build-coverage/Makefile
	find build-coverage -name '*.gcda' -exec rm {} +
	$(MAKE) $(AM_MAKEFLAGS) -C build-coverage check
	$(MAKE) $(AM_MAKEFLAGS) coverage-report

coverage-report:
	@AWK='$(AWK)' GCOV='$(GCOV)' $(srcdir)/tests/coverage/report.sh \
	    '$(abs_top_srcdir)' build-coverage $(COVERAGE_MINIMUM)

clean-local: clean-coverage
clean-coverage:
	rm -rf build-coverage
