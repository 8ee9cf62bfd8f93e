"""`lightsac.train`, `load_run` and the `Run` that they give."""

import json
import logging
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import lightning
import numpy as np
import pandas as pd
import pytest

import lightsac
from lightsac.__main__ import main
from tests.helpers import SAC, TINY, assert_same_training, ends, metrics, results, train
from tests.run.test_resume import stop_after

SHORT = [*TINY, "learning_starts=20"]


def plant_log(rows=200):
    rng = np.random.default_rng(0)
    columns = {"Level": rng.normal(30, 2, rows), "Valve": rng.uniform(0, 100, rows), "batch": np.arange(rows) // 20}
    return pd.DataFrame(columns)


READING = {
    "derive": {"score": "-abs(Level - 30)"},
    "columns": {"observation": ["Level"], "action": ["Valve"], "reward": "score", "episode": "batch"},
}


def test_python_and_the_command_line_give_the_same_bits():
    run = lightsac.train("sac", *SHORT, env="pendulum", steps=30, run_dir="python")
    assert run.train(steps=50) is run
    whole = train(*SAC, "steps=50")
    assert_same_training(run, whole)
    without_the_best = {"best_return_mean": None}  # the first part ended with an evaluation of its own
    assert run.results == results(run) and run.results | without_the_best == results(whole) | without_the_best
    assert run.metrics["eval/return_mean"].iloc[-1] == float(metrics(whole)[-1]["eval/return_mean"])
    assert run.evaluate()["return_mean"] == run.results["return_mean"]
    assert list(run.plot("critic/q").axes[0].lines[0].get_xdata()) == [30, 50]
    observation = np.array([1.0, 0.0, 0.5])
    assert lightsac.load_run(whole).policy.act(observation) == run.policy.act(observation)
    assert run.export("policy.pt2").exists()


def test_q_is_in_the_tasks_units_whatever_the_reward_scale():
    words = ["algo.gamma=0.5", "algo.reward_scale=3", "algo.lr=1e-2", "algo.tau=0.5", "algo.backup_entropy=false"]
    run = lightsac.train("sac", *SHORT, *words, env="tests.tasks:Constant-v0", steps=250)
    observation, _ = gym.make("tests.tasks:Constant-v0").reset(seed=0)
    assert run.q(observation, run.policy.act(observation)) == pytest.approx(2, rel=0.1)  # 1 / (1 - 0.5)


def test_a_run_is_evaluated_in_a_changed_task(capsys):
    run = lightsac.train("sac", *SHORT, "env.kwargs.max_episode_steps=5", env="Pendulum-v1", steps=1, run_dir="run")
    light = run.evaluate("env.kwargs.g=1")
    assert light["returns"] == run.evaluate(env=gym.make("Pendulum-v1", g=1, max_episode_steps=5))["returns"]
    assert light["returns"] == run.evaluate(env={"kwargs": {"g": 1}})["returns"] != run.evaluate()["returns"]
    capsys.readouterr()
    main(["evaluate", "run", "env.kwargs.g=1", "--json"])
    assert json.loads(capsys.readouterr().out) == light
    assert "not algo" in ends(capsys, 2, "evaluate", "run", "algo.lr=1")


def test_a_video_never_replaces_someone_elses(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    run = lightsac.train("sac", *SHORT, "env.kwargs.max_episode_steps=3", env="Pendulum-v1", steps=1, run_dir="run")
    Path("run/video.mp4").write_text("mine")
    assert {Path(run.evaluate(video=True)["video"]).name for _ in range(2)} == {"video-2.mp4"}
    assert Path("run/video.mp4").read_text() == "mine"


def test_the_commands_take_a_run_on_a_data_frame_even_after_it_has_moved(capsys):
    words = ["net.hidden=[8]", "algo.batch_size=16"]
    lightsac.train("iql", *words, data=plant_log(), reading=READING, steps=4, run_dir="first")
    shutil.move("first", "moved")
    main(["run_dir=moved", "steps=8"])
    whole = lightsac.train("iql", *words, data=plant_log(), reading=READING, steps=8)
    assert_same_training("moved", whole)
    main(["select", "moved", "--updates=2"])
    assert 0 <= lightsac.load_run("moved").policy.act({"Level": 31})["Valve"] <= 100
    with pytest.raises(lightsac.UserError, match="the data is now"):
        whole.train(data=plant_log(180))


def test_an_environment_object_is_needed_again_and_must_be_the_same(capsys):
    run = lightsac.train("sac", *SHORT, env=gym.make("Pendulum-v1", g=3), steps=25, run_dir="run")
    assert run.train(steps=30).evaluate()["return_mean"] == run.results["return_mean"]
    assert "give it again" in ends(capsys, 2, "run_dir=run", "steps=40")
    with pytest.raises(lightsac.UserError, match=r"objects\.env"):
        lightsac.load_run("run").train(env=gym.make("Pendulum-v1", g=4), steps=40)
    assert lightsac.load_run("run").train(env=gym.make("Pendulum-v1", g=3), steps=40).results["updates"] == 20


def test_a_users_class_and_callback_train_several_seeds():
    class Slow(lightsac.SAC):
        def update(self, batch):
            return super().update(batch) | {"mine": 1.0}

    class Counting(lightning.Callback):
        calls = 0

        def on_validation_end(self, trainer, model):
            self.calls += 1

    counting = Counting()
    run = lightsac.train(
        Slow, *SHORT, env=lambda: gym.make("Pendulum-v1"), seeds=range(2), steps=25, callbacks=[counting]
    )
    each = [x.results["return_mean"] for x in run.seeds.values()]
    assert run.results["return_mean"] == pytest.approx(np.mean(each)) and each[0] != each[1]
    assert run.metrics[["seed", "mine"]].to_numpy().tolist() == [[0, 1], [1, 1]] and counting.calls == 1
    assert isinstance(run.seeds[1].load_model(), Slow)
    assert run.seeds[1].evaluate()["return_mean"] == each[1]
    with pytest.raises(lightsac.UserError, match="unexpected keyword argument 'g'"):
        run.seeds[1].evaluate("env.kwargs.g=1")
    with pytest.raises(lightsac.UserError, match=r"run\.seeds\[0\]"):
        _ = run.policy
    with pytest.raises(lightsac.UserError, match="one of several seeds"):
        run.seeds[0].train(steps=30)


def test_an_interrupt_saves_and_is_raised(monkeypatch):
    stop_after(monkeypatch, 25, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt, match=r"load_run\('run'\)\.train\(\)"):
        lightsac.train("sac", *SHORT, env="pendulum", steps=40, run_dir="run")
    assert lightsac.load_run("run").results["saved_step"] == 25
    assert_same_training(lightsac.load_run("run").train(), train(*SAC, "steps=40", run_dir="whole"))


def test_a_call_leaves_the_callers_random_numbers_and_obeys_its_logging(capsys, caplog):
    np.random.seed(1)
    expected = np.random.RandomState(1).random()
    with caplog.at_level(logging.WARNING, "lightsac"):
        lightsac.train("sac", *SHORT, env="pendulum", steps=2)
    assert np.random.random() == expected
    assert not capsys.readouterr().out and "this run makes none" in caplog.text


@pytest.mark.parametrize(
    ("words", "values", "named"),
    [
        (["algo.gama=0.9"], {}, "Did you mean gamma"),
        ([], {"stepz": 3}, "Did you mean steps"),
        (["Pendulum-v1"], {}, "is no setting"),
        (["seed=0,1"], {}, "seed=0,1"),
        ([], {"env": {"id": "Pendulum-v1", "kwargs": {"g": object()}}}, "pass a function"),
    ],
)
def test_a_mistake_is_an_exception_and_writes_nothing(words, values, named):
    with pytest.raises(lightsac.UserError, match=named):
        lightsac.train("sac", *words, **{"env": "pendulum", "run_dir": "run"} | values)
    assert not list(Path().iterdir())


class Bonus(gym.Wrapper):
    def __init__(self, amounts):
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=3))
        self.extra, self.calls, self.seen = amounts, 0, []

    def step(self, action):
        self.calls += 1
        self.seen.append(action)
        observation, reward, *rest = self.env.step(action)
        return observation, reward + np.sum(self.extra), *rest


