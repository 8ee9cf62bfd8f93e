import json
from dataclasses import replace
from pathlib import Path

import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import lightsac
from lightsac.commands import inspect
from lightsac.core.errors import UserError
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.recording import record
from lightsac.datasets.sources import load_log
from lightsac.datasets.sources.minari_write import write
from lightsac.envs.factory import EnvFactory
from lightsac.run.saved_data import log_of
from lightsac.run.saved_run import SavedRun
from tests.helpers import TINY, assert_same_training, ends, results, train


def table(returns, first=0, modes=("off", "on"), **columns):
    """Episodes of four steps. obs_row counts from `first`."""
    rows = np.arange(4 * len(returns))
    frame = {
        "episode": first + rows // 4,
        "obs_row": first + rows,
        "obs_heat": 0.5,
        "obs_mode": np.resize(modes, len(rows)),
    }
    rest = {"action": 0.25 + first + rows % 2, "reward": np.repeat(returns, 4) / 4, "terminated": rows % 4 == 3}
    return pd.DataFrame(frame | rest | columns)


def pendulum(id, seed, reference=(-1600.0, -100.0)):
    write(replace(record(EnvFactory("Pendulum-v1"), None, seed=seed, steps=600), reference=reference), id, "Random.")
    return id


def test_joined_tables_are_read_as_one_table_of_their_rows():
    one, other = table([1, 2]), table([3], first=100, modes=("eco", "on"))
    joined, whole = load_log([one, other[other.columns[::-1]]]), load_log(pd.concat([one, other]))
    assert Dataset(joined).hash == Dataset(whole).hash
    assert (joined.action_space, joined.observation_space) == (whole.action_space, whole.observation_space)
    assert joined.names == whole.names
    assert joined.origin.tolist() == [0] * 8 + [1] * 4


def test_classes_that_only_one_log_holds():
    assert load_log([table([1], action=[0, 1] * 2), table([1], action=[0, 2] * 2)]).action_space == spaces.Discrete(3)


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (
            lambda frame: frame.rename(columns={"obs_heat": "obs_cold"}),
            "Only one has the observation obs_cold, obs_heat",
        ),
        (lambda frame: frame.assign(obs_mode=1.5), "obs_mode holds texts in one"),
        (lambda frame: frame.assign(action=[0, 1] * 2), r"Box.*and only .* has Discrete\(2\)"),
        (lambda frame: replace(load_log(frame), period=5.0), "every 1 s, against every 5 s"),
        (lambda frame: replace(load_log(frame), env="Acrobot-v1"), "made in Pendulum-v1 and Acrobot-v1"),
        (lambda frame: load_log(frame, action_low=0, action_high=3), "2.0.*and only.*3.0"),
    ],
)
def test_logs_that_do_not_fit_are_refused_with_the_difference(change, difference):
    first = replace(load_log(table([1]), action_low=0, action_high=2), period=1.0, env="Pendulum-v1")
    other = change(table([1]))
    with pytest.raises(UserError, match=f"do not fit each other.*{difference}"):
        load_log([first, other if isinstance(other, lightsac.Log) else load_log(other)])


@pytest.mark.parametrize(
    ("part", "returns"),
    [
        ({"episodes": 2}, [1, 5, 4, 2]),
        ({"episodes": [3, 1]}, [1, 5, 3, 4]),
        ({"top_percent": 50}, [5, 4, 6]),
        ({"episodes": 2, "top_percent": 25}, [5]),
    ],
)
def test_a_part_of_the_episodes(part, returns):
    log = load_log([table([1, 5, 3]), table([4, 2, 6], first=100)], **part)
    assert log.returns().tolist() == returns
    assert log.origin.tolist() == (log.observation["numbers"][:, 0] >= 100).tolist()


