"""What the reader sees, it acts on. Where a log can be read in two ways, it stops and gives the setting for each."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from lightsac.core.errors import UserError
from lightsac.core.migration.reading import migrate_config
from lightsac.datasets.sources import load_log


def steps(count=200, **columns):
    random = np.random.default_rng(0)
    return pd.DataFrame({"obs": random.uniform(15, 25, count), "action": random.random(count), "reward": 1.0} | columns)


def with_cells(frame, column, value, rows=(50, 120)):
    frame.loc[list(rows), column] = value
    return frame


def saved(frame):
    frame.to_csv("log.csv", index=False)
    return "log.csv"


def as_arrays(frame):
    return {"obs": np.column_stack([frame.reward, frame.obs]), "action": frame.action.values, "reward": frame.reward}


@pytest.mark.parametrize("form", [saved, pd.DataFrame, as_arrays])
@pytest.mark.parametrize("code", [-9999, -999.9, 32767, 3.4e38])
def test_a_sentinel_is_a_dead_cell(form, code):
    data = form(with_cells(steps(), "obs", code))
    with pytest.raises(UserError, match=r"(line 52|row 50).*in 2 rows.*data\.missing=cut.*rules_off=\[sentinels\]"):
        load_log(data)
    for missing, rows in {"cut": 198, "previous": 200}.items():
        log = load_log(data, missing=missing)
        assert len(log) == rows and np.abs(log.observation).max() < 25
    assert np.abs(load_log(data, rules_off=["sentinels"]).observation).max() == np.float32(abs(code))


def test_a_sentinel_behind_an_expression_is_dead_unless_that_deals_with_it():
    frame = with_cells(with_cells(steps(flow=np.arange(200.0) % 7), "flow", -9999), "flow", -999, [7])
    assert load_log(frame, derive={"reward": "2 * flow"}, missing="cut").reward.min() == 0
    assert len(load_log(frame, derive={"reward": "if(flow < -900, 0, flow)"})) == 200
    with pytest.raises(UserError, match="-999 stands in 1 rows"):
        load_log(frame, derive={"reward": "coalesce(nullif(flow, -9999), 0)"})


def test_real_values_are_no_sentinels():
    rare_smoke = np.append(np.zeros(2000), np.linspace(100, 999, 10))
    for values in (rare_smoke, np.append(np.zeros(2000), [65535] * 10), 1e9 * np.exp(np.linspace(0, 9, 2010))):
        assert len(load_log(steps(2010, obs=values), missing="cut")) == 2010
    crash = with_cells(steps(terminated=np.isin(np.arange(200), (50, 120))), "reward", -999)
    assert load_log(crash).reward.min() == -999
    with pytest.raises(UserError, match="derive the reward as nullif"):
        load_log(crash.drop(columns="terminated"), missing="cut")


def test_an_error_word_among_categories_is_a_dead_cell():
    frame = steps(6, obs=["Auto", "Bad", "Hand", "Auto", "I/O Timeout", "Auto"])
    with pytest.raises(UserError, match=r"'Bad', 'I/O Timeout' among its categories.*data\.categories"):
        load_log(frame)
    log = load_log(frame, missing="previous")
    assert (log.names["observation"][0]["categories"], log.observation.tolist()) == (
        ["Auto", "Hand"],
        [0, 0, 1, 0, 0, 0],
    )
    assert load_log(frame, categories={"obs": ["Auto", "Hand", "Bad", "I/O Timeout"]}).observation_space.n == 4


@pytest.mark.parametrize("form", [saved, lambda frame: frame.to_dict("list")])
def test_done_at_a_fixed_step_is_asked_about(form):
    flags = np.arange(200) % 20 == 19
    data = form(steps(done=flags))
    with pytest.raises(UserError, match=r"data\.time_limit=20\..*data\.columns\.terminated=done"):
        load_log(data)
    assert load_log(data, time_limit=20).terminated.sum() == 0
    assert load_log(data, columns={"terminated": "done"}).terminated.sum() == 10
    assert load_log(form(steps(terminated=flags))).terminated.sum() == 10


def test_sources_that_take_turns_are_asked_about():
    frame = steps(300, obs=np.arange(300) % 3 * 1000 + np.arange(300) // 3, machine=list("abc") * 100)
    with pytest.raises(UserError, match=r"data\.columns\.episode=machine"):
        load_log(frame)
    assert load_log(frame, columns={"episode": "machine"}).last.sum() == 3


def test_a_successor_from_after_the_reset_is_not_used():
    position = np.arange(201) % 20 + 0.5
    frame = steps(obs=position[:-1], next_obs=position[1:], truncated=np.arange(200) % 20 == 19)
    assert load_log(frame).usable().sum() == 191
    ran_on = frame.assign(obs=np.arange(200), next_obs=np.arange(200) + 1)
    assert load_log(ran_on).usable().all()


def test_times_that_nobody_named_must_order_the_rows():
    newest_first = steps(3, Date=["03/02/2025", "02/02/2025", "01/02/2025"])
    with pytest.raises(UserError, match=r"data\.date_format=day_first.*data\.columns\.step=null"):
        load_log(newest_first)
    one_day = steps(3, obs=[2, 1, 0], Date=[f"01/02/2025 10:0{minute}" for minute in (2, 1, 0)])
    assert load_log(one_day).observation.ravel().tolist() == [0, 1, 2]
    coarse = steps(9, obs=range(9), Time=[f"2025-01-01 10:00:0{row // 3}" for row in range(9)])
    assert load_log(coarse).observation.ravel().tolist() == list(range(9))


def test_the_kind_of_a_log_is_named_and_can_be_set():
    Path("days").mkdir()
    frame = steps(8, Time=pd.date_range("2025-01-01", periods=8, freq="1h"))
    frame[:4].to_csv("days/1.csv")
    frame[4:].to_csv("days/2.csv")
    log = load_log("days", missing="cut")
    assert "data.missing is set" in log.kind and log.last.sum() == 1
    assert load_log("days", missing="cut", kind="episodes").last.sum() == load_log("days").last.sum() == 2
    assert load_log("days", kind="record").last.sum() == 1


def lerobot(lengths, **columns):
    Path("robot/meta").mkdir(parents=True)
    Path("robot/data").mkdir()
    Path("robot/meta/info.json").write_text(json.dumps({"fps": 10}))
    frames = np.concatenate([np.arange(length) for length in lengths])
    rows = {"observation.state": [[0.5, 1]] * len(frames), "action": [[0.5]] * len(frames), "frame_index": frames}
    rows |= {"episode_index": np.cumsum(frames == 0), "next.reward": 0.0, "next.done": np.append(frames[1:] == 0, True)}
    pd.DataFrame(rows | columns).to_parquet("robot/data/file-000.parquet")
    return "robot"


@pytest.mark.parametrize("columns", [{}, {"next.success": np.arange(13) == 2}])
def test_lerobots_time_outs_are_no_true_endings(columns):
    log = load_log(lerobot([3, 5, 5], **columns))
    assert log.terminated[log.last].tolist() == [True, False, False]


def test_robomimics_other_actions_and_its_cameras():
    with h5py.File("demos.hdf5", "w") as file:
        half = np.full((3, 2), 0.5)
        file.create_group("data/demo_0").update(
            {"actions": half, "actions_abs": 9 * half, "action_dict/gripper": half, "rewards": np.ones(3)}
            | {"obs/arm": half, "obs/wrist_image": np.zeros((3, 4, 4, 3), np.uint8)}
        )
    assert set(load_log("demos.hdf5").observation) == {"obs/arm", "obs/wrist_image"}
    assert load_log("demos.hdf5", cameras=[]).action.tolist() == half.tolist()


def test_a_json_key_counts_wherever_it_first_appears():
    lines = [json.dumps({"obs": 1, "action": 0.5, "reward": 1, "note": "x" * 1000})] * 1200
    Path("log.jsonl").write_text("\n".join([*lines, lines[0].replace("{", '{"terminated": true, ')]))
    assert load_log("log.jsonl").terminated.sum() == 1


def test_a_stored_run_keeps_the_reading_that_it_began_with():
    clock = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(200) + 500 * (np.arange(200) > 99), "min")
    path = saved(with_cells(steps(Timestamp=clock), "obs", -9999))
    for version, episodes in {1: 1, 2: 2}.items():
        stored = {"data": {"_target_": "lightsac.datasets.sources.file.load"}}
        migrate_config(stored, version)
        del stored["data"]["_target_"]
        log = load_log(path, **stored["data"])
        assert (log.observation.min(), log.last.sum()) == (-9999, episodes)
