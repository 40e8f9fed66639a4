"""The parts of the page that come from a run, as Markdown."""

from __future__ import annotations

from results import NOISY_SPREAD, Match, Results, Row


def table(headings: list[str], lines: list[list[str]]) -> str:
    text = ["| " + " | ".join(cells) + " |" for cells in [headings, *lines]]
    text.insert(1, "|---" * len(headings) + "|")
    return "\n".join(text)


def number(cell: str) -> str:
    return f"{float(cell):,.0f}" if cell and float(cell) >= 100 else cell


def target(row: Row) -> str:
    verdict = "**missed**" if row.verdict == "missed" else row.verdict
    return ", ".join(part for part in (row.target, verdict) if part)


def quartiles(row: Row) -> str:
    return row.quartiles + (", noisy" if row.is_noisy else "")


def rows_table(rows: list[Row]) -> str:
    headings = ["Work", "Baseline", "Figure", "Baseline, ns", "Ratio", "Quartiles", "Target"]
    lines = [
        [r.name, r.baseline_name, number(r.figure), number(r.baseline), r.ratio, quartiles(r)]
        + [target(r)]
        for r in rows
    ]
    columns = len(headings) if any(line[-1] for line in lines) else len(headings) - 1
    return table(headings[:columns], [line[:columns] for line in lines])


def sections_table(results: Results, *titles: str) -> str:
    return rows_table([row for section in results.select(titles) for row in section.rows])


def peers_table(matches: list[Match]) -> str:
    lines = [
        [m.work, m.peer, number(m.ours.figure), number(m.theirs.figure), number(m.ours.baseline)]
        + [f"{m.factor:.2f}" if m.factor < 10 else f"{m.factor:.0f}"]
        for m in matches
    ]
    return table(["Work", "Peer", "mfut", "The peer", "Baseline, ns", "Peer / mfut"], lines)


def peers_wins(matches: list[Match]) -> str:
    wins = [f"- {m.peer}: {m.work}" for m in matches if m.factor < 1]
    return "\n".join(["A peer wins these rows:", "", *wins]) if wins else "No peer wins a row."


def instructions(lines: list[str]) -> str:
    if not lines:
        raise ValueError("no counts of instructions: run `make bench` with valgrind installed")
    gaps = ["\n" if after.startswith("|---") else "" for after in lines[1:]] + [""]
    return "\n".join(gap + line for gap, line in zip(gaps, lines)).strip()


def machine(results: Results) -> str:
    text = f"{results.machines[0]}; {results.sections[0].library}."
    rows = [row for section in results.sections for row in section.rows if row.quartiles]
    noisy = sum(row.is_noisy for row in rows)
    if noisy:
        text += (
            f"\n\n**{noisy} of this run's {len(rows)} ratios are noisy**: the upper quartile is "
            f"over {NOISY_SPREAD} times the lower,\nas on a busy machine. Do not rely on those "
            "figures or their verdicts, in the tables or the chart."
        )
    return text


def parts(results: Results) -> dict[str, str]:
    """By the names that mark their places in the page."""
    return {
        "machine": machine(results),
        "main": rows_table(results.main_rows()),
        "instructions": instructions(results.instructions),
        "cxx": sections_table(results, "C++"),
        "multiple": rows_table(results.main_rows("MPI_THREAD_MULTIPLE")),
        "threads": sections_table(results, "Threads"),
        "patterns": sections_table(results, "Patterns"),
        "posts": sections_table(results, "Posts"),
        "halo": sections_table(results, "Halo"),
        "scaling": sections_table(results, "Scaling"),
        "work": sections_table(results, "Pools", "Throttles and timers"),
        "lateness": sections_table(results, "Idle waits"),
        "progress": sections_table(results, "Wrappers", "Collectives", "Progress thread"),
        "devices": sections_table(results, "Devices"),
        "peers": peers_table(results.matches()),
        "wins": peers_wins(results.matches()),
    }
