"""hydra/launcher=stacked."""

import math
import random
from pathlib import Path

import gymnasium as gym
import pytest
import torch
import yaml

import lightsac
from lightsac.algos.sac import SAC as SoftActorCritic
from lightsac.algos.sac import SACSettings
from lightsac.core.per_run import CannotStack
from lightsac.core.randomness import Use, derive
from lightsac.run.stack.trial import checked_axes
from lightsac.settings.replay import ReplaySettings
from tests.helpers import (
    MEDDLE,
    RANDOM_LOG,
    SAC,
    SMALL,
    TINY,
    assert_same_training,
    checkpoint,
    ends,
    metrics,
    online,
    results,
    traced_only,
    train,
)

GOALS = "env.id=tests.tasks:GoalShapes-v0"
STACKED = ["-m", "hydra/launcher=stacked"]


def jobs(folder):
    return sorted(file.parent for file in Path(folder).glob("*/results.json"))


def said(capsys):
    return "".join(capsys.readouterr())


def entries(value, path=""):
    """A checkpoint's leaves, without what tells of time and place."""
    if path.endswith(("/seconds", "/run_dir", "/stack", "/globals", "/checksums")):
        return {}
    if isinstance(value, dict | list | tuple) and len(value):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: x for key, part in parts for name, x in entries(part, f"{path}/{key}").items()}
    return {path: value}


def assert_close_checkpoints(one, other):
    found, right = entries(checkpoint(one)), entries(checkpoint(other))
    assert found.keys() == right.keys()
    for name, value in right.items():
        if isinstance(value, torch.Tensor | float):
            torch.testing.assert_close(found[name], value, rtol=1e-3, atol=1e-4, msg=lambda text: f"{name}: {text}")  # noqa: B023
        else:
            assert found[name] == value, name


@pytest.mark.parametrize(
    "words",
    [
        [*SAC, "env.count=2", "algo.n_step=3", "replay.prioritized=true", "replay.capacity=24", "algo.gamma=0.5,0.9"],
        ["algo=sac", GOALS, *TINY, "learning_starts=20", "replay.hindsight=future", "seed=3,4"],
        ["algo=cql", RANDOM_LOG, *TINY, "algo.bc_steps=5", "algo.lr=1e-3,3e-3", "algo.lr_decay=cosine"],
    ],
    ids=["replay", "hindsight", "offline"],
)
def test_each_job_has_the_folder_that_it_would_have_had_alone(words, capsys):
    words = [*words, "steps=30", "log.every=5", "eval.max_steps=10"]
    train(*STACKED, *words, run_dir="together")
    assert "jobs train together" in (output := said(capsys)) and "cannot" not in output
    train("-m", *words, run_dir="alone")
    for stacked, alone in zip(jobs("together"), jobs("alone"), strict=True):
        assert_close_checkpoints(stacked, alone)
        assert [x.relative_to("together") for x in sorted(stacked.rglob("*"))] == [
            x.relative_to("alone") for x in sorted(alone.rglob("*"))
        ]
        assert (stacked / "config.yaml").read_text().replace("together", "alone") == (alone / "config.yaml").read_text()
        assert results(stacked)["return_mean"] == pytest.approx(results(alone)["return_mean"], rel=1e-3)
        for row, right in zip(metrics(stacked), metrics(alone), strict=True):
            numbers = {name: float(x) for name, x in row.items()}
            assert numbers == pytest.approx({name: float(x) for name, x in right.items()}, rel=1e-3, abs=1e-4)


