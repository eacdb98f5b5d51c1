"""Charts as the plain JSON that plotly's script takes. Its Python figure objects would cost a second to import."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from upright.report.markup import Html, card, widget

BLUE, ORANGE, GREEN, RED, GREY, INK = "#2563c9", "#e07b16", "#1d8a5b", "#cf3b36", "#8a94a3", "#1c2430"
PALETTE = (BLUE, ORANGE, GREEN, "#a04fc4", RED, "#0f9bb0", "#8c6239", "#d9599f", "#6b7a16", INK)

Json = dict[str, Any]


def chart(traces: Sequence[Json], height: int = 320, **layout: Any) -> Html:
    return widget("chart", {"data": traces, "layout": layout | {"height": height}})


def axis(title: str, **options: Any) -> Json:
    return {"title": {"text": title}, **options}


def line(x: ArrayLike, y: ArrayLike, name: str, colour: str, *, width: float = 2, **options: Any) -> Json:
    style = {"color": colour, "width": width}
    return {"x": numbers(x), "y": numbers(y), "name": label(name), "mode": "lines", "line": style, **options}


def label(text: str) -> str:
    """plotly reads tags, links among them, in any text that it draws."""
    return escape(text, quote=False)


def numbers(values: ArrayLike) -> list[Any]:
    """To six digits, and with the null that plotly takes for a gap in place of NaN."""
    array = np.asarray(values, float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in array.tolist()]


def figure(value: float | None, form: str, scale: float = 1) -> str | None:
    """`form` filled with a value that may be unknown."""
    return None if value is None else form.format(value * scale)


def latency_figures(seconds: Mapping[str, float | None]) -> dict[str, str | None]:
    return {f"Latency, {name}": figure(value, "{:.2f} ms", 1e3) for name, value in seconds.items()}


def latency_card(edges_s: ArrayLike, counts: ArrayLike, deadline_s: float) -> Html:
    """Both axes are logarithmic: it is the one slow tick in a million that matters."""
    edges_ms, heights, deadline_ms = np.asarray(edges_s, float) * 1e3, np.asarray(counts, float), deadline_s * 1e3
    bars = {
        "type": "bar",
        "x": numbers(edges_ms[:-1]),
        "y": numbers(np.where(heights > 0, heights, np.nan)),
        "width": numbers(np.diff(edges_ms)),
        "offset": 0,
        "marker": {"color": np.where(edges_ms[:-1] < deadline_ms * 0.9999, BLUE, RED).tolist()},
        "hovertemplate": "%{y:,} ticks from %{x:.3~g} ms<extra></extra>",
    }
    span = np.log10([min(edges_ms[0], deadline_ms) / 1.3, max(edges_ms[-1], deadline_ms) * 1.5])
    deadline = {"type": "line", "x0": deadline_ms, "x1": deadline_ms, "yref": "paper", "y0": 0, "y1": 1}
    words = {"text": f"deadline, {deadline_ms:.3g} ms", "x": math.log10(deadline_ms), "xanchor": "right"}
    steps = [step * 10.0**power for power in range(-3, 7) for step in (1, 2, 5)]
    return card(
        "Latency against the deadline",
        "From the rig's tick to the arrival of its answer. A late answer is dropped, and the last command holds. "
        "A tick that got no answer is a missed deadline too, but has no latency to show.",
        chart(
            [bars],
            280,
            xaxis=axis("latency (ms)", type="log", range=numbers(span), tickvals=steps, tickformat="~g"),
            yaxis=axis("ticks", type="log", range=[-0.3, math.log10(max(heights.max(), 5)) + 0.3], dtick=1),
            shapes=[deadline | {"line": {"color": RED, "width": 2, "dash": "dash"}}],
            annotations=[words | {"yref": "paper", "y": 1, "showarrow": False, "font": {"color": RED}}],
        ),
        wide=True,
    )
