from pathlib import Path

import numpy as np
import pytest

from lightsac.core.errors import UserError
from lightsac.datasets.sources import file


def table(**columns):
    """CSV text. Observations count up unless they are given."""
    rows = len(next(iter(columns.values())))
    columns = {"obs": range(rows), "action": [0.5] * rows, "reward": [1] * rows} | columns
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def episodes(log):
    return [part.ravel().tolist() for part in np.split(log.observation, log.episode_starts()[1:])]


def said(log, text):
    return any(text in note for note in log.notes)


@pytest.mark.parametrize(
    ("marks", "terminated"),
    [
        ({"done": [0, 0, 1, 0, 1]}, [1, 1]),
        ({"Terminated": [0, 0, 1, 0, 0], "Truncated": [0, 0, 0, 0, 1]}, [1, 0]),
        ({"terminated": [0, 0, 1, 0, 0], "truncated": [0, 0, 1, 0, 1]}, [1, 0]),
        ({"done": [0, 0, 1, 0, 1], "timeouts": [0, 0, 1, 0, 0]}, [0, 1]),
        ({"episode_terminals": [0.0, 0.0, 1.0, 0.0, 1.0]}, [0, 0]),
        ({"episode_terminals": [0, 0, 1, 0, 1], "terminals": [0, 1, 1, 1, 1]}, [1, 1]),
        ({"episode_starts": [1, 0, 0, 1, 0]}, [0, 0]),
        ({"eps_id": [2**60, 2**60, 2**60, 2**60 + 1, 2**60 + 1]}, [0, 0]),
        ({"episode": list("bbbaa")}, [0, 0]),
        ({"step": [0, 1, 2, 0, 1]}, [0, 0]),
        ({"episode": [7] * 5, "step": [0, 1, 2, 0, 1]}, [0, 0]),
        ({"new_obs": [1, 2, 50, 4, 60]}, [0, 0]),
    ],
)
def test_every_way_to_mark_ends(read, marks, terminated):
    log = read(table(**marks))
    assert episodes(log) == [[0, 1, 2], [3, 4]]
    assert log.terminated.tolist() == [0, 0, terminated[0], 0, terminated[1]]


def test_successors_never_cross_episodes(read):
    log = read(table(obs=[0, 1, 2, 100, 101, 102], episode=[0, 0, 0, 1, 1, 1]))
    assert log.has_next.tolist() == [True, True, False] * 2
    assert log.next_observation.ravel().tolist() == [1, 2, 2, 101, 102, 102]


def test_stored_successors_keep_every_row(read):
    log = read(table(obs=[0, 1, 2, 100, 101, 102], next_obs=[1, 2, 3, 101, 102, 103]))
    assert log.usable().all()
    assert log.next_observation.ravel().tolist() == [1, 2, 3, 101, 102, 103]
    assert said(log, "1 episodes end with no flag")


def test_only_a_last_row_may_lack_its_stored_successor(read):
    assert read(table(next_obs=[1, "", 3], timeout=[0, 1, 1])).has_next.tolist() == [True, False, True]
    with pytest.raises(UserError, match="line 2, column next_obs"):
        read(table(next_obs=["", 2, 3], timeout=[0, 1, 1]))


def test_rows_after_the_last_flag_are_a_truncated_episode(read):
    log = read(table(done=[int(row == 99) for row in range(400)]))
    assert list(map(len, episodes(log))) == [100, 300]
    assert log.terminated.sum() == 1
    assert said(log, "The last 300 rows have no end flag")


def test_long_episodes_stay_whole(read):
    assert read(table(episode=[0] * 2100 + [1] * 2100)).episode_starts().tolist() == [0, 2100]


@pytest.mark.parametrize(
    "marks",
    [
        {"episode": [0, 0, 0, 1, 1], "step": [0, 1, "", 0, ""]},
        {"step": [0, 1, "", 0, 1]},
        {"done": [0, 1, "", 1, ""]},
        {"done": [0, 0, 1, 0, 1]},
    ],
)
def test_a_row_with_only_an_observation_closes_its_episode(read, marks):
    log = read(table(action=[0, 1, "", 1, ""], reward=[1, 2, "", 3, ""], **marks))
    assert episodes(log) == [[0, 1], [3]]
    assert log.next_observation.ravel().tolist() == [1, 2, 4]
    assert log.has_next.all()
    assert log.action.tolist() == [0, 1, 1]
    assert log.terminated.sum() == (2 if "done" in marks else 0)
    assert said(log, "2 rows hold only an episode's final observation")


