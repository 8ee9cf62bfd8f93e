import json
import shutil
from pathlib import Path

import pytest
import yaml

from lightsac.core.errors import UserError
from lightsac.core.keys import flatten
from lightsac.core.migration import FORMAT_VERSION, current_config
from tests.release.record import caught


def labels(report):
    return [(group.label, len(group.runs)) for group in report.groups]


def test_settings_that_never_change_a_result_split_no_group(write_run, report):
    write_run(config={"steps": 1000, "env.kwargs": {}, "data": None})
    harmless = {"seeds": [0, 1], "eval.every": 5, "wandb.video": True, "log.every": 7, "logger": "wandb"}
    write_run(seed=1, config=harmless | {"wandb.project": "p", "checkpoint.every": 3, "steps": 1e3})
    assert labels(report()) == [("sac", 2)]


def test_a_released_run_joins_a_newer_one_whose_added_settings_have_their_defaults(write_run, report):
    stored = Path(__file__).parents[1] / "stored" / "release-1" / "offline"
    shutil.copytree(stored, "runs/released", ignore=shutil.ignore_patterns("checkpoints"))
    config, results = (yaml.safe_load((stored / name).read_text()) for name in ("config.yaml", "results.json"))
    added = {
        "compile": "auto",
        "callbacks": {"stop": {"_target_": "lightning.pytorch.callbacks.EarlyStopping"}},
        "logger": ["csv", {"_target_": "my.Logger"}],
        "checkpoint.keep": 3,
        "trainer.max_time": "00:01:00:00",
        "trainer.profiler": "simple",
        "trainer.fast_dev_run": False,
        "data._target_": "lightsac.datasets.sources.file.load",
        "data.derive": {},
        "data.skip": 0,
        "eval.env": {"id": None, "kwargs": {}, "wrappers": []},
        "env.action_repeat": 1,
        "env.train_wrappers": [],
        "env.resume": "replay",
        "eval.max_steps": 100_000,
        "data.missing": "refuse",
        "algo.observation_clip": 5.0,
        "net.log_std_range": [-20.0, 2.0],
        "net.trunk": None,
        "algo.new_weight": 0.0,
        "rewards.extrinsic.new_flag": False,
        "new_section.enabled": False,
    }
    newer = results | {"format_version": 2, "seed": 1, "action_repeat": 1, "success_rate": None, "ended_by": None}
    write_run(config=flatten(config) | added, **newer)
    write_run(config=flatten(config) | added | {"algo.new_weight": 2}, **newer)
    assert labels(report()) == [("cql algo.new_weight=0", 2), ("cql algo.new_weight=2", 1)]


def test_a_setting_that_was_changed_from_its_default_splits_from_older_runs(write_run, report):
    write_run()
    write_run(seed=1, config={"net.log_std": "clamp"})
    write_run(config={"net.log_std": "tanh"})
    assert labels(report()) == [("sac net.log_std=clamp", 2), ("sac net.log_std=tanh", 1)]


@pytest.mark.parametrize(("normalised", "groups"), [(False, 1), (True, 2)])
def test_a_corrected_default_splits_only_where_it_has_an_effect(write_run, report, normalised, groups):
    config = {"algo.normalize_observations": normalised, "learning_starts": 1000}
    write_run(config=config)
    write_run(seed=1, config=config | {"algo.observation_clip": "range"}, format_version=FORMAT_VERSION)
    assert len(report().groups) == groups


RELEASED = json.loads((Path(__file__).parents[1] / "stored/release-1/interface.json").read_text())
PLAIN_ALGORITHMS = ("bc", "calql", "cql", "demme", "iql", "mme", "ppo", "sac", "sac_v", "td3_bc")
CHOICES = {*(f"algo={name}" for name in PLAIN_ALGORITHMS), "data=file", "net=gru", "rewards=curiosity", "rewards=gail"}


