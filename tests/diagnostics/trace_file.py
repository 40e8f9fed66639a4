"""Reads a trace strictly, into slices, spans and arrows. Times are in nanoseconds."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

Event = dict[str, Any]


class Malformed(Exception):
    """The file is not what a viewer may expect."""


@dataclass
class Bar:
    """A slice of a thread, or a span beside the threads."""

    rank: int
    thread: int
    category: str
    name: str
    start: int
    end: int
    args: dict[str, Any]


@dataclass
class Trace:
    ranks: dict[int, str] = field(default_factory=dict)
    threads: dict[tuple[int, int], str] = field(default_factory=dict)
    slices: list[Bar] = field(default_factory=list)
    spans: list[Bar] = field(default_factory=list)
    arrows: list[tuple[Bar, Bar]] = field(default_factory=list)


def refuse(what: str) -> NoReturn:
    raise Malformed(what)


def unique(pairs: list[tuple[str, Any]]) -> Event:
    return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse(f"a key twice: {pairs}")


def nanoseconds(microseconds: Decimal | int) -> int:
    return round(microseconds * 1000)


def bar_of(event: Event, end: int) -> Bar:
    start = nanoseconds(event["ts"])
    if not 0 <= start <= end:
        refuse(f"it ends before it starts: {event}")
    return Bar(event["pid"], event["tid"], event["cat"], event["name"], start, end, event["args"])


def check_nesting(slices: list[Bar]) -> None:
    stacks: dict[tuple[int, int], list[Bar]] = defaultdict(list)
    for bar in sorted(slices, key=lambda bar: (bar.start, -bar.end)):
        stack = stacks[bar.rank, bar.thread]
        while stack and stack[-1].end <= bar.start:
            stack.pop()
        if stack and stack[-1].end < bar.end:
            refuse(f"slices overlap: {stack[-1]} and {bar}")
        stack.append(bar)


def slice_around(event: Event, slices: list[Bar]) -> Bar:
    """The innermost, which a viewer binds the end of an arrow to."""
    time = nanoseconds(event["ts"])
    around = [
        bar
        for bar in slices
        if (bar.rank, bar.thread) == (event["pid"], event["tid"]) and bar.start <= time < bar.end
    ]
    if not around:
        refuse(f"the end of an arrow lies in no slice: {event}")
    return min(around, key=lambda bar: bar.end - bar.start)


def add_pair(trace: Trace, events: list[Event]) -> None:
    first, last = events[0], events[-1]
    phases = "".join(event["ph"] for event in events)
    if any(first[key] != last[key] for key in ("pid", "cat", "name")) or first["ts"] > last["ts"]:
        refuse(f"these do not match: {events}")
    if phases == "be":
        trace.spans.append(bar_of(first, nanoseconds(last["ts"])))
    elif phases == "sf" and last.get("bp") == "e":
        trace.arrows.append((slice_around(first, trace.slices), slice_around(last, trace.slices)))
    else:
        refuse(f"neither a span nor an arrow: {events}")


def read(*paths: Path) -> Trace:
    trace = Trace()
    pairs: dict[int, list[Event]] = defaultdict(list)
    for path in paths:
        text = path.read_bytes().decode("utf-8")
        whole = json.loads(
            text, parse_float=Decimal, parse_constant=refuse, object_pairs_hook=unique
        )
        for event in whole["traceEvents"]:
            if event["ph"] == "X":
                end = nanoseconds(event["ts"]) + nanoseconds(event["dur"])
                trace.slices.append(bar_of(event, end))
            elif event["ph"] != "M":
                pairs[int(event["id"], 16)].append(event)
            elif event["name"] == "process_name":
                trace.ranks[event["pid"]] = event["args"]["name"]
            else:
                trace.threads[event["pid"], event["tid"]] = event["args"]["name"]
    check_nesting(trace.slices)
    for events in pairs.values():
        add_pair(trace, events)
    return trace
