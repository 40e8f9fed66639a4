EXTRA_DIST += \
	tests/installed/cmake.sh \
	tests/installed/common.sh \
	tests/installed/cuda_toolkit.sh \
	tests/installed/from_source.sh \
	tests/installed/linking.sh \
	tests/installed/mixing.sh \
	tests/installed/project/CMakeLists.txt \
	tests/installed/project/programs/CMakeLists.txt \
	tests/installed/stranger.c \
	tests/installed/then.cpp \
	tests/installed/waitall.c \
	tests/installed/wrappers.c

.PHONY: installcheck-linking installcheck-cmake
installcheck-local: installcheck-linking installcheck-cmake

installcheck-linking:
	@$(srcdir)/tests/installed/linking.sh . '$(DESTDIR)$(libdir)'

installcheck-cmake:
	@$(srcdir)/tests/installed/cmake.sh . '$(DESTDIR)$(libdir)'
