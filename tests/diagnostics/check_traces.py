"""Checks the traces of traced.c and of the halo example, and prints a TAP line for each check.

usage: check_traces.py prepare FOLDER
       check_traces.py check FOLDER FIRST_NUMBER MODULE...
"""

from __future__ import annotations

import random
import re
import shutil
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Callable
from xml.etree import ElementTree

import draw_timeline
from trace_file import Bar, Trace, read

MAX_NAME = 4095
MEBIBYTE = 1 << 20
SKEW = 1_000_000  # how far the clocks of two ranks on one machine may be apart
FOLDER = Path(sys.argv[2])


class Skip(Exception):
    """The reason why a check cannot run here."""


def odd_names() -> list[bytes]:
    chance = random.Random(1)
    return [
        b'"quoted" \\ back\\u0041 /',
        b"%s%n%d",
        bytes(range(1, 128)),
        "\u00e9\u20ac\u2028\ufffd\U0001f600\U0010ffff".encode(),
        b"\xc0\x80 \xe0\x80\x80 \xf0\x80\x80\x80 overlong",
        b"\xed\xa0\x80 \xf4\x90\x80\x80 \xf8\xff no character",
        b"cut short \xe2\x82",
        b"\x01" * MAX_NAME,
        b"a" + "\u20ac".encode() * MAX_NAME,
        *(bytes(chance.choices(range(1, 256), k=40)) for _ in range(100)),
    ]


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"found {found!r}, not {wanted!r}")


def trace_of(prefix: str, ranks: int = 1) -> Trace:
    return read(*(FOLDER / f"{prefix}.{rank}.json" for rank in range(ranks)))


def find(bars: list[Bar], category: str, name: str) -> list[Bar]:
    return [bar for bar in bars if (bar.rank, bar.category, bar.name) == (0, category, name)]


def only(bars: list[Bar], category: str, name: str) -> Bar:
    found = find(bars, category, name)
    expect((category, name, len(found)), (category, name, 1))
    return found[0]


def sources(trace: Trace, target: Bar) -> list[tuple[str, str]]:
    return sorted((start.category, start.name) for start, end in trace.arrows if end is target)


def needs(module: str) -> None:
    if module not in sys.argv[4:]:
        raise Skip(f"the build has no {module}")


def futures_are_spans_from_creation_to_ending() -> None:
    trace = trace_of("events", 2)
    expect(trace.ranks, {0: "rank 0", 1: "rank 1"})
    expect(only(trace.spans, "future", "a").args, {"what": "promise"})
    expect(only(trace.spans, "future", "all").args, {"what": "collect_all of 2"})
    expect(only(trace.spans, "future", "failed").args, {"what": "promise", "code": 42})
    expect(only(trace.spans, "future", "kept past finalize").args["code"], -30009)
    expect(only(trace.spans, "future", "a").end, only(trace.slices, "ending", "a").start)
    only(trace.spans, "future", "send to rank 1, tag 5, on MPI_COMM_WORLD")


def arrows_lead_to_callbacks_and_from_inputs() -> None:
    trace = trace_of("events")
    callback = only(trace.slices, "callback", "child")
    expect(trace.threads[0, callback.thread], "main")
    expect(sources(trace, callback), [("ending", "a")])
    ending = only(trace.slices, "ending", "all")
    expect(sources(trace, ending), [("ending", "b"), ("ending", "child")])


def tasks_are_slices_of_their_threads() -> None:
    trace = trace_of("events")
    first = only(trace.slices, "task", "first task")
    expect(trace.threads[0, first.thread], "mfut pool")
    expect(sources(trace, first), [("ending", "go")])
    expect(sources(trace, only(trace.slices, "task", "second task")), [("ending", "first task")])


def a_wait_in_a_throttle_lasts_until_the_slot_is_free() -> None:
    trace = trace_of("events")
    waits = find(trace.spans, "throttle", "waiting for a slot")
    (wait,) = (bar for bar in waits if bar.args.get("what") != "cpu:0")
    expect(wait.args, {"what": "queued"})
    freed, launch = only(trace.slices, "ending", "work"), only(trace.slices, "launch", "queued")
    expect(wait.start < freed.start < wait.end <= launch.start, True)


def a_call_is_a_span_around_its_handler() -> None:
    needs("mfut-rpc")
    trace = trace_of("events", 2)
    call = only(trace.spans, "call", 'remote call of "greet" on rank 1')
    (handler,) = (bar for bar in trace.slices if (bar.rank, bar.category) == (1, "handler"))
    expect(handler.name, "greet for rank 0")
    expect(call.start - SKEW < handler.start < handler.end < call.end + SKEW, True)


