"""Models of several forms, since a bootstrap cannot show an error that all its members share."""

import copy
from typing import NamedTuple

import numpy as np

from lightsac.core.messages import activity
from lightsac.identification.models import Models
from lightsac.identification.record import RATES
from lightsac.identification.regression import Sums
from lightsac.selection.replay.filtered import MOST_ROWS, FilteredModels

FAR_WORSE = 1.015  # times the best form's held-out error, at which the log has refuted a form
EXACT = 1e-3  # SDs of a column. Smaller errors do not tell models apart
TEST_UNITS = 200
SUSTAINED_FACTORS = (0.5, 2.0)


def forms_of(chosen: Models, seed: int) -> list[Models]:
    """Those that the log does not refute, and two at least."""
    with activity("Fitting models of other forms"):
        forms = [chosen, FilteredModels(chosen, 0, seed + 1), FilteredModels(chosen, 2, seed + 2)]
    errors = np.array([form.error[form.moved] for form in forms]).clip(min=EXACT)
    ratios = (errors / errors.min(0)).max(1)
    return [form for form, ratio in zip(forms, ratios, strict=True) if ratio <= max(FAR_WORSE, np.sort(ratios)[1])]


def stressed(models: Models) -> Models:
    """The members take turns at half and twice the effect of a sustained action. Their fast response stays.

    Noise on an action says little about what holding it does, and all forms can miss a slow state alike.
    """
    history, other = models.history, copy.copy(models)
    means = np.arange(history.means.stop - len(RATES) * history.acted, history.means.stop)
    places = np.append(np.arange(history.action.start, history.means.start), means).reshape(-1, history.acted)
    factors = np.resize(np.array(SUSTAINED_FACTORS, np.float32), models.members)[:, None, None]
    other.linear = models.linear.copy()
    other.linear[:, places[-1]] += (factors - 1) * models.linear[:, places].sum(1)
    other.residual = other.residuals(models.record)
    return other


class Misfit(NamedTuple):
    """What a far more flexible model foretells of the residuals, which replay takes for disturbances."""

    size: float  # in SDs of the column
    share: float  # of the residuals' variance


def misfit(models: Models) -> Misfit:
    record, history, rng = models.record, models.history, np.random.default_rng(0)
    rows = np.flatnonzero(record.age >= history.actions)[-MOST_ROWS:]
    present = np.concatenate([record.observation[rows], record.action[rows]], 1)
    weights = rng.standard_normal((present.shape[1], TEST_UNITS)) * 1.5 / np.sqrt(present.shape[1])
    units = np.tanh(present @ weights + rng.standard_normal(TEST_UNITS))
    inputs = np.concatenate([units, models.features.whole(history.at(record, rows))], 1)
    change = (record.following - record.observation)[rows][:, models.moved]
    folds = Sums.of(zip(np.array_split(inputs, 4), np.array_split(change, 4), strict=True))

    def error(sums: Sums) -> np.ndarray:
        return np.min([sums.held_out_error(penalty) for penalty in (1e-7, 1e-5, 1e-3)], 0)

    plain = error(folds.only(np.arange(TEST_UNITS, inputs.shape[1])))
    foretold = (plain - error(folds)).clip(min=0)
    return Misfit(float(np.sqrt(foretold.max())), float((foretold / plain.clip(min=EXACT**2)).max()))