def test_a_short_stretch_of_costs_is_not_the_best():
    frame = table([-4, -8], terminated=False)[:5]
    assert load_log(frame, top_percent=50).returns().tolist() == [-4]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"episodes": 3}, "more than there are.* 3 and 2"),
        ({"episodes": [1, 1, 1]}, "one for each log"),
        ({"weights": [1, 1, 1]}, "one weight for each"),
        ({"weights": [1, 1], "top_percent": 20}, "gives log 1 a share"),
    ],
)
def test_a_part_that_is_not_there_is_refused(part, message):
    with pytest.raises(UserError, match=message):
        load_log([table([1, 2, 3]), table([4, 5], first=100)], **part)


def test_datasets_keep_their_environment_and_references():
    ids = [pendulum("joined/one-v0", 0), pendulum("joined/two-v0", 1)]
    train("algo=iql", f"data=[{','.join(ids)}]", "data.episodes=2", "data.weights=[3,1]", "steps=2", *TINY)
    found = results("run")
    assert found["dataset"]["id"] == "joined/one-v0 + joined/two-v0 (first 2 + 2 episodes)"
    assert found["normalized_score"] == pytest.approx((found["return_mean"] + 1600) / 15)

    filtered = minari.load_dataset(ids[0]).filter_episodes(lambda episode: episode.id != 1)
    log = lightsac.OfflineDataModule(filtered).dataset.log
    assert log.returns().tolist() == load_log(ids[0]).returns()[[0, 2]].tolist()
    assert (json.loads(log.env)["id"], log.reference) == ("Pendulum-v1", (-1600, -100))
    assert load_log([ids[0], pendulum("joined/three-v0", 2, reference=(0.0, 1.0))]).reference is None


def test_the_commands_take_several_files(capsys):
    Path("my logs").mkdir()
    table([1, 5, 3]).to_csv("my logs/a.csv", index=False)
    table([4, 2, 6], first=100).to_parquet("b.parquet")
    both = "[my logs/a.csv,b.parquet]"
    words = ["algo=iql", "data=file", f"data.path={both}", "data.top_percent=70", "data.weights=[1,3]", *TINY[:2]]
    train(*words, "steps=6", run_dir="whole")
    train(*words, "steps=3")
    train("steps=6")
    assert_same_training("run", "whole")

    run = SavedRun.read("run")
    assert [log_of([run], data).episodes for data in (None, both, "b.parquet")] == [5, 6, 3]
    capsys.readouterr()
    inspect.main([both, "data.episodes=2", "--json"])
    assert json.loads(capsys.readouterr().out)["return_mean"] == 3


def test_a_run_keeps_the_part_that_it_took_of_data_in_memory():
    data, reading = [table([1, 5, 3]), table([4, 2, 6], first=100)], {"top_percent": 50, "weights": [1, 2]}
    run = lightsac.train("bc", *TINY[:2], data=data, reading=reading, steps=2, run_dir="run")
    assert lightsac.load_run("run").train(steps=4).results["dataset"] == run.results["dataset"]


def own_source(episodes: int = 1) -> lightsac.Log:
    return load_log(table(range(episodes + 1)))


def test_a_sources_own_argument_is_still_its_own():
    source = {"_target_": f"{__name__}.own_source", "episodes": 3, "top_percent": 50}
    assert lightsac.train("bc", *TINY[:2], data=source, steps=1, run_dir="run").results["dataset"]["return_mean"] == 2.5


def test_a_list_of_options_is_not_taken_for_its_last(capsys):
    defaults = "defaults:\n  - override /data: [hopper-medium, hopper-expert]\n"
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/two.yaml").write_text(f"# @package _global_\n{defaults}")
    assert "data.path" in ends(capsys, 2, "--config-dir", "conf", "experiment=two", "algo=bc")


def test_any_table_is_cloned_without_rewards():
    table([1, 2]).drop(columns="reward").to_csv("log.csv", index=False)
    train("algo=bc", "data=file", "data.path=log.csv", "steps=1", *TINY[:2])
    with pytest.raises(UserError, match="needs rewards"):
        lightsac.select(["run"])


def test_a_share_given_for_a_percentage_is_refused():
    with pytest.raises(UserError, match=r"is data\.top_percent=20"):
        load_log(table([1, 2, 3]), top_percent=0.2)
