"""On a level with dead time, whose true gains come from running its equations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lightsac
from lightsac.__main__ import main
from lightsac.datasets.sources import from_memory

DEAD_TIME = 5
READING = {
    "columns": {"observation": ["Level (m)", "Target"], "action": "Valve (%)"},
    "derive": {"reward": "-abs(lead(Level) - Target)"},
    "action_low": 0,
    "action_high": 100,
    "action_rate": 15,
    "limits": {"Level": [None, 6.4]},
}


class PI:
    batched = True

    def __init__(self, gain=2.0, offset=0.0):
        self.gain, self.offset = gain, offset

    def reset(self):
        self.sum = 50.0

    def act(self, reading):
        error = reading["Target"] + self.offset - reading["Level"]
        self.sum = self.sum + self.gain * error / 10
        return {"Valve": self.sum + self.gain * error}


def plant(controller, copies=1, steps=4000, noise=0.0):
    rng, dither, rows = np.random.default_rng(0), np.random.default_rng(1), []
    level, target, leak, pipe = np.full(copies, 5.0), np.full(copies, 5.0), 0, [50] * DEAD_TIME
    controller.reset()
    for _ in range(steps):
        valve = controller.act({"Level": level, "Target": target})["Valve"] + dither.normal(0, noise, copies)
        rows.append((level, target, valve))
        pipe.append(valve)
        leak = 0.99 * leak + rng.normal(0, 0.002, copies)
        level = 0.9 * level + 0.01 * pipe.pop(0) + leak + rng.normal(0, 0.01, copies)
        target = np.where(rng.random(copies) < 0.02, rng.uniform(4, 6, copies), target)
    return np.moveaxis(rows, 1, 0)


def frame(noise=2.0):
    return pd.DataFrame(plant(PI(), noise=noise)[..., 0].T, columns=["Level (m)", "Target", "Valve (%)"])


def truth(controller, noise=0.0):
    level, target, _ = plant(controller, 100, 1200, noise)[:, 200:]
    return -100 * np.abs(level[1:] - target[:-1]).mean()


@pytest.fixture(scope="module")
def log():
    return from_memory(frame(), **READING)


@pytest.fixture(scope="module")
def compared(log):
    policies = {"slow": PI(0.7), "brisk": PI(8), "high": PI(8, 0.5), "wild": PI(20), "unstable": PI(60)}
    return lightsac.select(policies, data=log), policies


def test_retuned_controllers_are_ranked_and_their_intervals_hold_the_true_gains(compared):
    found, policies = compared
    results, logged = found.comparison.policies, truth(PI(), noise=2.0)
    for name in ("slow", "brisk", "high"):
        assert results[name].gain.low < truth(policies[name]) - logged < results[name].gain.high, name
    assert (results["brisk"].gain.verdict, results["slow"].gain.verdict) == ("better", "worse")
    assert [next(iter(results)), list(results)[-1]] == ["brisk", "unstable"]


def test_a_controller_that_leaves_the_log_gets_no_interval(compared):
    plain = json.loads(json.dumps(compared[0].to_dict(), allow_nan=False))
    unstable = plain["policies"][-1]
    assert (unstable["gain"]["low"], unstable["high"], unstable["verdict"]) == (None, None, "cannot tell")
    assert "unstable takes the models far beyond the logged range" in str(compared[0])


def test_expected_violations_are_those_that_the_plant_would_have_had(compared):
    found, policies = compared
    results = found.comparison.policies
    too_high = (plant(policies["high"])[0, 200:] > 6.4).mean()  # under the log's own disturbances
    assert results["high"].violations.limits["Level (m)"] == pytest.approx(too_high, rel=0.2)
    assert results["slow"].violations.limits["Level (m)"] == results["slow"].violations.rates["Valve (%)"] == 0
    assert "the rate of Valve (%)" in found.comparison.breaches("wild")[-1]


def test_a_better_controller_that_breaks_a_rate_is_not_recommended():
    strict = from_memory(frame(noise=1.0), **READING | {"action_rate": 7})
    found = lightsac.select(PI(10), data=strict)
    assert found.comparison.policies["PI"].gain.verdict == "better" and found.recommended is None
    assert "PI is expected to break the rate of Valve (%)" in str(found)


def test_a_broken_limit_is_named_although_the_log_breaks_it_more():
    found = lightsac.select(PI(8, -0.1), data=from_memory(frame(), **READING | {"limits": {"Level": [None, 5.0]}}))
    assert found.comparison.policies["PI"].gain.verdict == "better" and found.recommended is None
    assert "PI is expected to break the limit of Level (m)" in str(found)


def test_the_logs_noise_and_a_restless_actuator_are_told_of(compared):
    found, policies = compared
    valve = {name: plant(controller)[2, 200:, 0] for name, controller in (("brisk", policies["brisk"]), ("own", PI()))}
    moves = {name: np.abs(np.diff(values)).mean() for name, values in valve.items()}
    assert found.comparison.policies["brisk"].moves["Valve (%)"] == pytest.approx(moves["brisk"], rel=0.2)
    assert found.comparison.quiet_moves["Valve (%)"] == pytest.approx(moves["own"], rel=1.5)
    assert "The log's row includes the noise" in str(found)


def test_a_log_without_noise_gives_no_interval_and_says_how_much_would_do():
    found = lightsac.select(PI(8), lambda reading: 50, data=from_memory(frame(noise=0.0), **READING), updates=5)
    assert "Add random noise" in found.comparison.problems[0]
    assert [policy["gain"]["low"] for policy in found.to_dict()["policies"]] == [None, None]


def test_fitted_q_evaluation_vouches_for_nothing_under_dead_time_nor_for_a_memory(log):
    found = lightsac.select({"open": lambda reading: 50, "pi": PI()}, data=log, method="fqe", updates=5).comparison
    assert "as under dead time" in found.problems[0] and found.policies["open"].gain.low is None
    assert found.policies["pi"].gain.value is None and "earlier steps" in found.policies["pi"].doubt


def test_the_command_takes_a_run_with_state_and_a_plain_class_from_a_module(monkeypatch, capsys):
    Path("retuning.py").write_text(
        "class Brisk:\n"
        "    def act(self, reading):\n"
        "        error = float(reading['Target'] - reading['Level'])\n"
        "        move = 0.8 * error + 8 * (error - getattr(self, 'error', error))\n"
        "        self.error = error\n"
        "        return reading['Valve'] + move\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("lightsac.selection.method.MEMBERS", 4)
    run = lightsac.train("bc", "net.hidden=[8]", steps=2, data=frame(), reading=READING, run_dir="run")
    capsys.readouterr()
    main(["select", "run", "retuning:Brisk", "--json"])
    typed = {policy["run"]: policy for policy in json.loads(capsys.readouterr().out)["policies"]}
    assert typed["retuning:Brisk"]["verdict"] == "better" and typed["run"]["violations"]["rates"] == {"Valve (%)": 0}
    later = lightsac.select(run, data=frame()[:1000])
    assert later.comparison.start_states == 999 - 200


@pytest.mark.parametrize(
    ("controller", "message"),
    [
        (lambda reading: reading["Levl (m)"], "Did you mean Level"),
        (lambda reading: {"Pump": 1}, "Give a value for each of Valve"),
        (lambda reading: float("nan"), "not a finite number"),
        (lambda reading: [1, 2], "not a finite number"),
        (lambda reading, seen=[]: seen.append(1) or len(seen), "share something"),
        (3.5, "no run and no controller"),
    ],
)
def test_a_faulty_controller_is_named_before_any_fit(log, controller, message, monkeypatch):
    monkeypatch.setattr("lightsac.run.selecting.compare", None)
    with pytest.raises(lightsac.UserError, match=message):
        lightsac.select(controller, data=log)
