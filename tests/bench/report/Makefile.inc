EXTRA_DIST += \
	tests/bench/report/chart.py \
	tests/bench/report/report.py \
	tests/bench/report/results.py \
	tests/bench/report/tables.py

# Files with the saved output of `make bench` and `make bench-peers`.
RESULTS = bench.txt peers.txt

.PHONY: bench-report
bench-report:
	python3 -B $(srcdir)/tests/bench/report/report.py $(srcdir)/docs/performance.md $(RESULTS)
