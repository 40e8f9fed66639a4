"""Draws a short trace as SVG, for docs/diagnostics.md.

usage: draw_timeline.py TRACE... >PICTURE
"""

from __future__ import annotations

import sys
from html import escape
from pathlib import Path

from trace_file import Bar, Trace, read

WIDTH, LEFT, RIGHT, LINE = 800, 170, 785, 18
INK, GREY = "#1f2328", "#8a9199"
COLOURS = {"future": "#3572b0", "callback": "#d9730d", "task": "#2e8b57", "ending": GREY}

Row = tuple[str, list[Bar]]


def rows_of(trace: Trace, rank: int) -> list[Row]:
    """Spans of one name share a row, unless they overlap. Each thread has one."""
    rows: list[Row] = []
    spans = [bar for bar in trace.spans if bar.rank == rank]
    for bar in sorted(spans, key=lambda bar: (bar.name, bar.start)):
        title = bar.name.partition(",")[0]
        if not rows or rows[-1][0] != title:
            rows.append((title, []))
        free = (bars for name, bars in rows if name == title)
        row = next((bars for bars in free if not bars or bars[-1].end <= bar.start), None)
        if row is None:
            rows.append((title, [bar]))
        else:
            row.append(bar)
    for (owner, thread), name in trace.threads.items():
        if owner == rank:
            slices = [bar for bar in trace.slices if (bar.rank, bar.thread) == (rank, thread)]
            slices.sort(key=lambda bar: bar.category != "ending")
            rows.append((f"thread: {name}", slices))
    return rows


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4}" {style}>{escape(words)}</text>'


def box(x: float, y: int, width: float, category: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y - 6}" width="{max(width, 1.5):.1f}" height="12" '
        f'fill="{COLOURS.get(category, INK)}"/>'
    )


def draw(trace: Trace) -> str:
    start = min(bar.start for bar in trace.spans)
    length = max(bar.end for bar in trace.spans + trace.slices) - start
    scale = (RIGHT - LEFT) / length
    shapes: list[str] = []
    y = LINE
    for rank, title in sorted(trace.ranks.items()):
        shapes.append(text(10, y, title, 'font-weight="bold"'))
        for name, bars in rows_of(trace, rank):
            y += LINE
            shapes.append(text(20, y, name))
            for bar in bars:
                x, width = LEFT + (bar.start - start) * scale, (bar.end - bar.start) * scale
                shapes.append(box(x, y, width - 1, bar.category))
        y += LINE * 3 // 2

    steps = (digit * 10**power for power in range(3, 15) for digit in (1, 2, 5))
    step = next(step for step in steps if length <= 8 * step)
    for time in range(0, length, step):
        x = LEFT + time * scale
        shapes.insert(0, f'<path d="M{x:.1f} {LINE}V{y - 8}" stroke="#e1e4e8"/>')
        shapes.append(text(x, y, f"{time / 1e6:g} ms", 'text-anchor="middle"'))
    y += LINE * 3 // 2
    for index, category in enumerate(COLOURS):
        x = LEFT + 110 * index
        shapes += [box(x, y, 12, category), text(x + 18, y, category)]

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + LINE}" '
            f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(draw(read(*map(Path, sys.argv[1:]))))