@pytest.mark.parametrize("command", [command for command in RELEASED["configs"] if command.split()[0] in CHOICES])
def test_a_setting_that_the_first_release_lacked_splits_no_group_at_its_default(write_run, report, command):
    """When this fails, add the setting that it names to BEFORE_THE_SETTING_EXISTED."""
    stored = write_run(config=RELEASED["shared"] | RELEASED["configs"][command]) / "config.yaml"
    full_length = "steps=1000000"  # a run that has begun gets none of a short run's defaults
    today = flatten(caught("lightsac.run.job.run", [*command.split(), full_length]).plain())
    resumed = today | flatten(current_config(yaml.safe_load(stored.read_text()), 1))
    write_run(seed=1, config=resumed | {"seed": 1}, format_version=FORMAT_VERSION)
    assert labels(report()) == [("sac", 2)]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["", "net=simba"], ["sac", "sac net=simba"]),
        (
            ["", "net=simba", "net=simba net.critic_hidden=[8] algo.normalize_observations=false"],
            ["sac", "sac net=simba", "sac net=simba algo.normalize_observations=false net.critic_hidden=[8]"],
        ),
        (["algo.tau=0.1", "net=simba"], ["sac algo.tau=0.1", "sac net=simba algo.tau=0.005"]),
        (["net=simba", "net=simba net.init=glorot"], ["sac net.init=glorot", "sac net.init=orthogonal"]),
    ],
)
def test_a_preset_of_networks_is_named_in_place_of_its_settings(write_run, report, overrides, expected):
    for typed in overrides:
        command = f"algo=sac env=hopper {typed}".split()
        write_run(config=flatten(caught("lightsac.run.job.run", command).plain()))
    assert [group.label for group in report().groups] == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"algo.target_gap": None}, {"algo.target_gap": 0}),
        ({}, {"env.train_wrappers": [{"_target_": "gymnasium.wrappers.ClipReward"}]}),
        ({"algo.optimizer._target_": "AdamW"}, {"algo.optimizer": {"_target_": "AdamW", "weight_decay": 0}}),
    ],
)
def test_these_are_two_methods_on_one_task(write_run, report, one, other):
    write_run(config=one)
    write_run(seed=1, config=other)
    first, second = report().groups
    assert first.task == second.task and first.label != second.label


def test_a_missing_key_is_null_beside_runs_that_switch_its_section_on(write_run, report):
    write_run()
    write_run(seed=1, config={"net.trunk": None, "replay.extra": None, "algo.gap": None})
    write_run(config={"net.trunk": {"_target_": "lightsac.nets.Simba", "bias": False}, "algo.gap": 0})
    write_run(config={"replay.extra": {"size": 0}})
    assert sorted(len(group.runs) for group in report().groups) == [1, 1, 2]


def test_two_training_tasks_scored_on_a_third_stay_apart(write_run, report):
    for seed, trained_on in enumerate(["A-v0", "B-v0"]):
        write_run(seed=seed, env="C-v0", config={"env.id": trained_on, "eval.env.id": "C-v0"})
    assert len({group.task for group in report().groups}) == 2


def test_a_label_names_only_what_varies_within_its_algorithm(write_run, report):
    write_run(algo="sac", config={"algo.gamma": 0.99, "algo.tau": 0.005})
    write_run(algo="cql", config={"algo.gamma": 0.9, "algo.penalty_weight": 5.0})
    write_run(algo="cql", config={"algo.gamma": 0.9, "algo.penalty_weight": 10.0})
    assert dict(labels(report())).keys() == {"sac", "cql algo.penalty_weight=5", "cql algo.penalty_weight=10"}


def test_a_label_leaves_out_what_follows_from_a_target(write_run, report):
    write_run(config={"rewards": None})
    for weight in (1, 2):
        write_run(config={"rewards._target_": "lightsac.rewards.ICM", "rewards.size": 8, "rewards.weight": weight})
    assert [label for label, _ in labels(report())] == [
        "sac rewards=ICM rewards.weight=1",
        "sac rewards=ICM rewards.weight=2",
        "sac rewards=null",
    ]


