import numpy as np
import pytest
import torch

import lightsac
from lightsac import SysID, UserError
from lightsac.algos.sysid.controller import Law
from lightsac.algos.sysid.rollout import Actuators, Rollout
from lightsac.core.batch import Observation
from lightsac.identification.features import Features
from lightsac.identification.models import Models
from lightsac.policy.trained import TrainedPolicy
from tests.helpers import assert_same_training, checkpoint, fit, train
from tests.identification.mixer import TRACKING, data_of, frame, simulate

QUICK = ["algo=sysid", "algo.window=16", "algo.batch_size=8", "algo.lr_decay=none"]
READING = [
    "data=file",
    "data.path=log.csv",
    "data.columns.observation=[Level,Target,Feed]",
    "data.columns.action=Valve",
]


@pytest.fixture(autouse=True)
def few_updates_of_the_models_units(monkeypatch):
    monkeypatch.setattr("lightsac.identification.hidden_units.UPDATES", 10)


def trained(updates, settings=None, **reading):
    data = data_of(frame(4000), **reading)
    model = SysID(data.spec, **{"window": 50} | (settings or {}))
    fit(model, data, updates)
    return model


def in_the_plant(model):
    return simulate(500, 50, noise=0, policy=model and TrainedPolicy(model.actor_of(0)), seed=1)


def error(path):
    return np.abs(path["Level"][1:] - path["Target"][:-1]).mean()


def test_its_linear_form_beats_the_logged_controller_without_its_noise():
    path = in_the_plant(trained(40, {"hidden": 0, "lr": 0.01}, action_rate=0.1))
    assert error(path) < 0.7 * error(in_the_plant(None))
    assert np.abs(np.diff(path["Valve"], axis=0)).max() <= 0.1 + 1e-6


def test_a_limit_holds_where_the_reward_pulls_past_it():
    level = in_the_plant(trained(80, limits={"Level": [None, 1.2]}))["Level"]
    assert (level > 1.2).mean() < 0.001 and (in_the_plant(None)["Level"] > 1.2).mean() > 0.05


def test_training_that_went_wrong_falls_back_on_the_clone(capsys):
    model = trained(3, {"lr": 3.0})
    assert "Only 0% of the change" in capsys.readouterr().err
    assert error(in_the_plant(model)) == pytest.approx(error(in_the_plant(None)), rel=0.05)


def test_the_written_gradient_is_the_true_one_and_the_policy_acts_as_in_the_rollouts():
    model = trained(4, {"window": 16}, action_rate=0.1)
    plant, training, rng = model.plant, model.trainings[0], np.random.default_rng(0)
    history, rows = plant.history, np.array([[200, 900, 1500]])
    states = history.at(plant.record, np.arange(2000))
    features = Features(states, plant.features.pairs, np.float32(rng.normal(0, 0.1, (history.size, 3))))
    models = Models(plant.record, history, plant.moved, 1, 0, features=features)
    models.nonlinear += 0.01 * plant.moved
    logged = history.before_acting(plant.record, rows)
    start = np.stack([logged, history.at_rest(logged[..., : history.observed], logged[..., history.last_action])])
    law = Law(model.policy.linear, model.policy.inner, model.policy.outer).of_run(0)
    actuators = Actuators(*training.actuators[:2], np.float32([0.1]))

    def roll(bias):
        linear = law.linear.copy()
        linear[-1] += bias
        return Rollout(models, law._replace(linear=linear), actuators, rows, start, 30)

    rollout = roll(0)
    assert 0 < (rollout.action[1:] == rollout.wish).mean() < 1
    to_path = (np.full_like(x, 1e-4) for x in (rollout.observation, rollout.action))
    found = 1e4 * rollout.pull_back(*to_path, 0 * rollout.wish, {})
    above, below = (x.observation.sum(dtype=float) + x.action.sum(dtype=float) for x in (roll(1e-3), roll(-1e-3)))
    assert found.sum() == pytest.approx((above - below) / 2e-3, rel=0.02)

    state, record = torch.zeros(1, 3, model.policy.state_size), plant.record
    for observation, applied, wish in zip(rollout.observation, rollout.action, rollout.wish, strict=False):
        state = model.policy.remember(state, torch.from_numpy(record.acted.raw(applied)))
        action, state = model.policy.step(Observation(torch.from_numpy(record.observed.raw(observation))), state)
        np.testing.assert_allclose(action, record.acted.raw(wish).clip(-1, 1), atol=1e-4)


def test_a_run_resumes_exactly_and_seeds_train_as_they_do_alone():
    frame(2000).to_csv("log.csv", index=False)
    command = [*QUICK, *READING, f"data.derive.reward='{TRACKING}'", "data.limits={Level:[null,1.1]}"]
    train(*command, "steps=3", "seed=1")
    train(*command, "steps=6", "seed=1")
    train(*command, "steps=6", "seed=1", run_dir="whole")
    assert_same_training("run", "whole")
    train(*command, "steps=6", "seeds=[0,1]", run_dir="both")
    torch.testing.assert_close(checkpoint("both/seed-1")["state_dict"], checkpoint("whole")["state_dict"])
    with pytest.raises(UserError, match="init_from has no effect"):
        lightsac.train("sysid", *command[1:], init_from="whole", run_dir="next")


def test_discrete_actions_and_true_endings_are_refused_with_what_to_use():
    table = frame(600).assign(terminated=np.isin(np.arange(600), [100, 350]))
    with pytest.raises(UserError, match=r"2 true endings.*algo=iql"):
        fit(SysID((data := data_of(table)).spec), data, 1)
    with pytest.raises(UserError, match=r"discrete actions.*algo=iql"):
        SysID(data_of(table.assign(Valve=np.arange(600) % 2), action_kind="discrete").spec)
