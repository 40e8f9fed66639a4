"""What caller.c does, through mpi4py, which finalizes MPI as Python exits.

usage: caller.py SERVICE.so
"""
import ctypes
import sys
from array import array

from mpi4py import MPI


def call_mpi(service):
    if service.service_start() or service.service_send_later():
        return "stopped"
    polls = service.service_polls()
    MPI.Request().Wait()
    is_driven = service.service_polls() > polls
    if is_driven != bool(service.service_claims_driving()):
        return "not as claimed"
    if not is_driven:
        return "undriven"

    answer = array("i", [0])
    handle = ctypes.c_int()
    MPI.COMM_SELF.Recv(answer, source=0)
    if answer[0] != 42 or service.service_fortran_request(ctypes.byref(handle)):
        return "wrong"
    MPI.Request.f2py(handle.value).Wait()
    return "driven"


print("found:", call_mpi(ctypes.CDLL(sys.argv[1])))
