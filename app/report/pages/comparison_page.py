"""The page of a comparison of methods."""

from itertools import cycle

from upright.report.charts import BLUE, GREY, PALETTE, Json, axis, chart, figure, label, line, numbers
from upright.report.markup import Html, Section, Tone, card, table
from upright.report.performance import comparison_rows

INTERVAL = "the 95% confidence interval over the seeds"
AXIS_HEIGHT, ROW_HEIGHT = 80, 42  # in pixels, in a chart of intervals


def comparison_section(name: str, comparison: Json) -> Section:
    rows, is_rate = comparison["rows"], comparison["score_name"] == "success"
    form = ".1%" if is_rate else ",.1f"
    scored = sorted((row for row in rows if row["score"]), key=lambda row: -row["score"]["mean"])
    tone, (verdict, *notes) = _verdict(scored, form, "success" if is_rate else "return")
    if not comparison["complete"]:
        tone, verdict = "warn", f"This comparison was interrupted. {verdict}"
    figures = {
        "Task": comparison["task"],
        "Rig": comparison["rig_name"],
        "Pass threshold": figure(comparison["bar"], f"{{:{form}}}"),
        "Steps per run": f"{comparison['steps']:,}",
        "Seeds": str(len(comparison["seeds"])),
    }
    colours = dict(zip((row["label"] for row in rows), cycle(PALETTE), strict=False))
    cards = []
    if scored:
        points = [(row["label"], row["score"], colours[row["label"]]) for row in scored]
        points += [(each["label"], {"mean": each["score"]}, GREY) for each in comparison["baselines"]]
        scores = _intervals(points, axis(label(comparison["score_name"]), tickformat=".0%" if is_rate else None))
        cards += [
            _curves(scored, colours, comparison["curve_name"]),
            card("Final score", f"The mean, and {INTERVAL}.", scores),
        ]
    if rows:
        cards.append(_table(scored + [row for row in rows if not row["score"]], comparison["baselines"], form))
    header, performances = comparison_rows([*scored, *comparison["baselines"]])
    if performances:
        caption = "Medians over the rigs on which the pole was held, and over the seeds."
        cards.append(card("How well they control", caption, table(header, performances), wide=True))
    if variances := comparison["variances"]:
        points = [(each["label"], each["variance"], BLUE) for each in variances]
        picture = _intervals(points, axis("variance", type="log", nticks=5))
        caption = f"The {comparison['variance_name']}: lower is better. The mean, and {INTERVAL}."
        cards.append(card("Variance of each gradient estimator", caption, picture, wide=True))
    return Section("Comparison", name, tone, verdict, notes, figures, cards)


def _verdict(scored: list[Json], form: str, measure: str) -> tuple[Tone, list[str]]:
    """The tone, and the verdict followed by any notes. `scored` has the best row first."""
    if not scored:
        return "bad", ["No run gave a score."]
    best, *others = scored
    score = format(best["score"]["mean"], form)
    tone: Tone = "good" if any(row["passed"] for row in scored) else "plain"
    if not others:
        return tone, [f"{best['label']} scored {score}, and passed in {best['passed']} of {best['runs']} runs."]
    tied = [row["label"] for row in scored if format(row["score"]["mean"], form) == score]
    if len(tied) > 1:
        return tone, [f"{', '.join(tied[:-1])} and {tied[-1]} share the highest score, {score}."]
    verdict = f"{best['label']} scored highest, with a mean {measure} of {score}"
    if any(row["score"]["low"] is None for row in scored):
        return tone, [f"{verdict}.", "With one seed, a lead may be luck: compare again with more seeds."]
    overlapping = ", ".join(row["label"] for row in others if row["score"]["high"] >= best["score"]["low"])
    if overlapping:
        note = f"Its 95% confidence interval overlaps with that of {overlapping}."
        return tone, [f"{verdict}, but its lead may be luck.", note]
    return tone, [f"{verdict} and a clear lead.", "Its 95% confidence interval lies above all the others."]


def _curves(rows: list[Json], colours: dict[str, str], title: str) -> Html:
    bands, lines = [], []
    for index, row in enumerate(rows):
        curve, name, colour = row["curve"], row["label"], colours[row["label"]]
        group: Json = {"legendgroup": str(index)}
        lines.append(line(curve["steps"], curve["mean"], name, colour, **group))
        if curve["low"]:  # the band is a closed outline: along the lower bound, and back along the upper one
            steps, bounds = curve["steps"] + curve["steps"][::-1], curve["low"] + curve["high"][::-1]
            fill = {"fill": "toself", "fillcolor": colour, "opacity": 0.13, "hoverinfo": "skip", "showlegend": False}
            bands.append(line(steps, bounds, name, colour, width=0, **group) | fill)
    picture = chart(bands + lines, height=400, xaxis=axis("steps"), yaxis=axis(label(title)), showlegend=True)
    return card("Learning curves", f"The mean, and {INTERVAL}. Click a name to hide its curve.", picture, wide=True)


def _intervals(points: list[tuple[str, Json, str]], x_axis: Json) -> Html:
    """One row for each (name, estimate, colour): a dot at the mean, and a line over the interval if there is one."""
    traces = []
    for place, (name, estimate, colour) in enumerate(points):
        if estimate.get("low") is not None:
            ends = {"mode": "lines+markers", "marker": {"symbol": "line-ns-open"}, "hoverinfo": "x"}
            traces.append(line([estimate["low"], estimate["high"]], [place, place], name, colour) | ends)
        marker = {"color": colour, "size": 10}
        traces.append(
            {"x": numbers([estimate["mean"]]), "y": [place], "marker": marker, "mode": "markers", "hoverinfo": "x"}
        )
    # Each name is above its row, where a long one takes no width from the plot.
    above = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom", "yshift": 4, "showarrow": False}
    return chart(
        traces,
        height=AXIS_HEIGHT + ROW_HEIGHT * len(points),
        xaxis=x_axis,
        yaxis={"tickvals": list(range(len(points))), "showticklabels": False, "range": [len(points) - 0.6, -0.7]},
        annotations=[above | {"text": label(name), "y": place} for place, (name, _, _) in enumerate(points)],
        margin={"l": 12},
    )


def _table(rows: list[Json], baselines: list[Json], form: str) -> Html:
    cells = [
        (
            row["label"],
            f"{row['passed']} of {row['runs']}",
            f"{row['score']['mean']:{form}}" if row["score"] else "diverged",
            figure(row["seconds"], "{:.1f} s") or "",
        )
        for row in rows
    ]
    cells += [(each["label"], "yes" if each["passed"] else "no", f"{each['score']:{form}}", "") for each in baselines]
    caption = "The time is the median over the runs."
    if baselines:
        caption += " The classical controllers need no training, so they have no time."
    return card("Results", caption, table(("", "passed", "score", "time"), cells))
