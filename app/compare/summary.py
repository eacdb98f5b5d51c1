"""From the results of a comparison's jobs to its rows, curves and intervals."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from upright.compare.jobs import CURVE_POINTS, Job, Json


def summarise(jobs: Sequence[Job], results: Mapping[str, Json]) -> Json:
    """What a page and a table show, of the jobs that have a result."""
    groups, variances, baselines = defaultdict(list), defaultdict(list), []
    for job in jobs:
        if job.key not in results:
            continue
        result = results[job.key]
        if job.kind == "training":
            groups[job.label].append((job, result))
        elif job.kind == "baseline":
            baseline = {"label": job.label, "passed": result["passed"], "score": result.get("score", 0.0)}
            baselines.append(baseline | {"performance": result.get("performance")})
        for name, variance in result.get("variances", {}).items():
            variances[name].append(variance)
    names = (result["curve_name"] for runs in groups.values() for _, result in runs if "curve_name" in result)
    return {
        "score_name": "success" if jobs[0].rig else "return",
        "curve_name": next(names, ""),
        "variance_name": "variance of one episode's gradient, at the untrained policy",
        "rows": [_row(runs[0][0], [result for _, result in runs]) for runs in groups.values()],
        "variances": [{"label": name, "variance": _geometric_interval(values)} for name, values in variances.items()],
        "baselines": baselines,
    }


def interval(samples: Any, lowest: float = -math.inf, highest: float = math.inf) -> Json:
    """The mean over the first axis, and its 95% confidence interval (Student's t). One sample has no interval."""
    samples = np.array(samples, float)
    mean, count = samples.mean(axis=0), len(samples)
    if count == 1:
        return {"mean": mean.tolist(), "low": None, "high": None}
    error = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)
    low, high = np.clip([mean - error, mean + error], lowest, highest).tolist()
    return {"mean": mean.tolist(), "low": low, "high": high}


def _row(job: Job, runs: list[Json]) -> Json:
    row = {name: getattr(job, name) for name in ("label", "algo", "policy", "changes")}
    finished = [run for run in runs if "failure" not in run]
    row |= {"runs": len(runs), "passed": sum(run["passed"] for run in runs), "failed": len(runs) - len(finished)}
    if not finished:
        return row | dict.fromkeys(("score", "steps", "seconds", "curve"))
    if job.rig:  # a run that diverged has a success rate of 0
        score = interval([run.get("score", 0) for run in runs], 0, 1)
    else:  # a return has no lowest value, so such a run is left out
        score = interval([run["score"] for run in finished])
    steps = np.linspace(0, job.steps, CURVE_POINTS + 1)[1:].round().astype(int).tolist()
    row |= {name: statistics.median(run[name] for run in finished) for name in ("steps", "seconds")}
    row["performance"] = _median_performance([run["performance"] for run in finished if run.get("performance")])
    return row | {"score": score, "curve": {"steps": steps} | interval([run["curve"] for run in finished])}


def _median_performance(runs: list[Json]) -> Json | None:
    """Each figure's median over the seeds that have it."""
    known = {key: [run[key] for run in runs if run[key] is not None] for run in runs[:1] for key in run}
    return {key: statistics.median(values) if values else None for key, values in known.items()} or None


def _geometric_interval(values: list[float]) -> Json:
    """The geometric mean and its interval. Variances differ between seeds by large factors, and are never negative."""
    logs = interval(np.log(np.maximum(values, 1e-12)))
    return {name: None if value is None else math.exp(value) for name, value in logs.items()}
