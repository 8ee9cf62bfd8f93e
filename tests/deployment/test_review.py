"""The operator's page, on a plant whose step response is known."""

from pathlib import Path

import numpy as np
import pandas
import pytest

import lightsac
from lightsac.__main__ import main
from lightsac.review.modelled import Modelled
from lightsac.review.rows import Rows, action_values
from lightsac.review.shadow import Shadow
from lightsac.run.saved_data import log_of
from lightsac.run.saved_run import SavedRun
from tests.helpers import train

LEVEL = "<b>Level $x^$"  # as markup, and as a formula that Matplotlib cannot parse
GAIN, KEPT, DEAD_TIME = 0.5, 0.8, 2


def write_log(file, rows, seed, gain=GAIN, valve=(30, 70), modes=("Day", "Night")):
    random = np.random.default_rng(seed)
    opening, level = random.uniform(*valve, rows), np.full(rows, 25.0)
    for row in range(1, rows):
        inflow = gain * opening[max(row - 1 - DEAD_TIME, 0)]
        level[row] = KEPT * level[row - 1] + (1 - KEPT) * inflow + random.normal(0, 0.05)
    mode = np.repeat(modes, rows // len(modes))
    frame = pandas.DataFrame({LEVEL: level, "Mode": mode, "Valve": opening, "reward": -abs(level - 25)})
    frame.to_csv(file, index=False)
    return frame


def trained(*settings):
    write_log("log.csv", 1200, 0)
    reading = ["data=file", "data.path=log.csv", "data.columns.action=Valve", "data.columns.observation=['<*',Mode]"]
    small = ["steps=2", "net.hidden=[8]", "algo.normalize_observations=true", "data.holdout=0"]
    return train("algo=bc", *reading, *small, *settings)


def test_the_numbers_behind_the_page():
    run = SavedRun.read(str(trained("data.action_rate=5")))
    frame = write_log("later.csv", 300, 1, valve=(40, 60), modes=("Night", "Day"))  # other guessed bounds
    training, later = (Rows.of(log_of([run], name), run.policy.spec, 5000) for name in (None, "later.csv"))
    readings = frame[[LEVEL, "Mode"]].assign(Valve=frame["Valve"].shift())[:40].to_dict("records")
    shadow = Shadow.of(run.policy.actor, later, 0)
    (asked,) = action_values(later.spec, shadow.actions).values()
    np.testing.assert_allclose(asked[:40], [run.policy.act(reading)["Valve"] for reading in readings], atol=1e-3)

    modelled = Modelled(training, later)
    (fit,) = modelled.fits()
    assert (fit.signal.name, fit.one_step) == (LEVEL, pytest.approx(0.05, rel=0.15))
    assert fit.forecast < 0.15 * fit.standing_still
    size, change = modelled.step_response(0)
    true = GAIN * size * (1 - KEPT ** np.arange(1 - DEAD_TIME, 31 - DEAD_TIME).clip(0))
    np.testing.assert_allclose(change[:30, :, fit.signal.column].mean(1), true, atol=0.03 * GAIN * size)


def test_the_page_marks_what_is_new_and_keeps_names_as_text(capsys):
    folder = trained()
    write_log("later.csv", 300, 1, gain=0.53, modes=("Day", "Night", "Holiday"))
    main(["review", "run", "--data", "later.csv"])
    said, page = capsys.readouterr().out, (folder / "review.html").read_text("utf-8")
    assert "most often Mode is a category that the log never held" in said and "plant may have changed" in said
    assert "<b>" not in page and "&lt;b&gt;Level" in page and page.count("data:image/png") == 4
    (folder / "review.html").write_text("my notes")
    with pytest.raises(lightsac.UserError, match="not written by lightsac"):
        lightsac.make_review(folder, "later.csv")
    assert (folder / "review.html").read_text() == "my notes"


def test_without_the_training_log_the_page_says_why_it_has_no_models():
    folder = trained()
    write_log("later.csv", 300, 1, modes=("Day", "Holiday"))
    Path("log.csv").unlink()
    found = lightsac.make_review(folder, "later.csv")
    assert found.supported[:150].mean() > 0.98 and not found.supported[150:].any()
    assert "No models of the plant" in found.path.read_text("utf-8")
