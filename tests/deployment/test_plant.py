"""What a plant relies on: bounds and rates, its own overrides, and a word on whether the log supports a reading."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pandas
import pyarrow
import pytest
import torch

import lightsac
from lightsac.core import checkpoint as checkpoints
from lightsac.core.migration import acting
from lightsac.policy.export.file import export
from lightsac.policy.stored import actor_from
from lightsac.policy.trained import TrainedPolicy
from tests.deployment.test_state import Accumulating
from tests.deployment.test_state import saved as saved_with_own_state
from tests.helpers import SMALL, fit, online

COLUMNS = {"observation": ["Level", "Set Point", "Mode"], "action": ["Valve (%)", "Pump"]}
RATE = 0.7


def tank(rows=1000, seed=0):
    """The level keeps close to a set point that moves about."""
    random = np.random.default_rng(seed)
    set_point = np.repeat(random.uniform(20, 40, rows // 10), 10)
    return pandas.DataFrame(
        {
            "Level": set_point + random.normal(0, 0.3, rows),
            "Set Point": set_point,
            "Mode": random.choice(["Day", "Night"], rows),
            "Valve (%)": random.uniform(1000.1, 1090.3, rows),
            "Pump": random.choice(["ON", "OFF"], rows),
            "reward": random.normal(size=rows),
        }
    )


def jumpy(frame, algorithm=lightsac.BC, columns=COLUMNS, net=None, **reading):
    """An untrained policy with large weights, whose wish swings from one bound to the other."""
    torch.manual_seed(0)
    data = lightsac.OfflineDataModule(frame, columns=columns, **reading)
    model = algorithm(data.spec, normalize_observations=True, net=SMALL["net"] | (net or {}))
    model.observe_log(next(data.dataset.chunks(~data.held_out_episodes)).observation.vector)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.mul_(3)
    checkpoints.write(model.weights_of(0), Path("policy.ckpt"))
    return lightsac.load_policy("policy.ckpt")


@pytest.fixture
def policy():
    return jumpy(tank(), action_rate=RATE, derive={"Level": "nullif(Level, -9999)"})


def readings(rows, seed=1):
    return tank(rows, seed)[COLUMNS["observation"]].to_dict("records")


@pytest.mark.parametrize("algorithm", [lightsac.BC, lightsac.IQL, lightsac.CQL, lightsac.FQL])
def test_no_move_exceeds_the_rate_by_even_a_rounding(algorithm):
    frame = tank()
    policy = jumpy(frame, algorithm, {"observation": ["Level", "Set Point"], "action": "Valve"}, action_rate=RATE)
    random, (low,), (high,) = np.random.default_rng(0), policy.spec.actions[0].low, policy.spec.actions[0].high
    last, largest = random.uniform(low, high, (500, 1)), 0
    for step in range(20):
        action = policy.act(random.uniform(10, 50, (500, 2)), rng=random, applied=None if step % 4 else last)
        largest = max(largest, np.abs(action.astype(float) - last).max())
        assert low <= action.min() and action.max() <= high
        last = action.astype(float)
    assert 0.99 * RATE < largest <= RATE


def test_it_takes_over_from_the_action_in_force_and_follows_overrides(policy):
    reading = readings(10)[0]
    wish = policy.act(reading)["Valve"]
    far, towards = (1080, -RATE) if wish < 1045 else (1010, RATE)
    policy.reset()
    assert policy.act(reading | {"valve": far})["Valve"] == pytest.approx(far + towards, abs=0.01)
    for not_known in (None, np.nan, -9999):
        far += towards
        assert policy.act(reading | {"Valve": not_known})["Valve"] == pytest.approx(far + towards, abs=0.01)
    assert policy.act(reading, applied={"Valve": wish, "Pump": "on"})["Valve"] == wish
    with pytest.raises(lightsac.UserError, match="holds Vlave"):
        policy.act(reading, applied={"Vlave": 1})


def test_rows_of_a_batch_keep_their_own_last_action(policy):
    batch = {name: [value, value] for name, value in readings(10)[0].items()}
    wish = policy.act(batch | {"Valve": [np.nan, np.nan]})["Valve"][0]
    far = 1080 if wish < 1045 else 1010
    policy.act(batch | {"Valve": [far, far]})
    policy.reset([1])
    limited, free = policy.act(batch)["Valve"]
    assert abs(limited - far) <= 2 * RATE and free == wish


def test_a_rate_that_the_action_cannot_resolve_is_refused():
    with pytest.raises(lightsac.UserError, match="cannot move by so little"):
        jumpy(tank(), action_rate=1e-4)


def test_a_recurrent_policy_remembers_what_was_applied():
    policy = jumpy(tank(), lightsac.SAC, net={"memory": "gru", "memory_size": 4})
    first, second = readings(10)[:2]

    def after(override):
        policy.reset()
        own = policy.act(first)
        return policy.act(second | (own if override is None else override))["Valve"]

    assert after(None) == pytest.approx(after({}), abs=1e-3)
    assert abs(after({"Valve": 1001}) - after({"Valve": 1090})) > 0.1
    stored = torch.load("policy.ckpt")
    acting.migrate_checkpoint(stored, 2)
    policy = TrainedPolicy(actor_from(stored))
    assert after({"Valve": 1001}) == after({})  # as it did when it was stored


def test_a_policys_own_state_gets_each_applied_action_once():
    policy = saved_with_own_state(Accumulating)
    assert policy.act([1.0], applied=[0.4]).item() == pytest.approx(0.1 - 0.2)
    assert policy.act([1.0], applied=[-1.0]).item() == pytest.approx(0.2 + 0.5)


def test_a_fault_code_does_not_stay_in_the_history():
    frame = pandas.DataFrame({"obs_x": [0.0, 1.0] * 8, "action": [-1.0, 0.5, 1.0, 0.25] * 4, "reward": 1.0})
    data = lightsac.OfflineDataModule(frame)
    checkpoints.write(Accumulating(data.spec, normalize_observations=False).weights_of(0), Path("own.ckpt"))
    policy = lightsac.load_policy("own.ckpt")
    policy.act([-9999.0])
    assert policy.act([1.0], applied=[0.0]).item() == pytest.approx(0.1)


def test_the_rate_holds_online_from_the_first_random_step():
    sent = []

    class Watched(gymnasium.Wrapper):
        def step(self, action):
            sent.append(float(action[0]))
            return super().step(action)

    random = np.random.default_rng(0)
    log = {"observations": random.normal(size=(50, 3)), "actions": random.uniform(-2, 2, (50, 1))}
    log |= {"rewards": np.zeros(50), "terminals": np.zeros(50)}
    mixed = lightsac.OfflineDataModule(log, action_rate=0.1, action_low=-2, action_high=2).dataset.log
    data = online({"id": "Pendulum-v1", "train_wrappers": [Watched]}, data=mixed, mix=0.5, eval={"episodes": 0})
    fit(lightsac.SAC(data.spec, compile=False, **SMALL), data, 20)
    assert len(sent) >= 20 and 0.09 < np.abs(np.diff(sent)).max() <= 0.1


def test_support_needs_the_combination_and_not_only_each_value(policy):
    later = tank(seed=1)[COLUMNS["observation"]]
    assert policy.supports(tank()[:-1]).all() and policy.supports(later).mean() > 0.99
    apart = {"Level": 24, "Set Point": 36, "Mode": "Day"}
    assert policy.outside_range(apart) == {} and policy.supports(apart) is False
    assert policy.supports(apart | {"Level": 36.2}) is True
    assert not policy.supports({"Level": 45, "Set Point": 45, "Mode": "Day"})
    assert not policy.supports(apart | {"Level": 36.2, "Valve": 500})


def test_a_dead_reading_is_unsupported_and_a_missing_name_is_an_error(policy):
    good = {"Level": 30, "Set Point": 30, "Mode": "Day"}
    dead = [{"Level": x} for x in (np.nan, None, -9999, "Bad", np.inf)] + [{"Mode": "Holiday"}, {"Mode": None}]
    assert [policy.supports(good | change) for change in dead] == [False] * len(dead)
    batch = {"Level": [30, np.nan, 30, 30, -9999], "Set Point": [30] * 5, "Mode": ["Day"] * 3 + ["Odd", "Day"]}
    assert policy.supports(batch).tolist() == [True, False, True, False, False]
    arrays = {"numbers": [[30, 30], [np.nan, 30], [30, 30]], "categories": [0, 0, 2]}
    assert policy.supports(arrays).tolist() == [True, False, False]
    with pytest.raises(lightsac.UserError, match="lacks Mode"):
        policy.supports({"Level": 30, "Set Point": 30})


def test_a_column_that_never_moved_is_supported_only_close_by():
    policy = jumpy(tank().assign(**{"Set Point": 21.0}))
    supported = [policy.supports({"Level": 30, "Set Point": x, "Mode": "Day"}) for x in (21, 21.001, 22)]
    assert supported == [True, True, False]


def test_an_export_limits_follows_overrides_and_holds_on_a_dead_reading(policy):
    session = onnxruntime.InferenceSession(export(policy, "policy.onnx", by_name=True, applied=True).path)
    state, last = np.zeros((1, policy.actor.state_size), np.float32), 1050.0
    for step, reading in enumerate(readings(20)):
        reading["Level"] += {5: np.nan, 9: 8}.get(step, 0)
        override = {0: last, 12: 1020.0}.get(step, np.nan)
        numbers = {name: reading[name] for name in ("Level", "Set Point")}
        inputs = {name: np.float32([x]) for name, x in (numbers | {"applied.Valve (%)": override}).items()}
        inputs |= {"Mode": np.int64([reading["Mode"] == "Night"]), "applied.Pump": np.float32([np.nan]), "state": state}
        valve, state, supported = session.run(["Valve (%)", "next_state", "supported"], inputs)
        assert supported[0] == (step not in (5, 9))
        assert abs(float(valve[0]) - np.nan_to_num(override, nan=last)) <= RATE
        expected = last if step == 5 else policy.act(reading | {"Valve": override})["Valve"]
        last = float(valve[0])
        assert last == pytest.approx(expected, abs=1e-3)


def test_other_exports_get_one_more_output_only_on_request():
    policy = jumpy(tank(), columns={"observation": ["Level", "Set Point"], "action": "Valve"})
    seen = torch.tensor([[30.0, 30.0], [24.0, 36.0], [torch.nan, 30.0]])
    assert torch.export.load(export(policy, "plain.pt2").path).module()(seen).shape == (3, 1)
    action, supported = torch.export.load(export(policy, "more.pt2", supported=True).path).module()(seen)
    assert supported.tolist() == [True, False, False] and action.isfinite().all()
    with pytest.raises(lightsac.UserError, match="no effect"):
        export(policy, "more.pt2", applied=True)


def test_labels_that_do_not_match_are_never_taken_by_place():
    frame = tank()[["Level", "Set Point", "Valve (%)", "reward"]].rename(columns={"Set Point": "Wanted"})
    policy = jumpy(frame, columns={"observation": ["Level", "Wanted"], "action": "Valve"})
    swapped, expected = frame[["Wanted", "Level"]][:3], policy.act(frame[["Level", "Wanted"]][:3].to_numpy())
    for table in (swapped, pyarrow.Table.from_pandas(swapped), swapped.to_records(index=False)):
        np.testing.assert_array_equal(policy.act(table), expected)
    np.testing.assert_allclose(policy.act(next(swapped.itertuples())), expected[0])
    np.testing.assert_array_equal(policy.act(pandas.DataFrame(frame[["Level", "Wanted"]][:3].to_numpy())), expected)
    other = swapped.set_axis(["CO2", "Flow"], axis=1)
    for table in (other, other.iloc[0]):
        with pytest.raises(lightsac.UserError, match="lacks Level"):
            policy.act(table)
    with pytest.raises(lightsac.UserError, match="to_numpy"):
        saved_with_own_state(Accumulating).act(other[["CO2"]])


def test_a_fault_code_by_name_gets_no_action(policy):
    reading = {"Level": 30, "Set Point": -9999, "Mode": "Day"}
    assert policy.supports(reading) is False
    with pytest.raises(lightsac.UserError, match="Set Point is -9999, which is a fault code"):
        policy.act(reading)
