"""The comparison's headline figures as an SVG bar chart."""

from contest import OURS
from report import HTTP, ROUND_TRIP, STDIO, STDIO_MEMORY, Results, Row

PANELS = [STDIO, HTTP, ROUND_TRIP, STDIO_MEMORY]
PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH = 400, 108, 210
HEAD_HEIGHT, LINE_HEIGHT, GAP = 44, 24, 16
# The background is transparent and need not follow the reader's colour scheme, so each colour suits white and black.
STYLE = (
    "text{font:13px system-ui,sans-serif;fill:#747d88}rect{fill:#8b949e;opacity:.6}"
    ".title{font-weight:600;font-size:14px}.hint{font-size:11px}.ours{fill:#2f7de1;opacity:1;font-weight:600}"
)


def panel(row: Row, results: Results, names: list[str]) -> list[str]:
    medians = [row.scores(results)[name].median for name in names]
    shapes = [
        f'<text class="title" y="16">{row.title}</text>',
        f'<text class="hint" y="32">{"higher" if row.figure == "rate" else "lower"} is better</text>',
    ]
    for index, (name, median) in enumerate(zip(names, medians, strict=True)):
        top, width = HEAD_HEIGHT + index * LINE_HEIGHT, max(1, round(BAR_WIDTH * median / max(medians)))
        kind = ' class="ours"' if name == OURS else ""
        shapes += [
            f'<text{kind} y="{top + 13}">{name}</text>',
            f'<rect{kind} x="{NAME_WIDTH}" y="{top}" width="{width}" height="17" rx="2"/>',
            f'<text{kind} x="{NAME_WIDTH + width + 6}" y="{top + 13}">{row.amount(median)}</text>',
        ]
    return shapes


def chart(results: Results, peers: list[str]) -> str:
    names, rows = [OURS, *peers], [row for row in PANELS if row.scores(results)]
    panel_height = HEAD_HEIGHT + len(names) * LINE_HEIGHT + GAP
    width, height = 2 * PANEL_WIDTH, (len(rows) + 1) // 2 * panel_height
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<title>An echo tool on {', '.join(names)}</title>",
        f"<style>{STYLE}</style>",
    ]
    for index, row in enumerate(rows):
        corner = f"{index % 2 * PANEL_WIDTH + 4} {index // 2 * panel_height + 4}"
        lines += [f'<g transform="translate({corner})">', *panel(row, results, names), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
