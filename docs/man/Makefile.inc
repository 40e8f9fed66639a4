# The manual pages are made from whichever headers are installed, so no list names them.
MAN_TOOLS = $(srcdir)/docs/man/read_headers.awk $(srcdir)/docs/man/write_pages.awk
MAN_INPUTS = src/mfut.map src/mfut-rpc.map src/mfut-device.map \
	$(include_HEADERS) $(pkginclude_HEADERS) $(nodist_pkginclude_HEADERS)

man/stamp: $(MAN_TOOLS) $(MAN_INPUTS) Makefile
	$(AM_V_GEN)rm -rf man && $(MKDIR_P) man && \
	inputs=`for file in $(MAN_INPUTS); do \
	    test -f $$file && echo $$file || echo $(srcdir)/$$file; done` && \
	$(AWK) -v folder=man -v version=$(PACKAGE_VERSION) -f $(srcdir)/docs/man/read_headers.awk \
	    -f $(srcdir)/docs/man/write_pages.awk $$inputs && touch $@

.PHONY: install-pages installcheck-pages uninstall-pages clean-pages
all-local: man/stamp
install-data-local: install-pages
installcheck-local: installcheck-pages
uninstall-local: uninstall-pages
clean-local: clean-pages

install-pages: man/stamp
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man3' '$(DESTDIR)$(mandir)/man7'
	$(INSTALL_DATA) man/*.3 '$(DESTDIR)$(mandir)/man3'
	$(INSTALL_DATA) man/mfut.7 '$(DESTDIR)$(mandir)/man7'

installcheck-pages: man/stamp
	@for page in man/*.[37]; do \
	    cmp $$page '$(DESTDIR)$(mandir)'/man$${page##*.}/$${page##*/} || exit; done
	@echo "PASS: every manual page is installed"

uninstall-pages: man/stamp
	for page in man/*.3; do rm -f '$(DESTDIR)$(mandir)/man3/'"$${page##*/}"; done
	rm -f '$(DESTDIR)$(mandir)/man7/mfut.7'

clean-pages:
	rm -rf man
