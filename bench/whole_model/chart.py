"""Results as an SVG bar chart: a panel per thread count, a group of bars per model."""

from collections.abc import Sequence
from html import escape

from bench.whole_model.report import Row, milliseconds, thread_label

COLOURS = ["#0b6bcb", "#8a94a0", "#d9a441", "#c3c9d0"]
MARGIN, LABEL_WIDTH, BAR_WIDTH, PANEL_WIDTH = 16, 180, 250, 380
HEADER_HEIGHT, BAR_HEIGHT, GROUP_GAP = 88, 14, 9


def text(x: float, y: float, content: str, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y:.0f}"{weight}>{escape(content)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR_HEIGHT - 3}" fill="{colour}"/>'


def bars(row: Row, x: float, top: float, longest: float) -> list[str]:
    shapes = []
    for index, result in enumerate(row.results.values()):
        y, width = top + index * BAR_HEIGHT, BAR_WIDTH * result.seconds / longest
        shapes += [box(x, y, width, COLOURS[index]), text(x + width + 6, y + 10, milliseconds(result))]
    return shapes


def draw(rows: Sequence[Row], cpu: str) -> str:
    """Each network has its own scale, which its files and panels share."""
    models = list(dict.fromkeys(row.model for row in rows))
    counts = sorted({row.threads for row in rows})
    group_height = len(rows[0].results) * BAR_HEIGHT + GROUP_GAP
    left = MARGIN + LABEL_WIDTH

    shapes = [text(MARGIN, 24, f"Time of a call, and error against the float model, on {cpu}", bold=True)]
    x = MARGIN
    for name, colour in zip(rows[0].results, COLOURS, strict=False):
        shapes += [box(x, 36, 14, colour), text(x + 19, 47, name)]
        x += 44 + 7 * len(name)
    for index, count in enumerate(counts):
        shapes.append(text(left + index * PANEL_WIDTH, HEADER_HEIGHT - 10, thread_label(count), bold=True))
    for index, model in enumerate(models):
        top = HEADER_HEIGHT + index * group_height
        group = [row for row in rows if row.model == model]
        longest = max(
            result.seconds
            for row in rows
            if row.network == group[0].network
            for result in row.results.values()
        )
        shapes.append(text(MARGIN, top + 11, model, bold=True))
        for row in group:
            shapes += bars(row, left + counts.index(row.threads) * PANEL_WIDTH, top, longest)

    width, height = left + max(2, len(counts)) * PANEL_WIDTH, HEADER_HEIGHT + len(models) * group_height
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
