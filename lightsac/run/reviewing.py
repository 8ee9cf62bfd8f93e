"""`lightsac.make_review`: a saved run's policy, shown on a later log of its plant."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lightsac.core.errors import UserError
from lightsac.core.messages import logger
from lightsac.core.paths import atomic_write
from lightsac.identification.record import MOST_ROWS as MOST_TRAINING_ROWS
from lightsac.policy.support import logged_range
from lightsac.review.modelled import Modelled
from lightsac.review.page import SIGNATURE, review_page
from lightsac.review.rows import Rows
from lightsac.run.saved_data import log_of, policy_on
from lightsac.run.saved_run import SavedRun

MOST_LATER_ROWS = 20_000


@dataclass(frozen=True)
class Review:
    path: Path
    findings: list[str]
    supported: np.ndarray = field(repr=False)  # for each row that was reviewed


def make_review(run: str | os.PathLike, data: Any, out: str | os.PathLike | None = None) -> Review:
    """Writes one HTML page: what the policy would have done on the later log `data`, which readings its own log
    supports, and the fit and step responses of the plant's models. `out` is review.html in the run's folder."""
    saved = SavedRun.read(os.fspath(run))
    spec, path = saved.policy.spec, _path(Path(run).expanduser(), out)
    if spec.images:
        raise UserError(f"{saved.path} acts on images, and a review plots columns of numbers.")
    logged_range(spec)
    later_log = log_of([saved], data)
    policy_on(saved, later_log)  # refuses other columns, and another period
    later = Rows.of(later_log, spec, MOST_LATER_ROWS)
    about = {"Policy": saved.path, "Later log": f"{later_log.log.id}, {len(later):,} rows"}
    if later_log.usable.sum() > len(later):
        about["Later log"] += f": the last of {later_log.usable.sum():,}"
    trained_on = saved.about.get("dataset")
    if trained_on:
        about["Training log"] = trained_on["id"]
        if trained_on["hash"] == later_log.hash:
            about["Later log"] += ". This is the training log itself, so the fit and the support are flattered."
    page = review_page(saved.policy.actor, later, _modelled(saved, later), about)
    try:
        with atomic_write(path) as file:
            file.write(page.html.encode())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Pick another place with --out.") from error
    return Review(path, page.findings, page.supported)


def _modelled(saved: SavedRun, later: Rows) -> Modelled | str:
    """Or the reason why there are no models."""
    if not saved.about.get("dataset"):
        return "The checkpoint does not say which log it was trained on."
    try:
        with _without_notices():  # training has told how this log is read
            training_log = log_of([saved], None)
        return Modelled(Rows.of(training_log, later.spec, MOST_TRAINING_ROWS), later)
    except UserError as error:
        return str(error)


@contextmanager
def _without_notices() -> Iterator[None]:
    def is_progress(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    logger.addFilter(is_progress)
    try:
        yield
    finally:
        logger.removeFilter(is_progress)


def _path(run: Path, out: str | os.PathLike | None) -> Path:
    if out is not None:
        path = Path(out).expanduser()
        if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
            raise UserError(f"The page {path} must end in .html, in a folder that exists.")
        return path
    path = (run if run.is_dir() else run.parent) / "review.html"
    if path.exists() and not (path.is_file() and SIGNATURE in path.read_bytes()):
        raise UserError(f"{path} was not written by lightsac. Name another file, or that very one, with --out.")
    return path
