"""One group's figures: a row of report.csv, and the source of its table row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lightsac.report.groups import SeedGroup
from lightsac.report.intervals import interquartile_mean, mean_and_sd
from lightsac.report.learning_curves import RETURN, first_step_reaching

SCORE_COLUMNS = {  # a pair of columns, and its entry in results.json
    "return": "return_mean",
    "normalized": "normalized_score",
    "td_error": "td_error",
    "action_error": "action_error",
    "success_rate": "success_rate",
}


@dataclass
class GroupSummary:
    """Scores are the last evaluation's, over the finished runs. None stands for no value."""

    task: str
    method: str
    env: str | None
    dataset: str | None
    dataset_hash: str | None
    data_return: float | None
    steps: int | None
    step_unit: str
    finished: int
    unfinished: int
    failed: int
    return_mean: float | None
    return_sd: float | None
    return_iqm: float | None
    return_iqm_low: float | None
    return_iqm_high: float | None
    best_return_mean: float | None
    normalized_mean: float | None
    normalized_sd: float | None
    td_error_mean: float | None
    td_error_sd: float | None
    action_error_mean: float | None
    action_error_sd: float | None
    reached: int | None
    median_steps_to_reach: float | None
    success_rate_mean: float | None
    success_rate_sd: float | None
    longest_steps: int | None  # `steps` is the shortest run's
    ended_early: int


def summarize(group: SeedGroup, reach: float | None) -> GroupSummary:
    statuses = [run.results.status for run in group.runs]
    returns = group.scores()
    spreads: dict[str, Any] = {}
    for prefix, name in SCORE_COLUMNS.items():
        spreads[f"{prefix}_mean"], spreads[f"{prefix}_sd"] = mean_and_sd(group.scores(name))
    centre, low, high = interquartile_mean([returns]) if len(returns) else (None, None, None)
    reached, median_steps = steps_to_reach(group, reach)
    return GroupSummary(
        task=group.task_name,
        method=group.label,
        env=group.task.env,
        dataset=group.task.dataset,
        dataset_hash=group.task.hash,
        data_return=group.data_return,
        steps=min((run.results.steps for run in group.finished), default=None),
        step_unit=group.step_unit,
        finished=statuses.count("finished"),
        unfinished=statuses.count("stopped"),
        failed=statuses.count("failed"),
        return_iqm=centre,
        return_iqm_low=low,
        return_iqm_high=high,
        best_return_mean=mean_and_sd(group.scores("best_return_mean"))[0],
        reached=reached,
        median_steps_to_reach=median_steps,
        longest_steps=max((run.results.steps for run in group.finished), default=None),
        ended_early=sum(run.ended_early for run in group.runs),
        **spreads,
    )


def steps_to_reach(group: SeedGroup, level: float | None) -> tuple[int | None, float | None]:
    """How many finished runs reach the return, and the median step, with the others counted as never."""
    if level is None or not len(group.scores()):
        return None, None
    steps = np.array([first_step_reaching(run.curves.get(RETURN), level) for run in group.finished])
    median = float(np.median(steps))
    return int(np.isfinite(steps).sum()), median if np.isfinite(median) else None
