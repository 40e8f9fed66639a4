TESTS += tests/docs/code.test tests/docs/man_pages.test
EXTRA_DIST += \
	tests/docs/code.test \
	tests/docs/context \
	tests/docs/extract.awk \
	tests/docs/man_pages.test
