import numpy as np
import pytest
import torch

from lightsac.identification.excitation import TooLittleNoise
from lightsac.identification.history import history_for
from lightsac.identification.plant import Plant
from lightsac.identification.record import Unidentifiable
from lightsac.identification.reward import reward_of
from lightsac.identification.simulation import Simulation
from lightsac.identification.steady import steadied
from tests.identification.mixer import OBSERVED, frame, record_of


def step_response(models, steps):
    """Of the level, to a valve that is a tenth more open."""
    paths = []
    for extra in (0, 0.2):
        simulation = Simulation(models, np.arange(100, 2500, 200))
        for _ in range(steps):
            simulation.step(simulation.logged_action + extra)
        paths.append(simulation.observations())
    return (paths[1] - paths[0]).mean((1, 2))


@pytest.mark.parametrize("dead_time", [1, 15, 22])
def test_dead_time_gain_and_exogenous_columns_are_found(dead_time):
    plant = Plant(record_of(frame(6000, dead_time=dead_time)))
    assert plant.exogenous == ["Target", "Feed"] and plant.history.actions >= dead_time
    response = step_response(plant.models(4, linear=True), dead_time + 10)
    true = 0.2 * (1 - 0.9 ** np.maximum(np.arange(len(response)) + 1 - dead_time, 0))
    np.testing.assert_allclose(response[:, 0], true, atol=0.02)
    assert not response[:, 1:].any()


def test_the_logged_actions_reproduce_the_log():
    plant = Plant(record_of(frame()))
    simulation = Simulation(plant.models(2, linear=True), np.array([0, 700]))
    for _ in range(40):
        simulation.step(simulation.logged_action)
    np.testing.assert_allclose(simulation.rewards(plant.reward)[:, 1, 1], plant.record.reward[700:740], atol=1e-4)


def test_a_plants_past_outlasts_a_time_limit_and_ends_at_a_gap():
    table = frame(600).assign(Step=[*range(400), *range(450, 650)])
    record = record_of(table, columns={"step": "Step"}, time_limit=50)
    assert len(record.starts) == 2
    history = history_for(record, 2, 3)
    states = history.at(record, np.arange(len(record)))
    following = history.advance(states[:-1], record.following[:-1], np.empty_like(states[1:]))
    follows = np.isclose(following, history.before_acting(record, np.arange(1, len(record))), atol=1e-5).all(1)
    assert list(np.flatnonzero(~follows) + 1) == [record.starts[1]]


def test_a_log_without_noise_is_refused_with_the_noise_that_would_do():
    table = frame(noise=0).round(3).assign(Time=np.datetime64("2025-01-01T00:00") + np.arange(3000))
    with pytest.raises(TooLittleNoise, match=r"Valve has .* SD of 0.03 \(3%\) .* 10,000 steps \(7 days\)"):
        Plant(record_of(table, columns={"step": "Time"}))


def test_the_users_exogenous_columns_stand():
    assert Plant(record_of(frame(), exogenous=["Target"])).exogenous == ["Target"]


def test_a_category_that_the_actions_change_is_refused():
    table = frame().assign(Flow=lambda x: np.where(x["Valve"].shift(1) > 0.5, "High", "Low"))
    with pytest.raises(Unidentifiable, match="The actions change Flow"):
        Plant(record_of(table, observed=[*OBSERVED, "Flow"]))


def test_a_sensors_spike_is_left_out_and_does_not_bend_the_fit():
    table = frame()
    table.loc[1000, "Level"] = 3.0
    plant = Plant(record_of(table))
    kept = plant.ordinary_rows()
    assert not kept[990:1040].any() and kept.mean() > 0.95
    assert step_response(plant.models(4, linear=True), 16)[-1, 0] == pytest.approx(0.13, abs=0.02)


def test_an_observed_error_stays_the_difference_and_its_jumps_are_no_fault():
    table = frame().assign(Target=np.repeat([1, 1.5, 0.6], 1000))
    plant = Plant(record_of(table, observed=[*OBSERVED, "Error"], derive={"Error": "Level - Target"}))
    assert plant.exogenous == ["Target", "Feed"] and plant.ordinary_rows().all()
    response = step_response(steadied(plant.models(2, linear=True)), 100)
    np.testing.assert_allclose(response[:, 3], response[:, 0], atol=1e-4)


def test_a_column_derived_from_a_moved_one_is_moved():
    record = record_of(frame(), observed=[*OBSERVED, "Miss"], derive={"Miss": "abs(Level - Target)"})
    assert Plant(record).exogenous == ["Target", "Feed"]


def test_a_noisy_sensor_does_not_make_a_slow_plant_look_fast():
    models = steadied(Plant(record_of(frame(10_000, lag=30, sensor=0.03))).models(4, linear=True))
    assert models.linear[:, 0, 0].mean() == pytest.approx(1 - 1 / 30, abs=0.02)


def test_steadied_models_have_the_plants_steady_gain():
    models = steadied(Plant(record_of(frame(6000))).models(4, linear=True))
    assert step_response(models, 150)[[60, -1], 0] == pytest.approx([0.2, 0.2], rel=0.1)


@pytest.mark.parametrize(
    "expression",
    [
        "-pow(lead(Level, 3) - Target, 2) - 0.5 * abs(Valve - lag(Valve))",
        "CASE WHEN Mode = 'Day' THEN -abs(Error) WHEN Level > 1.1 THEN -1 ELSE ln(Level) END",
        "-(lead(Level) NOT BETWEEN 0.9 AND 1.1 OR Mode IN ('Night', 'Off'))::INT",
        "least(Level, Target, 1.2) / sqrt(1 + Feed ^ 2) - if(Hour >= 7, Valve, 0)",
    ],
)
def test_an_expression_gives_the_rewards_that_duckdb_gave_and_a_gradient(expression):
    table = frame(500).assign(Mode=np.resize(["Day", "Night", "Eco"], 500), Hour=np.arange(500) % 24)
    observed, derive = [*OBSERVED, "Mode", "Hour"], {"Error": "lead(Level) - Target"} if "Error" in expression else {}
    record = record_of(table, reward=expression, observed=observed, derive=derive)
    reward = reward_of(record)
    observation = torch.from_numpy(record.observation[10:101]).requires_grad_()
    found = reward(observation, torch.from_numpy(record.action[9:100]))
    assert reward.why_fitted is None
    np.testing.assert_allclose(found.detach()[:-3], record.reward[10:97], atol=1e-5)
    found.sum().backward()
    assert observation.grad.isfinite().all() and observation.grad.any()


def test_a_reward_that_reads_an_unobserved_column_is_fitted(monkeypatch):
    monkeypatch.setattr("lightsac.identification.fitted_reward.UPDATES", 300)
    table = frame().assign(Meter=lambda x: -((x["Level"] - x["Target"]) ** 2))
    reward = reward_of(record_of(table, reward="lead(Meter) - 0.1 * Valve"))
    assert "reads Meter" in str(reward) and reward.unexplained < 0.2
