"""The headlines as an SVG chart: a dot for each measured case, on a log scale."""

from collections.abc import Mapping, Sequence
from html import escape
from math import ceil, floor, log2

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 820, 350, 785, 62, 32
# It has its own background, because a page's theme need not be the one that the browser reports.
_PAPER, _INK, _GRID, _BETTER, _WORSE = "#ffffff", "#1f2328", "#d8dee4", "#0969da", "#bc4c00"


def svg(gains: Mapping[str, Sequence[float]]) -> str:
    powers = [log2(gain) for each in gains.values() for gain in each]
    first, last = floor(min([-1, *powers])), ceil(max([1, *powers]))
    bottom = _TOP + _STEP * len(gains)

    def x(gain: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * (log2(gain) - first) / (last - first):.1f}"

    parts = [
        f'<rect width="{_WIDTH}" height="{bottom + 36}" rx="8" fill="{_PAPER}"/>',
        '<text x="16" y="28" font-weight="bold">How many times better than LeRobot? Each dot is one case.</text>',
        f'<text x="{x(1)}" y="{_TOP - 8}" dx="-8" text-anchor="end" fill="{_WORSE}">worse</text>',
        f'<text x="{x(1)}" y="{_TOP - 8}" dx="8" fill="{_BETTER}">better</text>',
    ]
    for power in range(first, last + 1):
        at, label = x(2.0**power), f"{2 ** abs(power)}x" if power else "equal"
        parts.append(f'<path d="M{at} {_TOP}V{bottom}" stroke="{_GRID if power else _INK}"/>')
        parts.append(f'<text x="{at}" y="{bottom + 20}" text-anchor="middle">{label}</text>')
    for row, (name, each) in enumerate(gains.items()):
        y = _TOP + _STEP * row + _STEP // 2
        parts.append(f'<text x="16" y="{y + 5}">{escape(name)}</text>')
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="{_GRID}" stroke-dasharray="2 4"/>')
        for gain in each:
            parts.append(
                f'<circle cx="{x(gain)}" cy="{y}" r="6" fill="{_BETTER if gain >= 1 else _WORSE}" opacity="0.7"/>'
            )
    size = f'width="{_WIDTH}" height="{bottom + 36}" viewBox="0 0 {_WIDTH} {bottom + 36}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14" fill="{_INK}">'
    return "\n".join([head, *parts, "</svg>\n"])