def test_a_reward_stream_that_is_off_is_one_difference(write_run, report):
    write_run(config={"rewards.curiosity": None})
    write_run(config={"rewards.curiosity.strength": 1, "rewards.curiosity.lr": 0.1})
    assert labels(report()) == [("sac rewards.curiosity=null", 1), ("sac rewards.curiosity=on", 1)]


def test_seeds_that_start_from_their_own_earlier_run_form_one_group(write_run, report):
    for seed in (1, 11):
        write_run(seed=seed, config={"init_from": f"offline/seed-{seed}"})
    write_run(seed=1, config={"init_from": "offline/seed-11"})
    assert labels(report()) == [("sac init_from=offline/seed-*", 2), ("sac init_from=offline/seed-11", 1)]


def test_the_same_data_at_two_paths_is_one_task(write_run, report, dataset):
    for seed, path in enumerate(["a/log.csv", "b/log.csv"]):
        write_run(seed=seed, dataset=dataset(), config={"data.path": path})
    assert labels(report()) == [("sac", 2)]


@pytest.mark.parametrize(
    ("data", "other", "shown"),
    [
        ({"id": "mujoco/hopper/medium-v0", "source": "minari"}, {}, "mujoco/hopper/medium-v0"),
        ({"hash": "bbbb"}, {}, "hash bbbb"),
        ({}, {"env": "Hopper-v4"}, "Hopper-v4"),
        ({}, {"reference": [0, 50]}, "scale 0 to 50"),
        ({}, {"config": {"env.kwargs.healthy_reward": 0}}, "healthy_reward=0"),
        ({}, {"config": {"env.action_repeat": 2}}, "action_repeat=2"),
        ({}, {"format_version": 2, "action_repeat": 4}, "action_repeat=4"),
        ({}, {"config": {"eval.env": {"id": "Hopper-v5", "kwargs": {"g": 0}, "wrappers": []}}}, "eval.env.kwargs.g=0"),
        ({}, {"config": {"env.wrappers": [{"_target_": "lightsac.envs.Delay", "by": 20}]}}, "Delay(by=20)"),
    ],
)
def test_different_tasks_never_share_an_average(write_run, report, dataset, data, other, shown):
    write_run([10], dataset=dataset(), reference=[0, 100])
    write_run([30], seed=1, **{"dataset": dataset(**data), "reference": [0, 100]} | other)
    (returns,) = report().tables
    assert {row["Last return"]: shown in row["Task"] for row in returns.rows} == {"10.0": False, "30.0": True}


def test_a_run_given_twice_counts_once(write_run, report):
    folder = write_run()
    Path("runs/loop").symlink_to(Path("runs").resolve())
    twice = report("runs", folder, folder.resolve())
    assert (labels(twice), twice.notes) == ([("sac", 1)], [])


def test_a_repeated_seed_counts_once_and_is_named(write_run, report):
    stopped = write_run([5], status="stopped")
    shutil.copytree(write_run([5, 40]), "runs/copy")
    result = report()
    assert [(row.finished, row.unfinished, row.return_mean) for row in result.summaries] == [(1, 0, 40)]
    assert [note.split(":")[0] for note in result.notes] == ["Skipped runs/copy", f"Skipped {stopped}"]


def test_mixed_package_versions_are_noted(write_run, report):
    write_run()
    write_run(seed=1, versions={"mujoco": "3.4"})
    assert report().notes == ["sac on Hopper-v5 mixes versions of mujoco."]


def test_ignore_pools_a_setting_but_never_environments(write_run, report):
    for seed, device in enumerate(["cpu", "gpu"]):
        write_run(seed=seed, config={"trainer.accelerator": device, "env.kwargs.g": 1})
    assert len(report().groups) == 2
    assert labels(report(ignore=["trainer"])) == [("sac", 2)]
    with pytest.raises(UserError, match=r"Did you mean trainer\.accelerator"):
        report(ignore=["trainer.acelerator"])
    with pytest.raises(UserError, match="different environments"):
        report(ignore=["env.kwargs.g"])
