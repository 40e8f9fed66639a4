#!/bin/sh
# Prints the line that says where figures were taken.
#
# usage: machine.sh COMPILER CFLAGS
set -eu

cpu=$(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1)
kind=
! grep -qw hypervisor /proc/cpuinfo || kind=' in a virtual machine'
# shellcheck disable=SC2086 # the compiler may be several words
compiler=$($1 --version | head -n 1)
echo "Machine: $(nproc) CPUs (${cpu:-$(uname -m)})$kind; $compiler, $2"
