"""Prints what binding adds to mfut_init in a Python process with mpi4py.

A process binds once, so this is one sample: a start that binds, less one that does not.

usage: binding.py LIBMFUT.so
"""
import ctypes
import os
import sys
import time

from mpi4py import MPI

TARGET_MS = 20
DRIVEN_BY_POINT_TO_POINT = 2


def milliseconds_to_start(mfut, binds):
    if binds:
        del os.environ["MFUT_INTERCEPT"]
    else:
        os.environ["MFUT_INTERCEPT"] = "off"
    start = time.perf_counter()
    code = mfut.mfut_init(None)
    elapsed = time.perf_counter() - start
    is_bound = bool(mfut.mfut_driven_by() & DRIVEN_BY_POINT_TO_POINT)
    if code or is_bound != binds or mfut.mfut_finalize():
        sys.exit("binding.py: mfut did not start as asked; is mpi4py for its MPI?")
    return 1000 * elapsed


def main():
    mfut = ctypes.CDLL(sys.argv[1])
    milliseconds_to_start(mfut, False)  # the first start also prepares MPI
    unbound = milliseconds_to_start(mfut, False)
    added = milliseconds_to_start(mfut, True) - unbound
    verdict = "met" if added < TARGET_MS else "missed"
    print(f"binding adds {added:.2f} ms on {MPI.get_vendor()[0]}; target {TARGET_MS}, {verdict}")


main()
