"""A simulator that holds all its copies in tensors, under each convention for resets."""

import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, registry
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import TransformReward
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.overrides import TorchFunctionMode

import lightsac
from lightsac.core.errors import UserError
from lightsac.envs import batched
from lightsac.envs.factory import EnvFactory
from tests.helpers import GPU, SMALL, TINY, ends, fit, online, plain_trainer

CONVENTIONS = ["next step", "final_obs", "final_observation", "lost"]


class Simulator(VectorEnv):
    """It shows the step of the episode, the copy's length and a random number, all in one reused tensor. Episodes of
    2 steps are terminated, and those of 3 or 4 truncated."""

    single_observation_space, single_action_space = spaces.Dict(policy=spaces.Box(0, 9, (3,))), spaces.Box(-1, 1, (1,))

    def __init__(self, convention, count=3, device="cpu"):
        self.convention, self.num_envs, self.state = convention, count, torch.zeros(count, 3, device=device)
        self.metadata = {"autoreset_mode": AutoresetMode["NEXT_STEP" if convention == "next step" else "SAME_STEP"]}
        self.state[:, 1] = 2 + torch.arange(count) % 3

    def reset(self, *, seed=None, options=None):
        self.generator = torch.Generator(self.state.device).manual_seed(seed)
        self.state[:, 0] = self.state[:, 2] = 0
        return {"policy": self.state}, {}

    def step(self, actions):
        assert torch.is_tensor(actions) and actions.device == self.state.device and actions.shape == (self.num_envs, 1)
        time, length, noise = self.state.unbind(1)
        time.copy_((time + 1).where(time < length, 0))
        noise.uniform_(generator=self.generator)
        reward, ended = time.clone(), time == length
        info = {"success": ended & (length == 2)}
        if self.convention == "final_obs":  # Isaac Lab, when asked to
            info["final_obs"] = {"policy": self.state.clone()}
        if self.convention == "final_observation" and ended.any():  # ManiSkill
            info = {"final_observation": {"policy": self.state.clone()}, "final_info": info, "success": ended & False}
        if self.convention != "next step":
            time.masked_fill_(ended, 0)
        return {"policy": self.state}, reward, ended & (length == 2), ended & (length > 2), info


@pytest.fixture(autouse=True)
def as_on_a_gpu(request, monkeypatch):
    """A CPU's tensors are handled through NumPy's views of them. Without those, they take the path of a GPU's."""
    if "views" not in request.node.name:
        monkeypatch.setattr(batched, "on_host_if_cpu", lambda x: x)


def started(convention, updates=6, accelerator="cpu", algorithm=lightsac.SAC, count=3, **options):
    torch.manual_seed(0)
    starts = {} if algorithm is lightsac.PPO else {"learning_starts": 30, "replay": {"capacity": 20 * count + 100}}
    make = partial(Simulator, convention, count, accelerator)
    data = lightsac.ReplayDataModule(make, seed=0, eval={"episodes": 6}, **starts)
    model = algorithm(data.spec, compile=False, **SMALL, **options)
    return model, data, fit(model, data, updates, accelerator=accelerator, val_check_interval=updates).callback_metrics


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cpu", id="views"), pytest.param("cuda", marks=GPU)])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_only_real_steps_are_stored_and_the_score_is_the_tasks(convention, accelerator, capsys):
    _, data, scores = started(convention, accelerator=accelerator)
    assert capsys.readouterr().err.count("truncated episode is dropped") == (convention == "lost")
    replay = data.buffer.replay
    now, then, reward, terminated = map(replay.column, ("vector", "next_vector", "reward", "terminated"))
    time, length, goes_on = now[:, 0], now[:, 1], terminated[:, 0] == 0
    assert torch.equal(reward[:, 0], time + 1) and torch.equal(~goes_on, (time == 1) & (length == 2))
    assert torch.equal(then[goes_on, 0], time[goes_on] + 1)
    assert ((time + 1 == length) & goes_on).any() == (convention != "lost")
    following = replay.following[: len(replay)]
    assert torch.equal(now[following[following >= 0]], then[following >= 0])
    assert (following[time + 1 == length] < 0).all()
    assert scores["eval/return_mean"].item() == pytest.approx((3 + 6 + 10) / 3)
    assert scores["eval/success_rate"].item() == pytest.approx(1 / 3)


