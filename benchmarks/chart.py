"""The chart: each contender's time for a turn, as a dot on a logarithmic scale."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from statistics import median

from benchmarks.timing import duration

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 760, 230, 70, 48, 26
_OURS, _OTHERS = "#0b62c4", "#57606a"


def chart(title: str, times: Mapping[str, Sequence[float]]) -> str:
    """An SVG image. It has a background of its own, so that it reads on a dark page too."""
    rows = sorted(times, key=lambda name: median(times[name]))
    least = math.floor(math.log10(median(times[rows[0]])))
    most = math.floor(math.log10(median(times[rows[-1]]))) + 1
    bottom = _TOP + _ROW * len(rows)

    def x(power: float) -> int:
        return round(_LEFT + (power - least) / (most - least) * (_WIDTH - _LEFT - _RIGHT))

    shapes = [f'<rect width="{_WIDTH}" height="{bottom + 36}" fill="#fff"/>']
    shapes.append(_text(16, 26, title, "start", "#1f2328"))
    for power in range(least, most + 1):
        tick = f"{10.0 ** (power + 6):g} µs" if power < -3 else f"{10.0 ** (power + 3):g} ms"
        shapes.append(f'<path d="M{x(power)} {_TOP}V{bottom}" stroke="#d8dee4"/>')
        shapes.append(_text(x(power), bottom + 20, tick, "middle", _OTHERS))
    for row, name in enumerate(rows):
        at, y = x(math.log10(median(times[name]))), _TOP + _ROW * row + _ROW // 2
        colour = _OURS if name.startswith("turnstep") else _OTHERS
        shapes += [
            _text(_LEFT - 12, y + 4, name, "end", colour),
            f'<path d="M{_LEFT} {y}H{at}" stroke="#afb8c1" stroke-dasharray="1 3"/>',
            f'<circle cx="{at}" cy="{y}" r="5" fill="{colour}"/>',
            _text(at + 10, y + 4, duration(times[name]), "start", colour),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 36}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 36}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *shapes, "</svg>\n"])


def _text(x: int, y: int, words: str, anchor: str, colour: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
