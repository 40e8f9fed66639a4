"""A tensor goes to NumPy and back through DLPack, on the cpu, with no copy either way.

usage: numpy_round_trip.py LIBMFUT_DEVICE, as the one rank of a job
"""
import ctypes
import sys
from ctypes import byref, c_char_p, c_int64, c_size_t, c_uint8, c_uint16, c_void_p, py_object

import numpy

# Its symbols include those of the libraries that it needs, mfut and MPI.
library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
library.mfut_last_error.restype = c_char_p
python = ctypes.pythonapi
python.PyCapsule_New.restype = py_object
python.PyCapsule_GetPointer.restype = c_void_p

# A capsule keeps the pointer to its name.
UNUSED, USED = b"dltensor", b"used_dltensor"
DLPACK_CPU, DLPACK_FLOAT = 1, 2
SHAPE = (3, 4)


class DataType(ctypes.Structure):
    _fields_ = [("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)]


def check(code):
    if code != 0:
        sys.exit(library.mfut_last_error().decode())


def expect(condition, otherwise):
    if not condition:
        sys.exit(otherwise)


def make(function, *arguments):
    """Calls a function whose last argument is the place for a handle."""
    handle = c_void_p()
    check(function(*arguments, byref(handle)))
    return handle


def add(a, b):
    return make(library.mfut_tensor_op, b"add", (c_void_p * 2)(a, b), c_size_t(2))


def read(tensor):
    elements = numpy.empty(SHAPE, numpy.float32)
    future = make(library.mfut_tensor_read, tensor)
    check(library.mfut_get(future, c_void_p(elements.ctypes.data), c_size_t(elements.nbytes)))
    library.mfut_release(future)
    return elements


def bytes_in_use(device):
    size, place = 13, 6  # in mfut_device_stats, whose fields have 8 bytes each
    stats = (c_size_t * size)(8 * size)
    check(library.mfut_device_get_stats(device, stats))
    return stats[place]


class Loan:
    """What numpy.from_dlpack takes."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return DLPACK_CPU, 0

    def __dlpack__(self, **_):
        managed = make(library.mfut_tensor_to_dlpack, self.tensor, None)
        return python.PyCapsule_New(managed, UNUSED, None)


def borrow(array, stream):
    capsule = py_object(array.__dlpack__())
    managed = c_void_p(python.PyCapsule_GetPointer(capsule, UNUSED))
    tensor = make(library.mfut_tensor_from_dlpack, managed, stream)
    python.PyCapsule_SetName(capsule, USED)
    return tensor


def round_trip(device):
    stream = make(library.mfut_stream_current, device)
    values = numpy.arange(12, dtype=numpy.float32).reshape(SHAPE)
    x = make(library.mfut_tensor_create, device, DataType(DLPACK_FLOAT, 32, 1), 2,
             (c_int64 * 2)(*SHAPE), c_void_p(values.ctypes.data))
    doubled = add(x, x)
    lent = numpy.from_dlpack(Loan(doubled))
    expect(lent.dtype == numpy.float32 and numpy.array_equal(lent, 2 * values),
           f"NumPy got {lent!r}")
    expect(numpy.from_dlpack(Loan(doubled)).ctypes.data == lent.ctypes.data, "a loan is a copy")
    library.mfut_tensor_release(doubled)

    result = lent + 1
    references = sys.getrefcount(result)
    back = borrow(result, stream)
    expect(sys.getrefcount(result) > references, "the tensor does not keep NumPy's array")
    expect(numpy.from_dlpack(Loan(back)).ctypes.data == result.ctypes.data, "the tensor is a copy")
    total = add(back, x)
    expect(numpy.array_equal(read(total), 3 * values + 1), "the sum with NumPy's array is wrong")
    for tensor in x, back, total:
        library.mfut_tensor_release(tensor)

    check(library.mfut_finalize())  # which waits for the work, and runs the deleters
    expect(sys.getrefcount(result) == references, "NumPy's array was not given back")
    expect(bytes_in_use(device) > 0, "the lent tensor was freed while NumPy had it")
    del lent
    expect(bytes_in_use(device) == 0, "the lent tensor was not given back")


library.MPI_Init(None, None)
check(library.mfut_init(None))
round_trip(make(library.mfut_device_get, b"cpu"))
library.MPI_Finalize()
print("round trip: ok with NumPy", numpy.__version__)