def scaled(factor):
    return gym.wrappers.TransformReward(Bonus(0), lambda reward: factor * reward)


def from_a_dict(amount):
    settings = {"bonus": amount, "seed": np.random.default_rng().random()}
    return lambda: Bonus(settings["bonus"])


@pytest.mark.parametrize("make", [Bonus, lambda x: Bonus(np.array([x])), scaled, from_a_dict])
def test_objects_that_differ_in_a_setting_are_different_tasks(make):
    first = make(1)
    run = lightsac.train("sac", *SHORT, env=first, steps=2)
    run.train(env=first, steps=3).train(env=make(1))
    with pytest.raises(lightsac.UserError, match=r"objects\.env"):
        run.train(env=make(2))


def test_wrappers_and_callbacks_that_no_file_holds_are_asked_for():
    class Rate(lightning.Callback):
        def __init__(self, rate):
            self.rate = rate

    task = {"id": "Pendulum-v1", "wrappers": [lambda env: gym.wrappers.TimeLimit(env, 3)]}
    one, other = (lightsac.train("sac", *SHORT, env=task, steps=1, callbacks=[Rate(x)]) for x in (0.0, 0.1))
    assert one.results["code"]["hash"] != other.results["code"]["hash"]
    with pytest.raises(lightsac.UserError, match="wrappers that no file holds"):
        lightsac.load_run(one).evaluate(env="Pendulum-v1")
    assert lightsac.load_run(one).evaluate(env=task)["return_mean"] == one.results["return_mean"]
    with pytest.raises(lightsac.UserError, match=r"callbacks \(Rate\)"):
        lightsac.load_run(one).train(env=task, steps=2)
    assert lightsac.load_run(one).train(env=task, steps=2, callbacks=[]).results["steps"] == 2


def test_what_a_callback_has_frozen_stays_so_on_resuming():
    class Freeze(lightning.Callback):
        def on_train_batch_end(self, trainer, model, *_):
            if trainer.global_step == 2:
                model.policy.requires_grad_(False)
                model.critic.eval()
            self.modes = model.critic.training, model.policy.training

    freeze, words = Freeze(), [*SHORT, "env=pendulum"]
    resumed = lightsac.train("sac", *words, steps=25, callbacks=[freeze]).train(steps=28).train(steps=30)
    assert freeze.modes == (False, True)
    assert_same_training(resumed, lightsac.train("sac", *words, steps=30, callbacks=[Freeze()]))
