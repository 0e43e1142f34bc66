"""The report's three charts, as inline SVG."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import roc_curve

from mailfilter.evaluation.summary import Summary
from mailfilter.evaluation.trials import Trial

_LEFT, _TOP, _WIDTH, _HEIGHT = 54, 16, 330, 200
_SPAN = 20  # the histogram shows log odds from -20 to 20

Ticks = dict[float, str]  # position from 0 to 1, and its label


def roc(trial: Trial) -> str:
    """Ham on a log scale, since only the far left of an ordinary ROC curve matters for mail."""
    wrong, caught, _ = roc_curve(trial.is_spam, trial.log_odds)
    floor = (
        0.9
        if caught[wrong <= 1e-3].max() > 0.9
        else 0.5
        if caught[wrong <= 1e-2].max() > 0.6
        else 0
    )
    xs = (np.log10(np.maximum(wrong, 1e-4)) + 4) / 4
    line = _line(zip(xs, np.maximum(caught - floor, 0) / (1 - floor), strict=True), "spam")
    across = {n / 4: f"{10.0 ** (n - 2):g}%" for n in range(5)}
    up = {n / 5: f"{floor + (1 - floor) * n / 5:.0%}" for n in range(6)}
    return _chart(line, across, up, "ham caught", "spam caught")


def histogram(trial: Trial, summary: Summary) -> str:
    bins = np.linspace(-_SPAN, _SPAN, 41)
    counts = {
        label: np.histogram(trial.log_odds[some].clip(-_SPAN, _SPAN), bins)[0]
        for label, some in (("ham", ~trial.is_spam), ("spam", trial.is_spam))
    }
    decades = len(str(max(found.max() for found in counts.values())))

    def height(count: float) -> float:
        return float(np.log10(count) + 0.3) / (decades + 0.3)

    shapes = [
        f'<rect class="{label}" x="{_x(n / 40)}" y="{_y(height(count))}" '
        f'width="{_WIDTH / 40 - 1}" height="{_HEIGHT * height(count):.1f}"/>'
        for label, found in counts.items()
        for n, count in enumerate(found)
        if count
    ]
    for cost in summary.costs:
        if cost.setting and cost.threshold < 1:
            at = (logit(cost.threshold) + _SPAN) / (2 * _SPAN)
            anchor = "end" if cost.setting == "flag" else "start"
            shapes += (
                _line([(at, 0), (at, 1)], "guide"),
                _text(_x(at), _TOP - 4, cost.setting, anchor),
            )
    across = {n / 4: f"{_SPAN * (n - 2) // 2}" for n in range(5)}
    up = {height(10**n): f"{10**n:,}" for n in range(decades + 1)}
    return _chart("".join(shapes), across, up, "log odds of spam", "messages")


def calibration(trial: Trial) -> str:
    """Ham and spam are weighted equally, as the probability assumes."""
    probability, weights = (
        expit(trial.log_odds),
        1 / np.bincount(trial.is_spam)[trial.is_spam.astype(int)],
    )
    bins = np.digitize(probability, (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98))
    points = [
        [
            float(np.average(values[bins == n], weights=weights[bins == n]))
            for values in (probability, trial.is_spam)
        ]
        for n in np.unique(bins)
    ]
    dots = "".join(f'<circle class="spam" cx="{_x(x)}" cy="{_y(y)}" r="3.5"/>' for x, y in points)
    ticks = {n / 4: f"{n / 4:g}" for n in range(5)}
    shapes = _line([(0, 0), (1, 1)], "guide") + _line(points, "spam") + dots
    return _chart(shapes, ticks, ticks, "stated probability", "share that was spam")


def _x(position: float) -> str:
    return f"{_LEFT + _WIDTH * position:.1f}"


def _y(position: float) -> str:
    return f"{_TOP + _HEIGHT * (1 - position):.1f}"


def _line(points: Iterable[Iterable[float]], kind: str) -> str:
    places = dict.fromkeys(f"{_x(x)},{_y(y)}" for x, y in points)
    return f'<polyline class="{kind}" points="{" ".join(places)}"/>'


def _text(x: object, y: object, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'


def _chart(shapes: str, across: Ticks, up: Ticks, x_name: str, y_name: str) -> str:
    bottom = _TOP + _HEIGHT
    axes = [
        _line([(at, 0), (at, 1)], "grid") + _text(_x(at), bottom + 16, text)
        for at, text in across.items()
    ]
    axes += [
        _line([(0, at), (1, at)], "grid") + _text(_LEFT - 6, float(_y(at)) + 4, text, "end")
        for at, text in up.items()
    ]
    names = (
        _text(_x(0.5), bottom + 34, x_name)
        + f'<g transform="rotate(-90)">{_text("-" + _y(0.5), 11, y_name)}</g>'
    )
    return (
        f'<svg viewBox="0 0 404 258" role="img" aria-label="{y_name} by '
        f'{x_name}">{"".join(axes)}{names}{shapes}</svg>'
    )
