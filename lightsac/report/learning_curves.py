"""A logged metric over the steps of one run, and its mean over several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RETURN, NORMALIZED_SCORE, SUCCESS_RATE = "eval/return_mean", "eval/normalized_score", "eval/success_rate"
TD_ERROR, ACTION_ERROR = "holdout/td_error", "holdout/action_error"
EVALUATION_METRICS = (RETURN, NORMALIZED_SCORE, TD_ERROR, ACTION_ERROR, SUCCESS_RATE)
X_COLUMNS = {"updates": "updates", "seconds": "speed/seconds"}  # what may replace steps on the x axis


class LearningCurve(NamedTuple):
    steps: np.ndarray  # rising
    values: np.ndarray

    @classmethod
    def from_rows(cls, steps: np.ndarray, values: np.ndarray) -> "LearningCurve":
        """The finite values. A step that was logged twice keeps its later one."""
        latest_first = np.flatnonzero(np.isfinite(values))[::-1]
        rows = latest_first[np.unique(steps[latest_first], return_index=True)[1]]
        return cls(steps[rows], values[rows])

    def at(self, steps: np.ndarray) -> np.ndarray:
        """Interpolated, and NaN outside the logged span."""
        return np.interp(steps, self.steps, self.values, left=np.nan, right=np.nan)


def first_step_reaching(curve: LearningCurve | None, level: float) -> float:
    if curve is None:
        return np.inf
    return float(curve.steps[curve.values >= level].min(initial=np.inf))


def mean_curve(
    curves: Sequence[LearningCurve], x_curves: Sequence[LearningCurve] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x, mean and SD over the steps that all curves span, since seeds may be evaluated at different steps.

    With `x_curves`, such as each seed's seconds, a step lies at their mean. So the values are the same on any axis.
    """
    spans = [*curves, *x_curves]
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[(steps >= max(c.steps[0] for c in spans)) & (steps <= min(c.steps[-1] for c in spans))]
    # Seeds that share no span, as when a time limit left each with one evaluation, give their last points.
    own_steps = [steps if len(steps) else curve.steps[-1:] for curve in curves]
    values = np.array(list(map(LearningCurve.at, curves, own_steps)))
    x = np.mean(list(map(LearningCurve.at, x_curves, own_steps)) or own_steps, axis=0)
    return x, values.mean(axis=0), values.std(axis=0, ddof=min(1, len(curves) - 1))
