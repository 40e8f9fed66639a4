"""The rows of remote calls on torch.distributed.rpc, which has no C++ interface of its own.

usage: python torch_rpc.py LIBCOMPARE FOLDER [TEXT], on two ranks

The ranks meet in a file in the empty FOLDER, and listen on loopback only.
"""

import ctypes
import os
import sys
import threading
import traceback
import warnings

import torch
from torch.distributed import rpc

warnings.filterwarnings("ignore", "You are using a Backend")  # from inside init_rpc
warnings.filterwarnings("ignore", ".*torch.jit.script.* is deprecated")

RANK = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
sample_ended = threading.Semaphore(0)


# PyTorch serves a TorchScript function without the interpreter, in well under half the time.
@torch.jit.script
def add_one(number: int) -> int:
    return number + 1


def end_sample() -> None:
    sample_ended.release()


def call_in_windows(calls: int, window: int) -> None:
    if RANK == 1:
        sample_ended.acquire()  # asleep, which leaves the core to the threads that serve
        return
    server = rpc.get_worker_info("rank1")
    for first in range(0, calls, window):
        numbers = range(first, first + window)
        replies = [rpc.rpc_async(server, add_one, (number,)) for number in numbers]
        if [reply.wait() for reply in replies] != [number + 1 for number in numbers]:
            raise RuntimeError("a call got a wrong answer")
    rpc.rpc_sync(server, end_sample)


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)
def workload(calls: int, window: int) -> None:
    try:
        call_in_windows(calls, window)
    except Exception:  # ctypes would swallow it, and the row would get a figure
        traceback.print_exc()
        os._exit(1)


def main(library: str, folder: str, text: str = "") -> None:
    os.environ["TP_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{folder}/meeting", num_worker_threads=1, _transports=["shm", "uv"]
    )
    rpc.init_rpc(f"rank{RANK}", rank=RANK, world_size=2, rpc_backend_options=options)
    version = torch.__version__.encode()
    ctypes.CDLL(library).compare_calls(b"PyTorch", version, workload, text.encode())
    rpc.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