@pytest.mark.parametrize("convention", ["next step", "lost"])
def test_an_on_policy_algorithm_fills_its_rollout_with_real_steps(convention):
    column = started(convention, algorithm=lightsac.PPO, rollout=24)[1].buffer.replay.column
    assert len(column("reward")) >= 24 and torch.equal(column("reward")[:, 0], column("vector")[:, 0] + 1)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_no_python_runs_for_each_copy(convention):
    def lines_run(count):
        data, lines = started(convention, 1, count=count)[1], []
        data.buffer.reserve(20 * count)
        data.collect()

        def trace(frame, event, _):
            lines.append(event)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            for _ in range(12):
                data.collect()
        finally:
            sys.settrace(before)
        return len(lines)

    assert lines_run(1024) < lines_run(48) + 100  # one line for each copy would add 11,712


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_stepping_copies_no_tensor_to_the_host(convention):
    called = set()

    class Spy(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            called.add(function.__name__)
            return function(*args, **kwargs or {})

    data = started(convention, 1)[1]
    data.collect()
    with Spy():
        for _ in range(5):
            data.collector.step(at_random=False)
    assert "uniform_" in called and not called & {"numpy", "tolist", "cpu", "__array__"}


@pytest.mark.parametrize("convention", ["next step", "final_obs"])
def test_a_batched_run_resumes_bit_for_bit(convention):
    def weights(updates, **resume):
        torch.manual_seed(0)
        data = online(partial(Simulator, convention))
        model = lightsac.SAC(data.spec, compile=False, **SMALL)
        saver = ModelCheckpoint(".", "{step}", every_n_train_steps=5, save_top_k=-1)
        plain_trainer(updates, callbacks=[saver], enable_checkpointing=True).fit(model, data, **resume)
        return model.state_dict()

    torch.testing.assert_close(weights(14), weights(14, ckpt_path="step=5.ckpt"), rtol=0, atol=0)


def test_a_simulator_that_does_not_say_when_it_resets_gets_a_notice(capsys):
    simulator = Simulator("lost")
    simulator.metadata = {}
    online(simulator)
    assert "autoreset_mode" in capsys.readouterr().err


def test_gymnasiums_own_batched_task_is_evaluated_in_a_few_copies():
    data = online({"id": "CartPole-v1", "batched": True, "count": 64}, eval={"episodes": 2})
    model = lightsac.SAC(data.spec, compile=False, steps_per_update=800, **SMALL)
    fit(model, data, 2)
    column = data.buffer.replay.column
    assert (column("reward") == 1).all() and column("terminated").any()  # a reset pays 0
    assert data.evaluator.scores(model)[0]["eval/return_mean"] > 5 and data.evaluator.envs[0].count == 16


def test_several_seeds_are_refused_before_a_checkpoint_is_written(capsys):
    said = ends(capsys, 2, "algo=sac", "env=cartpole", "env.batched=true", "seeds=[0,1]", "run_dir=run", *TINY)
    assert "env.batched" in said and "-m seed=0,1" in said and not [*Path().rglob("*.ckpt")]


def played(simulator, mode=None):
    simulator.metadata = {"autoreset_mode": mode} if mode else simulator.metadata
    task = EnvFactory(simulator)
    envs = task.training(task.spec, [0], 0)
    return [envs.step([torch.zeros(3, 1)]) for _ in range(6)]


def test_a_simulator_that_resets_sooner_than_it_says_is_refused():
    simulator = Simulator("lost")
    with pytest.raises(UserError, match="to SAME_STEP"):
        played(simulator, AutoresetMode.NEXT_STEP)
    with pytest.raises(UserError, match="to SAME_STEP"):
        EnvFactory(simulator).check()


def test_a_wrapper_may_pay_on_the_step_that_only_resets():
    third = played(TransformReward(Simulator("next step"), lambda reward: reward - 7))[2]
    assert third.reward[0] == -7 and third.real.tolist() == [False, True, True]


def test_the_mode_may_be_given_by_its_name():
    assert all(outcome.real is None for outcome in played(Simulator("lost"), "SAME_STEP"))
    with pytest.raises(UserError, match="NEXT_STEP, SAME_STEP, DISABLED"):
        played(Simulator("lost"), "at once")


@pytest.mark.parametrize("final", [{"policy": torch.zeros(1, 3)}, [{"policy": torch.zeros(3)}]])
def test_final_observations_of_only_the_ended_copies_are_blamed_by_name(final):
    class Compact(Simulator):
        def step(self, actions):
            return *super().step(actions)[:4], {"final_obs": final}

    with pytest.raises(UserError, match=r"final_obs.*a row for every copy"):
        played(Compact("lost"))


def test_an_id_that_is_only_batched_names_the_setting(monkeypatch):
    monkeypatch.setitem(registry, "OnlyBatched-v0", EnvSpec("OnlyBatched-v0", vector_entry_point=Simulator))
    with pytest.raises(UserError, match=r"env\.batched=true"):
        online("OnlyBatched-v0")


def test_the_manuals_own_simulator_trains():
    page = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text("utf-8")
    exec(page.partition("### Your own VectorEnv")[2].split("```")[1].removeprefix("python"), {})
    data = online({"id": "Drift-v0", "batched": True, "count": 4}, learning_starts=220)
    fit(lightsac.SAC(data.spec, compile=False, **SMALL), data, 1)
    column = data.buffer.replay.column
    torch.testing.assert_close(column("reward"), -column("next_vector").abs())
    assert column("terminated").any()