def device_work_and_its_waits_are_spans() -> None:
    needs("mfut-device")
    spans = trace_of("events").spans
    expect([bar.args for bar in find(spans, "device", "relu")], [{"what": "cpu:0"}] * 2)
    only(spans, "device", "mfut_stream_call")
    only(spans, "future", "device work of mfut_tensor_read on cpu:0")
    waits = find(spans, "throttle", "waiting for a slot")
    expect({bar.args["what"] for bar in waits}, {"cpu:0", "queued"})


def any_name_comes_back_with_only_its_stray_bytes_replaced() -> None:
    wanted = [
        re.sub("[\udc80-\udcff]", "\ufffd", name[:MAX_NAME].decode(errors="surrogateescape"))
        for name in odd_names()
    ]
    trace = trace_of("names")
    expect([bar.name for bar in trace.spans], wanted)
    expect([bar.name for bar in trace.slices], wanted)


def a_second_start_goes_on_with_the_file_but_a_new_job_replaces_it() -> None:
    names = sorted(bar.name for bar in trace_of("twice").spans)
    expect(names, ["after an inner finalize", "first run", "second run"])


def mpi_finalize_completes_the_trace() -> None:
    only(trace_of("unfinalized", 2).spans, "future", "left to MPI_Finalize")


def a_trace_ends_whole_at_its_limit_and_says_so_once() -> None:
    expect(0 <= (FOLDER / "limited.0.json").stat().st_size - MEBIBYTE < 128 << 10, True)
    expect(len(trace_of("limited").spans) > 100, True)
    notice = "mfut: rank 0: the trace ends here, at 1 MiB; MFUT_TRACE_LIMIT allows more"
    expect((FOLDER / "stderr").read_text().count(notice), 1)


def a_trace_ends_whole_on_a_full_disk() -> None:
    expect(len(trace_of("full").spans) > 10, True)
    notice = "mfut: rank 0: the trace ends here, as its file could not be written: File too large"
    expect((FOLDER / "stderr").read_text().count(notice), 1)


def the_documented_command_joins_the_ranks() -> None:
    if not shutil.which("jq"):
        raise Skip("jq is missing")
    page = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text()
    (command,) = re.findall(r"^    (jq .*)$", page, re.MULTILINE)
    subprocess.run(command, shell=True, cwd=FOLDER, check=True, timeout=60)
    joined, apart = read(FOLDER / "all.json"), trace_of("halo", 2)
    expect(joined.ranks, {0: "rank 0", 1: "rank 1"})
    expect(joined, apart)


def the_timeline_of_halo_can_be_drawn() -> None:
    trace = trace_of("halo", 2)
    expect(len(find(trace.spans, "future", "checkpoint")), 2)
    picture = ElementTree.fromstring(draw_timeline.draw(trace))
    expect(len(picture.findall(".//{*}rect")) > len(trace.spans), True)


CHECKS: list[Callable[[], None]] = [
    futures_are_spans_from_creation_to_ending,
    arrows_lead_to_callbacks_and_from_inputs,
    tasks_are_slices_of_their_threads,
    a_wait_in_a_throttle_lasts_until_the_slot_is_free,
    a_call_is_a_span_around_its_handler,
    device_work_and_its_waits_are_spans,
    any_name_comes_back_with_only_its_stray_bytes_replaced,
    a_second_start_goes_on_with_the_file_but_a_new_job_replaces_it,
    mpi_finalize_completes_the_trace,
    a_trace_ends_whole_at_its_limit_and_says_so_once,
    a_trace_ends_whole_on_a_full_disk,
    the_documented_command_joins_the_ranks,
    the_timeline_of_halo_can_be_drawn,
]


def run_checks(first_number: int) -> bool:
    passed = True
    for number, check in enumerate(CHECKS, first_number):
        title = f"{number} - {check.__name__.replace('_', ' ')}"
        try:
            check()
            print(f"ok {title}")
        except Skip as reason:
            print(f"ok {title} # SKIP {reason}")
        except Exception:
            print(re.sub("(?m)^", "# ", traceback.format_exc()[-3000:]))
            print(f"not ok {title}")
            passed = False
    print(f"1..{first_number - 1 + len(CHECKS)}")
    return passed


def prepare() -> None:
    (FOLDER / "names").write_bytes(b"".join(name + b"\0" for name in odd_names()))
    (FOLDER / "twice.0.json").write_text("left by an earlier job\n" * 1000)


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare()
    elif not run_checks(int(sys.argv[3])):
        sys.exit(1)
