"""A run from the command line: what it prints and writes, and what it refuses."""

from pathlib import Path

import h5py
import lightning
import numpy as np
import pytest
import torch
import yaml

import lightsac
from lightsac.__main__ import main
from lightsac.envs.episodes import Episode, describe_scores
from tests.helpers import RANDOM_LOG, SAC, SHAPES, TINY, checkpoint, ends, finish, fit, metrics, results, start, train
from tests.tasks import random_log


def test_a_run_too_short_to_leave_cloning_says_so(capsys):
    train("algo=cql", RANDOM_LOG, *TINY, "steps=2", "algo.bc_steps=1", run_dir="beyond")
    assert "only clones" not in capsys.readouterr().err
    train("algo=cql", RANDOM_LOG, *TINY, "steps=2", "algo.bc_steps=2")
    assert "only clones" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("learning_starts", "batch_size", "first", "remedy"),
    [(30, 8, 31, "learning_starts"), (2, 16, 16, "algo.batch_size")],
)
def test_a_run_too_short_to_update_names_what_it_waits_for(capsys, learning_starts, batch_size, first, remedy):
    train(*SAC, "steps=10", f"learning_starts={learning_starts}", f"algo.batch_size={batch_size}")
    assert f"step {first}, so this run makes none. Raise steps, or lower {remedy}." in capsys.readouterr().err


def test_a_run_prints_its_summary_and_nothing_from_the_libraries():
    output = finish(start(*SAC, "steps=60", "eval.every=30", "run_dir=my run (é)")).splitlines()
    output = [line for line in output if not line.endswith("s so far")]
    starts = ["algorithm", "task", "device", "folder", "chosen", "30/60", "60/60", "Finished", "Saved"]
    assert [line.split()[0] for line in output] == starts
    folder = Path("my run (é)")
    written = {file.relative_to(folder).as_posix() for file in folder.rglob("[!.]*.*")}
    assert written == {
        "config.yaml",
        "metrics.csv",
        "curve.png",
        "results.json",
        "checkpoints/last.ckpt",
        "checkpoints/best.ckpt",
    }
    assert list(Path().iterdir()) == [folder]
    found = results(folder)
    assert (found["status"], found["steps"], found["updates"], found["normalized_score"]) == ("finished", 60, 40, None)


@pytest.mark.parametrize("algo", ["sac", "cql", "demme"])
def test_steps_counts_updates_offline(algo):
    folder = train(f"algo={algo}", RANDOM_LOG, "steps=7", *TINY)
    assert (results(folder)["updates"], checkpoint(folder)["global_step"], metrics(folder)[-1]["step"]) == (7, 7, "7")