def test_a_sweep_resumes_exactly_past_a_diverged_job_with_more_steps_and_more_jobs(monkeypatch, capsys):
    monkeypatch.setattr("lightsac.engine.inductor.compiled", traced_only)
    words = [*STACKED, *SAC, MEDDLE, "compile=true", "log.every=5", "replay.capacity=32"]
    ends(capsys, 1, *words, "algo.lr=1e30,1e-3,1e-2", "steps=60", "run_dir=whole")
    assert [results(job)["status"] for job in jobs("whole")] == ["finished", "finished", "failed"]
    with monkeypatch.context() as patch:
        patch.setenv("SIGNAL_AT", "37")
        ends(capsys, 143, *words, "algo.lr=1e30,1e-3,1e-2", "steps=50", "run_dir=parts")
    assert [results(job)["status"] for job in jobs("parts")] == ["stopped", "stopped", "failed"]
    ends(capsys, 1, *words, "algo.lr=1e-2,5e-3,1e30,1e-3", "steps=60", "run_dir=parts")
    for job in jobs("whole")[:2]:
        assert_same_training(job, Path("parts", job.name))
        assert metrics(job) == metrics(Path("parts", job.name))
    assert [results(job)["status"] for job in jobs("parts")].count("finished") == 3


def test_a_job_goes_on_alone_or_in_a_smaller_stack_and_says_so(capsys):
    train(*STACKED, *SAC, "algo.tau=0.1,0.2,0.3", "steps=30")
    train(*STACKED, *SAC, "algo.tau=0.2,0.3", "steps=36")
    assert "saved in a stack of 3" in said(capsys)
    last = jobs("run")[-1]
    assert lightsac.load_run(last).train(steps=42).results["updates"] == 22
    assert "leaves its stack" in said(capsys)
    alone = train(*SAC, "algo.tau=0.3", "steps=42", run_dir="alone")
    torch.testing.assert_close(checkpoint(last)["state_dict"], checkpoint(alone)["state_dict"], rtol=0, atol=1e-4)


def test_jobs_that_cannot_stack_run_in_turn_and_say_why(capsys):
    train(*STACKED, "algo=edac", RANDOM_LOG, *TINY, "algo.critics=2", "algo.diversity_weight=0,1,2", "steps=3")
    output = said(capsys)
    assert "by itself, because algo.diversity_weight decides a branch in edac.py" in output
    assert "2 jobs train together" in output
    with pytest.raises(SystemExit):
        train(*STACKED, *SAC, "algo.critics=0,1,2", "steps=22", run_dir="sizes")
    assert "The jobs differ in algo.critics" in (output := said(capsys)) and "was refused: algo.critics=0" in output
    assert {results(job)["status"] for job in jobs("run") + jobs("sizes")} == {"finished"}


def test_an_error_in_one_jobs_environment_ends_that_job_alone(capsys):
    broken = "env.wrappers=[{_target_:tests.run.test_stacked.BreaksForSeedOne}]"
    output = ends(capsys, 1, *STACKED, *SAC, broken, "seed=0,1,2", "steps=30", "run_dir=run")
    assert "cannot train together" in output
    assert [(x["status"], x["steps"]) for x in map(results, jobs("run"))] == [
        ("finished", 30),
        ("stopped", 24),
        ("finished", 30),
    ]


