"""Puts saved output of the benchmark into a page, and draws the chart beside it.

usage: report.py PAGE.md OUTPUT...

It replaces what stands between each <!-- begin NAME --> and <!-- end -->, and writes PAGE.svg.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

import chart
import results
import tables


def fill(page: str, name: str, part: str) -> str:
    place = re.search(f"<!-- begin {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not place:
        raise ValueError(f"the page lacks <!-- begin {name} -->")
    return f"{page[: place.start(1)]}\n{part}\n\n{page[place.end(1) :]}"


def update(page_path: Path, outputs: list[Path]) -> None:
    measured = results.read(outputs)
    page = page_path.read_text(encoding="utf-8")
    for name, part in tables.parts(measured).items():
        page = fill(page, name, part)
    page_path.with_suffix(".svg").write_text(chart.draw(measured), encoding="utf-8")
    page_path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        update(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
    except (OSError, ValueError) as error:
        sys.exit(f"report.py: {error}")