def test_such_a_row_within_an_episode_is_a_missing_value(read):
    with pytest.raises(UserError, match="line 3, column action"):
        read(table(action=[0.5, "", 0.5], reward=[1, "", 1], episode=[0, 0, 0]))


def test_interleaved_episodes_are_sorted_by_id_and_step(read):
    log = read(table(obs=[11, 20, 10, 22, 21, 12], episode=list("ababba"), step=[1, 0, 0, 2, 1, 2]))
    assert episodes(log) == [[10, 11, 12], [20, 21, 22]]
    assert said(log, "sorted by episode and step")


def test_a_fault_in_sorted_rows_is_placed_in_the_file(read):
    with pytest.raises(UserError, match="line 3, column reward"):
        read(table(reward=[1, "nan", 1, 1], episode=list("abab")))


def test_times_can_order_rows(read):
    text = table(time=[f"2024-03-01T10:00:0{second}" for second in (2, 1, 0)])
    assert episodes(read(text, columns={"step": "time"})) == [[2, 1, 0]]


def test_sources_that_share_ids_are_asked_for(read):
    text = table(worker=list("abab"), episode=[0] * 4, step=[0, 0, 1, 1])
    with pytest.raises(UserError, match=r"line 3, column step: the step repeats.*data\.columns\.episode"):
        read(text)
    assert episodes(read(text, columns={"episode": ["worker", "episode"]})) == [[0, 2], [1, 3]]


def test_sources_that_take_turns_unmarked_are_suspected(read):
    turns = np.column_stack([np.arange(100), 1000 - np.arange(100), 5000 + np.arange(100)])
    assert said(read(table(obs=turns.ravel())), "Rows 3 apart")
    assert not said(read(table(obs=turns.T.ravel())), "apart")


def test_rows_that_cannot_be_sorted_are_refused(read):
    with pytest.raises(UserError, match="line 3, column step: the step goes back"):
        read(table(step=[4, 3, 2, 1, 0, 4, 3, 2, 1, 0]))


def test_a_missing_step_cuts_the_episode(read):
    log = read(table(step=[0, 1, 2, 5, 6]), unflagged_ends="terminated")
    assert episodes(log) == [[0, 1, 2], [3, 4]]
    assert not log.terminated.any()
    assert said(log, "steps are missing")


def test_a_missing_id_is_refused(read):
    with pytest.raises(UserError, match="line 3, column episode: the episode id is missing"):
        read(table(episode=[0, "", 0]))


def test_time_limits_stored_as_terminal_are_pointed_out_and_can_be_mended(read):
    text = table(terminal=[0, 0, 0, 0, 1] * 2 + [0, 1])
    assert said(read(text), "set data.time_limit=5")
    log = read(text, time_limit=5)
    assert log.terminated[log.last].tolist() == [False, False, True]
    assert not said(log, "looks like a time limit")


def test_a_time_limit_cuts_an_unmarked_log(read):
    assert said(read(table(obs=range(5))), "Nothing marks where episodes end")
    assert episodes(read(table(obs=range(5)), time_limit=2)) == [[0, 1], [2, 3], [4]]


def test_unflagged_ends_can_be_true_endings(read):
    log = read(table(episode=[0, 0, 1, 1, 1]), unflagged_ends="terminated", time_limit=3)
    assert log.terminated[log.last].tolist() == [True, False]


def test_one_step_episodes_are_kept_and_pointed_out(read):
    log = read(table(terminals=[0, 1, 1, 0, 0]))
    assert episodes(log) == [[0, 1], [2], [3, 4]]
    assert said(log, "1 of 3 episodes are one step long")


def test_a_successor_logged_after_the_reset_is_pointed_out(read):
    assert said(read(table(next_obs=[1, 2, 3, 4], timeout=[0, 1, 0, 1])), "logged after a reset")


def test_a_log_without_a_transition_is_refused(read):
    with pytest.raises(UserError, match="nothing to learn from"):
        read(table(episode=[0, 1, 2]))


def test_files_without_ids_do_not_run_into_each_other():
    Path("runs").mkdir()
    Path("runs/day-10.csv").write_text(table(obs=[5, 6]))
    Path("runs/day-9.csv").write_text(table(obs=[1, 2]))
    assert episodes(file.load("runs")) == [[1, 2], [5, 6]]