class BreaksForSeedOne(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        self.steps_left = 25 if seed == derive(1, Use.ENVIRONMENT, 0, 0, 0) else math.inf
        return super().reset(seed=seed, options=options)

    def step(self, action):
        self.steps_left -= 1
        observation, reward, *rest = super().step(action)
        return observation, reward if self.steps_left else math.nan, *rest


def test_a_batch_of_a_search_stacks(capsys):
    random.seed(0)
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=3"]
    train(*STACKED, *SAC, *search, "algo.lr=tag(log,interval(1e-4,1e-2))", "steps=30")
    assert "3 jobs train together" in said(capsys)
    best = yaml.safe_load(Path("run/optimization_results.yaml").read_text())["best_value"]
    assert best == max(results(job)["return_mean"] for job in jobs("run"))


def trial(kind, keys, values, **settings):
    spec = online("Pendulum-v1").spec

    def new_model(run):
        torch.manual_seed(run)
        return kind(spec, **SMALL | settings | dict.fromkeys(keys, values[run]))

    return checked_axes(new_model, len(values), ReplaySettings())


SHIPPED = {
    "SAC": ["lr", "alpha_lr", "alpha", "target_entropy_scale", "max_grad_norm", "reward_shift", "return_range", "tau"],
    "CQL": ["penalty_weight", "penalty_temperature", "target_gap"],
    "IQL": ["expectile", "beta", "max_weight"],
    "TD3BC": ["q_weight", "target_noise", "target_noise_clip"],
    "ReBRAC": ["policy_bc_weight", "critic_bc_weight"],
    "FQL": ["distillation_weight"],
    "DEMMESAC": ["alpha_q", "gamma"],
    "CrossQ": ["lr", "gamma"],
}


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_algorithms_numbers_stack_with_as_many_jobs_as_critics(name):
    axes = trial(getattr(lightsac, name), SHIPPED[name], [0.2, 0.6], net={"policy_hidden": [8], "critic_hidden": [8]})
    assert axes.known or name == "CrossQ"  # whose rates and discount meet no loss


class OwnSettings(SACSettings):
    weight: float = 1.0


def with_penalty(penalty, build=lambda self: None):
    """`penalty` gets the model and Q [critic, run, row, 1], and gives [run, ...]."""

    class Own(SoftActorCritic):
        Settings = OwnSettings

        def build(self):
            super().build()
            build(self)

        def critic_loss(self, batch):
            metrics = super().critic_loss(batch)
            if self.before(1000):
                return metrics
            q = self.critic(batch.observation, batch.action)
            return metrics | {"loss": metrics["loss"] + batch.mean(penalty(self, q))}

    return Own


@pytest.mark.parametrize(
    ("penalty", "axes"),
    [
        (lambda self, q: (self.settings.weight * q).sum(0), [1]),
        (lambda self, q: (q.mean(2, keepdim=True)[..., 0, 0] ** 2 / self.settings.weight).T, [1]),
        (lambda self, q: q.movedim(0, 1).clamp(-5, self.settings.weight), [0]),
        (lambda self, q: self.settings.weight * (1 - self.progress) * q[0], [0]),
    ],
    ids=["critics first", "square", "critics second", "annealed"],
)
def test_a_users_number_finds_the_axis_of_jobs_where_sizes_cannot_tell(penalty, axes):
    assert list(trial(with_penalty(penalty), ["weight"], [0.5, 2.0], batch_size=2).known.values()) == axes


@pytest.mark.parametrize(
    ("penalty", "reason", "sides"),
    [
        (lambda self, q: q[0] if self.settings.weight > 1 else -q[0], "decides a branch", [False, True]),
        (lambda self, q: q[0, :, : int(self.settings.weight) + 1], "whole number", [0, 2]),
        (lambda self, q: math.exp(self.settings.weight) * q[0], "one number", [0.5, 2.0]),
        (lambda self, q: q[0] * (self.settings.weight * torch.ones(2))[0], "no one axis", [0.5, 2.0]),
        (lambda self, q: q[0] * torch.full_like(q[0], self.settings.weight), "full_like", [0.5, 2.0]),
        (lambda self, q: q[0] * q.detach().mean(), "not what a job gets alone", None),
        (lambda self, q: q[0] * (q.sum().item() < 1e9), "reads a tensor's value", None),
    ],
    ids=["branch", "integer", "float", "constant", "function", "mixing", "host"],
)
def test_a_use_that_would_train_something_else_is_found_before_training(penalty, reason, sides):
    with pytest.raises(CannotStack, match=reason) as refusal:
        trial(with_penalty(penalty), ["weight"], [0.5, 2.0])
    assert sides is None or list(refusal.value.sides) == sides


@pytest.mark.parametrize(
    "derived", [lambda x: round(10 * x), torch.tensor, lambda x: lambda: x], ids=["integer", "tensor", "closure"]
)
def test_what_build_derives_from_a_number_is_not_taken_from_the_first_job(derived):
    kind = with_penalty(lambda self, q: q[0], lambda self: setattr(self, "derived", derived(self.settings.weight)))
    with pytest.raises(CannotStack, match="derived"):
        trial(kind, ["weight"], [0.5, 2.0])
