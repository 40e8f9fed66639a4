"""Reads back what print.c, machine.sh and instructions.sh print."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

PEER_TITLE = "Beside "
NOISY_SPREAD = 1.5  # the upper quartile over the lower


@dataclass
class Row:
    """The cells as they were printed. An empty one is ""."""

    name: str
    figure: str = ""
    baseline: str = ""
    ratio: str = ""
    quartiles: str = ""
    pairs: str = ""
    target: str = ""
    verdict: str = ""
    baseline_name: str = ""

    @property
    def is_noisy(self) -> bool:
        low, _, high = self.quartiles.partition("-")
        return bool(low) and float(high) > NOISY_SPREAD * float(low)


@dataclass
class Section:
    title: str
    level: str
    ranks: str
    library: str
    rows: list[Row] = field(default_factory=list)


@dataclass
class Match:
    """The same work on mfut and on a peer, from one launch."""

    work: str
    peer: str
    ours: Row
    theirs: Row

    @property
    def factor(self) -> float:
        """Below 1, the peer wins."""
        return float(self.theirs.figure) / float(self.ours.figure)


@dataclass
class Results:
    machines: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    instructions: list[str] = field(default_factory=list)  # the lines of tables in Markdown

    def select(self, titles: tuple[str, ...], level: str | None = None) -> list[Section]:
        found = [s for s in self.sections if s.title in titles and level in (None, s.level)]
        missing = set(titles) - {section.title for section in found}
        if missing:
            raise ValueError(f"no section {min(missing)}: save a whole run of `make bench`")
        return found

    def main_rows(self, level: str = "MPI_Init") -> list[Row]:
        return [row for s in self.select(("Futures", "Messages"), level) for row in s.rows]

    def matches(self) -> list[Match]:
        found = []
        for section in self.sections:
            if section.title.startswith(PEER_TITLE):
                peer = section.title[len(PEER_TITLE) :]
                ours = {row.name: row for row in section.rows}
                for row in section.rows:
                    who, work = row.name.split(": ", 1)
                    if who != "mfut":
                        found.append(Match(work, peer, ours[f"mfut: {work}"], row))
        if not found:
            raise ValueError("no peer's rows: add the output of `make bench-peers`")
        return found


def parse_row(line: str) -> Row | None:
    cells = ["" if cell == "-" else cell for cell in re.split(r" {2,}", line.strip())]
    if len(cells) == 2 and cells[1].startswith("left out: "):
        return Row(cells[0], verdict=cells[1])
    return Row(*cells) if len(cells) == 9 else None


def read(paths: list[Path]) -> Results:
    """Skips what make and the launchers print between the rows."""
    results = Results()
    for path in paths:
        for line in path.read_text(encoding="utf-8").splitlines():
            if re.match(r"make.*\*\*\*", line):
                raise ValueError(f"{path} is from a run that failed: {line}")
            if line.startswith("Machine: "):
                results.machines.append(line[len("Machine: ") :])
            elif line.startswith("|"):
                results.instructions.append(line)
            elif line.startswith("== "):
                results.sections.append(Section(*line[3:].split("; ", 3)))
            elif results.sections and (row := parse_row(line)):
                results.sections[-1].rows.append(row)
    if len(set(results.machines)) != 1:
        raise ValueError("the files must all come from one machine and one build")
    return results
