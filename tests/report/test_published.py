import json
import re
from functools import cache
from pathlib import Path

import pytest

from lightsac.core.keys import flatten
from lightsac.core.paths import config_options
from lightsac.report.published import catalogue
from lightsac.report.tables import score_grid
from tests.release.record import caught

INTERFACE = json.loads((Path(__file__).parents[1] / "stored/release-1/interface.json").read_text())
TITLE = "Published scores"
HOPPER_SCALE = [-20.272305, 3234.3]


@cache
def saved_config(command):
    return flatten(caught("lightsac.run.job.run", command.split()).plain())


@pytest.fixture
def write_preset(write_run):
    """Writes a run with the config that this command would save."""

    def write(command, returns, steps, config=None, **results):
        saved = saved_config(command)
        results = {"env": saved["env.id"], "algo": saved["algo.name"]} | results
        return write_run(returns, config=saved | (config or {}), logged={"step": steps}, **results)

    return write


BESIDE_THE_PRESET = {"td3_bc": {"algo.observation_clip": None}}
# Composing a config is slow, so each publication's last task stands for the others, with Hopper's
# medium data, for which presets have values of their own.
PRESETS = [
    pytest.param(publication, task, id=f"{publication.algos[0]}-{task}")
    for publication in catalogue().publications
    if publication.settings and publication.algos[0] in config_options()["algo"]
    for task in publication.tasks
    if task in (list(publication.tasks)[-1], "d4rl/hopper-medium-v2")
]


@pytest.mark.parametrize(("publication", "task"), PRESETS)
def test_a_preset_has_the_published_settings(write_preset, report, dataset, publication, task):
    """When this fails, mend the preset, or tell published.yaml of the new setting."""
    entry, data = publication.tasks[task], catalogue().datasets.get(task)
    if data:
        given, results = f"data={task}", {"dataset": dataset(task), "env": f"{data.env}-v4", "step_unit": "updates"}
    else:
        given, results = "env=" + re.sub("lightsac/(sparse|delayed)", r"\1-", task.lower()), {}
    algo, steps = publication.algos[0], list(entry.scores)
    write_preset(f"algo={algo} {given}", [1] * len(steps), steps, BESIDE_THE_PRESET.get(algo), **results)
    found = [score.differences for score in report().published if score.publication is publication]
    assert found == [publication.unmatched + entry.unmatched] * len(entry.scores)


def test_a_reproduction_stands_beside_the_published_score_at_each_step(write_preset, report, table, files):
    for seed in (0, 1):
        write_preset("algo=demme env=sparse-halfcheetah", [600 + 20 * seed, 700], [50_000, 100_000], seed=seed)
    assert [(row["At step"], row["These runs"], row["Published"], row["Reproduction"]) for row in table(TITLE)] == [
        ("50,000", "610 ± 14", "643 ± 281", "yes"),
        ("100,000", "700 ± 0", "749 ± 166", "yes"),
    ]
    result = report()
    source, simulator = result.published[0].footnotes()
    assert "github.com/sony/nnabla-rl" in source and "v1 sparse tasks" in simulator and "MuJoCo 3.3" in simulator
    assert result.charts[0].lines[0].published[0] == ("nnabla-rl", 50_000, 643, 281)
    assert b"published by nnabla-rl" in files()["paper/lightsac-sparsehalfcheetah-v0-return.svg"]
    assert ["demme (nnabla-rl)", "749 ± 166"] in score_grid(result.groups, "return_mean", result.published)


@pytest.mark.parametrize(
    ("config", "step", "named"),
    [
        ({"net.hidden": [64]}, 100_000, "net.critic_hidden=[64] (published: [256,256])"),
        ({"algo.lr": 1e-3}, 100_000, "algo.policy_lr=0.001 (published: 0.0003)"),
        ({"algo.learn_alpha": False}, 100_000, "algo.learn_alpha=false (published: true)"),
        ({"replay.prioritized": True}, 100_000, "replay.prioritized=true"),
        ({"net.log_std": "tanh"}, 100_000, "net.log_std=tanh"),
        ({"algo.unheard_of": 3}, 100_000, "algo.unheard_of=3"),
        ({"env.kwargs.max_episode_steps": 50}, 100_000, "env.kwargs.max_episode_steps=50"),
        ({"env.action_repeat": 2}, 100_000, "env.action_repeat=2"),
        ({}, 20_000, "from step 20,000, since no seed was evaluated at 100,000"),
    ],
)
def test_any_difference_is_named_and_is_no_reproduction(write_preset, report, config, step, named):
    write_preset("algo=sac env=halfcheetah", [1], [step], config)
    result = report()
    assert (result.published[0].reproduction, result.charts[0].lines[0].published) == ("no", [])
    assert named in result.published[0].footnotes()[-1]


def test_ignoring_a_setting_does_not_hide_it_from_the_comparison(write_preset, report):
    write_preset("algo=sac env=halfcheetah", [1], [100_000])
    assert report(ignore=["algo"]).published[0].reproduction == "yes"
    write_preset("algo=sac env=halfcheetah replay.prioritized=true", [1], [100_000], seed=1)
    assert report(ignore=["replay.prioritized"]).published[0].differences == [
        "replay.prioritized=true (not among the published settings)"
    ]


def test_a_run_from_before_a_setting_is_held_to_what_it_did(write_run, report, dataset):
    released = INTERFACE["shared"] | INTERFACE["configs"]["algo=td3_bc data=hopper-medium run_dir=run"]
    write_run(algo="td3_bc", config=released, dataset=dataset(), step_unit="updates", logged={"step": [1_000_000]})
    assert report().published[0].differences == ["algo.observation_clip=5 (published: null)"]


def test_a_source_without_settings_is_never_reproduced(write_preset, table):
    write_preset("algo=sac env=hopper", [1000], [100_000])
    assert [(row["Published"], row["Reproduction"]) for row in table(TITLE)] == [
        ("897", "yes"),
        ("1103 ± 388", "unknown"),
    ]


def test_d4rl_scores_are_normalised_only_on_d4rls_scale(write_run, report, table, dataset):
    offline = {"algo": "cql_corl", "step_unit": "updates", "logged": {"step": [1_000_000]}}
    write_run([3234.3], dataset=dataset(), env="Hopper-v4", reference=HOPPER_SCALE, **offline)
    write_run([2000], dataset=dataset("mujoco/hopper/medium-v0", "minari"), **offline)
    assert [(row["Score"], row["These runs"], row["Published"]) for row in table(TITLE)] == [
        ("normalised", "100.0", "59.1 ± 3.8"),
        ("return", "2000", "1903 ± 123"),
    ]
    assert report().published[1].differences[0].startswith("the data is mujoco/hopper/medium-v0")


def test_other_tasks_and_unfinished_runs_get_no_published_score(write_run, report, dataset):
    write_run(env="Ant-v5")
    write_run(status="stopped")
    write_run(dataset=dataset())
    write_run(algo="cql_corl", dataset=dataset("d4rl/hopper-expert-v2"), step_unit="updates")
    assert report().published == []
