"""The page's chart, as SVG: the main rows against their targets, and the peers against mfut."""

from __future__ import annotations

import math
from html import escape

from results import Match, Results, Row

WIDTH, LEFT, RIGHT, LINE = 800, 330, 740, 22
BLUE, ORANGE, GREY, INK = "#3572b0", "#d9730d", "#8a9199", "#1f2328"


class Canvas:
    """Draws from the top down, a line at a time."""

    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.y = 0

    def text(self, x: float, words: str, style: str = "") -> None:
        self.shapes.append(f'<text x="{x:.1f}" y="{self.y + 4}" {style}>{escape(words)}</text>')

    def box(self, x: float, to_x: float, height: int, colour: str) -> None:
        self.shapes.append(
            f'<rect x="{min(x, to_x):.1f}" y="{self.y - height // 2}" '
            f'width="{abs(to_x - x):.1f}" height="{height}" fill="{colour}"/>'
        )

    def heading(self, title: str, note: str) -> None:
        self.y += LINE + 8
        self.text(16, title, 'font-size="15" font-weight="bold"')
        self.y += LINE - 2
        self.text(16, note)
        self.y += 6

    def bar(self, name: str, x: float, to_x: float, colour: str) -> None:
        self.y += LINE
        self.text(LEFT - 10, name, 'text-anchor="end"')
        self.box(x, to_x, 14, colour)

    def svg(self) -> str:
        height = self.y + LINE
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
                f'width="{WIDTH}" font-family="sans-serif" font-size="12" fill="{INK}">',
                f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
                *self.shapes,
                "</svg>\n",
            ]
        )


def draw_targets(canvas: Canvas, rows: list[Row]) -> None:
    canvas.heading(
        "Time, as a multiple of plain MPI's",
        "Shorter is better. The mark is the target, and an orange bar misses it.",
    )
    scale = (RIGHT - LEFT) / max(float(cell) for row in rows for cell in (row.ratio, row.target))
    for row in rows:
        end, mark = LEFT + scale * float(row.ratio), LEFT + scale * float(row.target)
        canvas.bar(row.name, LEFT, end, BLUE if row.verdict == "met" else ORANGE)
        canvas.box(mark - 1, mark + 1, 20, INK)
        canvas.text(max(end, mark) + 6, row.ratio)


def draw_peers(canvas: Canvas, matches: list[Match]) -> None:
    canvas.heading(
        "A peer's cost, as a multiple of mfut's",
        "The scale is logarithmic, and the mark is mfut. A peer wins where its bar is orange.",
    )
    logarithms = [0.0] + [math.log(match.factor) for match in matches]
    scale = (RIGHT - LEFT) / (max(logarithms) - min(logarithms) or 1)
    mark = LEFT - scale * min(logarithms)
    for match in matches:
        end = mark + scale * math.log(match.factor)
        name = f"{match.peer.split()[0]}: {match.work}"
        canvas.bar(name, mark, end, ORANGE if match.factor < 1 else GREY)
        canvas.box(mark - 1, mark + 1, LINE, INK)
        canvas.text(max(end, mark) + 6, f"{match.factor:.{2 if match.factor < 10 else 0}f}")


def draw(results: Results) -> str:
    canvas = Canvas()
    draw_targets(canvas, [row for row in results.main_rows() if row.ratio and row.target])
    draw_peers(canvas, results.matches())
    return canvas.svg()
