"""Draws the README's picture from the results of conventions_live.py.

python -m benchmarks.conventions_chart OUT/results.json docs/images/learning-curve.svg
"""

import argparse
import json
from html import escape
from itertools import accumulate
from pathlib import Path

# These have enough contrast on white and on near-black, so one picture serves both themes.
TEXT = "#737d8c"
LINES = {
    "ours": ("#2f7fe0", "none"),
    "pasting": ("#c9751a", "7 4"),
    "no memory": ("#8a8f98", "2 4"),
}
PANELS = {
    "Every fact fits in the prompt": {"ours": "ours", "pasting": "pasted", "no memory": "no memory"},
    "Only a third fit": {
        "ours": "ours, in a third",
        "pasting": "newest third pasted",
        "no memory": "no memory",
    },
}
HEADING = "Queries with every condition that the question needs, and no stray one"
WIDTH = 270
HEIGHT = 210
TOP = 72
STEP = 6


def text(x: float, y: float, words: object, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {more}>{escape(str(words))}</text>'


def panel(left: int, title: str, series: dict[str, list[int]]) -> list[str]:
    """`series` holds each line's running count, from 0."""
    count = max(map(len, series.values())) - 1

    def x(asked: int) -> float:
        return left + WIDTH * asked / count

    def y(right: int) -> float:
        return TOP + HEIGHT * (1 - right / count)

    parts = [text(left, TOP - 14, title, 'font-weight="600"')]
    for value in range(0, count + 1, STEP):
        parts.append(f'<path d="M{left} {y(value):.1f}h{WIDTH}" stroke="{TEXT}" stroke-opacity=".25"/>')
        parts.append(text(left - 8, y(value) + 4, value, 'text-anchor="end"'))
        parts.append(text(x(value), TOP + HEIGHT + 18, value, 'text-anchor="middle"'))
    parts.append(text(left + WIDTH / 2, TOP + HEIGHT + 38, "Questions asked", 'text-anchor="middle"'))
    label_y = 0.0
    for name, values in sorted(series.items(), key=lambda item: -item[1][-1]):
        colour, dashes = LINES[name]
        points = " ".join(f"{x(asked):.1f},{y(right):.1f}" for asked, right in enumerate(values))
        stroke = f'stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}" stroke-linejoin="round"'
        parts.append(f'<polyline points="{points}" fill="none" {stroke}/>')
        label_y = max(y(values[-1]) + 4, label_y + 15)  # Labels of lines that end close together stay apart.
        label = f"{name}: {values[-1]}"
        parts.append(text(left + WIDTH + 8, label_y, label, f'fill="{colour}" font-weight="600"'))
    return parts


def picture(setups: dict[str, list[dict]]) -> str:
    counts = {
        name: list(accumulate((each["right"] for each in run), initial=0)) for name, run in setups.items()
    }
    totals = "; ".join(f"{name} {values[-1]} of {len(values) - 1}" for name, values in counts.items())
    parts = [f"<title>{HEADING}: {totals}</title>", text(14, 24, HEADING, 'font-size="15" font-weight="600"')]
    for place, (title, lines) in enumerate(PANELS.items()):
        parts += panel(40 + 420 * place, title, {line: counts[setup] for line, setup in lines.items()})
    style = f'font-family="system-ui, sans-serif" font-size="13" fill="{TEXT}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 850 332" {style}>', *parts, "</svg>\n"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    results = json.loads(args.results.read_text(encoding="utf-8"))
    args.svg.write_text(picture(results["setups"]), encoding="utf-8")


if __name__ == "__main__":
    main()