def test_the_headline_is_the_last_score_on_the_reference_scale(monkeypatch):
    scores = iter([10.0, 9000.0, 3234.3])
    monkeypatch.setattr("lightsac.envs.episodes.evaluate", lambda *_: [Episode(next(scores), np.nan, False)])
    found = results(train(*SAC, "steps=30", "eval.every=10", "eval.reference=[-20.272305,3234.3]"))
    assert (found["return_mean"], found["best_return_mean"]) == (3234.3, 9000)
    assert found["normalized_score"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("algo.gama=0.9", "algo.gama. Did you mean gamma"),
        ("+algo.gama=0.9", "algo.gama"),
        ("stepz=3", "stepz. Did you mean steps"),
        ("+stepz=3", "stepz"),
        ("net.hiden=[3]", "net.hiden"),
        ("trainer.precison=64", "trainer.precison"),
        ("algo=sacc", "Did you mean sac"),
        ("lr=1e-3", "Did you mean algo.lr"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=eval/return", "eval/return_mean"),
        ("algo.gamma=1.5", "algo.gamma=1.5"),
        ("algo.lr=abc", "algo.lr='abc'"),
        ("algo.lr=true", "algo.lr"),
        ("steps=0", "steps=0"),
        ("steps=1.5", "steps=1.5"),
        ("algo=demme algo.alpha_pi=0", "algo.alpha_pi"),
        ("algo=demme algo.alpha_q=-1", "algo.alpha_q"),
        ("algo=demme env=cartpole", "DEMMESAC does not support discrete"),
        ("algo=cql", "Add data="),
        ("algo=rlpd", "Add data=NAME"),
        ("algo=ppo", "learning_starts"),
        ("rewards=gail", "need a log"),
        ("env.id=Nope-v0", "Nope-v0"),
        ("env.id=no_module:Task-v0", "no_module"),
        ("env.kwargs.gravity=3", "gravity"),
        ("env.wrappers=[{_target_:no.Such}]", "no.Such"),
        (f"{SHAPES} env.kwargs.action=unbounded", "Dimension 1 of the action is unbounded"),
        ("algo.optimizer.momentum=0.9", "momentum"),
        ("algo.learn_alpha=false algo.alpha_lr=1", "alpha_lr has no effect"),
        ("net.burn_in=3", "burn_in has no effect"),
        ("net.frames=2", "net.frames"),
        ("replay.beta=1", "beta has no effect"),
        ("replay.capacity=1e12 steps=1e12", "GB of memory"),
        ("trainer.max_steps=5", "Use steps"),
        ("trainer.precision=bf16-true", "bf16-true"),
        ("wandb.project=x", "logger=wandb"),
        ("seeds=[1,1]", "twice"),
        ("init_from=nowhere", "nowhere"),
        ("data=file learning_starts=null", "data.path is required"),
        ("data=file data.path=missing.hdf5 learning_starts=null", "missing.hdf5"),
        (f"{RANDOM_LOG} learning_starts=null", "does not fit Pendulum-v1"),
        (f"{RANDOM_LOG} {SHAPES}", "no effect offline"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(arguments, named, capsys):
    assert named in ends(capsys, 2, *SAC, "run_dir=run", *arguments.split())
    assert not list(Path().iterdir())


def write_d4rl(path, reward):
    with h5py.File(path, "w") as file:
        rng = np.random.default_rng(0)
        file["observations"] = np.c_[rng.normal(size=(60, 2)), np.ones(60)]  # with a constant column
        file["actions"] = np.c_[rng.uniform(-1, 1, 60), np.full(60, 0.5)]
        file["rewards"], file["terminals"], file["timeouts"] = reward, np.zeros(60, bool), np.arange(60) % 6 == 5


def test_nan_in_the_data_is_named(capsys):
    write_d4rl("log.hdf5", np.where(np.arange(60) == 7, np.nan, 0))
    said = ends(capsys, 2, "algo=cql", "data=file", "data.path=log.hdf5")
    assert "log.hdf5" in said and "rewards" in said


def test_without_an_environment_held_out_episodes_give_the_score():
    write_d4rl("log.hdf5", np.ones(60))
    found = results(train("algo=iql", "data=file", "data.path=log.hdf5", "steps=5", *TINY[:2]))
    assert found["return_mean"] is None
    assert 0 < found["holdout"]["td_error"] < 5 and 0 < found["holdout"]["action_error"] < 2
    assert checkpoint("run")["state_dict"]["normaliser.count"].item() == 45  # 9 episodes of 5 usable steps


def test_a_folder_with_someone_elses_files_is_left_alone(capsys):
    Path("config.yaml").write_text("mine: 1")
    assert "not a lightsac run" in ends(capsys, 2, *SAC, "run_dir=.")
    assert Path("config.yaml").read_text() == "mine: 1"


def test_a_task_brings_its_coefficients_and_the_command_line_wins():
    arguments = ["algo=demme", "env=sparse-hopper", "steps=2", *TINY]
    config = yaml.safe_load((train(*arguments) / "config.yaml").read_text())
    assert (config["algo"]["alpha_pi"], config["algo"]["alpha_q"]) == (0.04, 2)
    assert checkpoint(train(*arguments, "algo.alpha_q=0", run_dir="zero"))["hyper_parameters"]["alpha_q"] == 0


def test_optimiser_wrappers_and_environment_arguments_come_from_the_config():
    wrapper = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,min_reward:-0.001}]"
    optimizer = ["algo.optimizer._target_=torch.optim.SGD", "algo.optimizer.momentum=0.5"]
    folder = train(*SAC, "steps=25", wrapper, "env.kwargs.max_episode_steps=5", *optimizer, "algo.max_grad_norm=1")
    assert -5 * 16.3 < results(folder)["return_mean"] < -0.1  # five steps, and their rewards are not clipped
    assert checkpoint(folder)["optimizer_states"][0]["param_groups"][0]["momentum"] == 0.5


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed", "64-true"])
@pytest.mark.parametrize(
    "algo",
    [
        ["algo=cql", RANDOM_LOG, "algo.sampled_gradient=2"],
        ["algo=ppo", SHAPES, "algo.rollout=16", "net=lstm", "rewards=curiosity"],
        ["algo=sac", SHAPES, "learning_starts=16", "algo.normalize_observations=true"],
    ],
)
def test_every_precision_trains(algo, precision):
    folder = train(*algo, *TINY, "steps=20", f"trainer.precision={precision}")
    assert results(folder)["updates"] >= 3
    wanted = torch.float64 if precision == "64-true" else torch.float32
    assert checkpoint(folder)["state_dict"]["policy.mlp.layers.0.weight"].dtype == wanted
    assert np.isfinite(lightsac.load_policy(folder).act(np.zeros(3))).all()


def test_log_probabilities_and_targets_stay_float32_under_autocast():
    data = lightsac.OfflineDataModule(random_log())
    model = lightsac.SAC(data.spec, net={"hidden": [8]})
    fit(model, data, 1)
    batch = data.next_batch()
    with torch.autocast("cpu", torch.bfloat16):
        assert model.backup(batch).dtype == model.policy_loss(batch)["log_prob"].dtype == torch.float32


def test_a_gradient_scaler_changes_nothing():
    from lightning.pytorch.plugins import MixedPrecision

    def weights(scaler):
        torch.manual_seed(0)
        data = lightsac.OfflineDataModule(random_log())
        model = lightsac.SAC(
            data.spec, net={"hidden": [8]}, max_grad_norm=0.1, optimizer={"_target_": "torch.optim.Adam", "eps": 0.1}
        )
        plugin = MixedPrecision("16-mixed", "cpu", scaler or torch.amp.GradScaler("cpu", enabled=False))
        assert fit(model, data, 3, plugins=[plugin]).global_step == 3
        return model.state_dict()

    torch.testing.assert_close(weights(torch.amp.GradScaler("cpu", init_scale=64)), weights(None), atol=1e-6, rtol=0)


def test_the_plain_trainer_makes_exactly_max_steps_updates():
    from lightsac.datasets.sources.minari_write import write

    write(random_log("Pendulum-v1"), "plain/pendulum-v0", "")
    data = lightsac.OfflineDataModule("plain/pendulum-v0")
    model = lightsac.CQL(data.spec, net={"hidden": [8]}, batch_size=8)
    trainer = lightning.Trainer(max_steps=12, accelerator="cpu")
    trainer.fit(model, data)
    assert model.updates == trainer.global_step == 12
    saved = trainer.checkpoint_callback.best_model_path
    torch.testing.assert_close(lightsac.CQL.load_from_checkpoint(saved).state_dict(), model.state_dict())
    assert lightsac.load_policy(saved).act(np.zeros((5, 3))).shape == (5, 1)


def test_fine_tuning_inherits_the_algorithm_weights_and_normaliser(capsys):
    first = train("algo=calql", RANDOM_LOG, "steps=5", "algo.normalize_observations=true", *TINY, run_dir="first")
    second = train("init_from=first", SHAPES, RANDOM_LOG, "data.mix=0.5", "steps=30", "algo.lr=1e-9", run_dir="second")
    before, after = checkpoint(first)["state_dict"], checkpoint(second)["state_dict"]
    assert (results(second)["algo"], results(second)["updates"]) == ("calql", 30)
    assert after["normaliser.count"] == before["normaliser.count"] + 30
    for name in ("policy.mlp.layers.0.weight", "critic.mlp.layers.0.weight", "temperature.log_alpha"):
        torch.testing.assert_close(after[name], before[name])
    train("init_from=first", "algo=droq", SHAPES, "steps=1", run_dir="third")
    assert "nothing that fits critic" in capsys.readouterr().err
    assert "net.hidden" in ends(capsys, 2, "init_from=first", SHAPES, "net.hidden=[9]")


def test_runaway_q_values_raise_a_warning(capsys):
    constant = ["algo=sac", "env.id=tests.tasks:Constant-v0", "algo.gamma=0.9", "learning_starts=20", "steps=25", *TINY]
    saved = checkpoint(train(*constant))
    assert "diverging" not in capsys.readouterr().err
    saved["state_dict"]["critic.mlp.layers.1.bias"] += 1000
    torch.save(saved, "forced.ckpt")
    train(*constant, "init_from=forced.ckpt", run_dir="forced")
    assert "the rewards allow at most ±10" in capsys.readouterr().err


def test_a_small_return_is_readable():
    assert describe_scores({"eval/return_mean": -0.02771, "eval/return_std": 0}) == "return -0.0277 ± 0.0"


def test_the_real_door_dataset_trains_and_is_scored(samples, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(samples / "minari"))
    found = results(train("algo=cql", "data=minari", "data.id=D4RL/door/human-v2", "steps=3", *TINY))
    assert (found["env"], found["dataset"]["return_mean"]) == ("AdroitHandDoor-v1", pytest.approx(802.81, abs=0.01))
    assert -5 < found["normalized_score"] < 5


def test_the_point_maze_layout_trains():
    from lightsac.datasets.sources.minari_write import write

    write(random_log("PointMaze_UMaze-v3", size=40), "test/maze-v0", "")
    assert (
        results(train("algo=cql", "data=minari", "data.id=test/maze-v0", "steps=3", *TINY))["env"]
        == "PointMaze_UMaze-v3"
    )


def test_an_unreachable_hopper_medium_becomes_the_local_one_by_name(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setattr("lightsac.datasets.sources.local.STEPS", 3000)
    arguments = ["algo=cql", "data=hopper-medium", "steps=2", *TINY]
    assert "mujoco/hopper/medium-v0" in ends(capsys, 2, *arguments, "data.source=published")
    dataset = results(train(*arguments))["dataset"]
    assert (dataset["id"], dataset["source"]) == ("lightsac/hopper-medium-v0", "local")
    assert "lightsac/hopper-medium-v0" in capsys.readouterr().err
    log = lightsac.OfflineDataModule("local/hopper-medium").dataset.log
    assert log.observation[:, 5].mean() > 1  # forward speed: it hops, and does not stand


def test_evaluate_repeats_the_last_score_and_films_it(capsys, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    folder = train(*SAC, "steps=25", "env.kwargs.max_episode_steps=8")
    main(["evaluate", "run", "--video"])
    assert f"return {results(folder)['return_mean']:,.1f}" in capsys.readouterr().out.splitlines()[-2]
    assert b"ftyp" in (folder / "video.mp4").read_bytes()[:16]
    assert "does not fit" in ends(capsys, 2, "evaluate", "run", "--env", "CartPole-v1")


def test_collected_episodes_train_with_their_masks(capsys):
    train("algo=sac", "env.id=lightsac/MaskedHybrid-v0", "steps=20", "learning_starts=16", *TINY)
    main(["collect", "run", "--episodes", "3", "--id", "test/levers-v0"])
    assert "30 steps, 3 episodes" in capsys.readouterr().out
    train("algo=cql", "data=minari", "data.id=test/levers-v0", "steps=3", *TINY, run_dir="offline")
    assert lightsac.load_policy("offline").spec.masked
    assert "already exists" in ends(capsys, 2, "collect", "run", "--id", "test/levers-v0")
