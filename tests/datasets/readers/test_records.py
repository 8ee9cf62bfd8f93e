"""A plant's record: times, gaps, dead cells, categories, and no episodes."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from gymnasium import spaces

from lightsac.core.errors import UserError
from lightsac.datasets.audit.survey import survey, survey_facts
from lightsac.datasets.sources import load_log
from lightsac.settings.data import FileSettings
from lightsac.tables import text_file

LOGS = Path(__file__).parents[1] / "logs"
BY_TIME = {"columns": {"step": "Timestamp"}}
HEADER = "Timestamp,obs,action,reward\n"


def timed(times, observations=None):
    observations = observations or range(len(times))
    return HEADER + "".join(f'"{time}",{value},0.5,1\n' for time, value in zip(times, observations, strict=True))


def quarters(count, start=datetime(2025, 3, 1)):
    return [start + timedelta(minutes=15 * step) for step in range(count)]


def notes(log):
    return " ".join(log.notes)


@pytest.mark.parametrize(
    ("name", "settings", "rows", "usable", "episodes", "note"),
    [
        ("newest_first.csv", {}, 6, 4, 2, "sorted by Timestamp"),
        ("irregular.csv", BY_TIME, 9, 7, 2, "The longest is 30 days"),
        ("irregular.csv", {"max_gap": "3min"}, 9, 4, 5, "more than 3 min"),
        ("irregular.csv", {"max_gap": "31 days"}, 9, 8, 1, "one truncated episode"),
        ("limit.csv", BY_TIME | {"time_limit": 2}, 6, 5, 3, "cut at data.time_limit=2"),
        ("dst.csv", BY_TIME, 8, 7, 1, "comes twice"),
        ("overlap", BY_TIME, 6, 5, 1, "1 duplicate"),
        ("dup", BY_TIME, 4, 3, 1, "4 duplicate"),
    ],
)
def test_time_orders_rows_and_gaps_end_episodes(name, settings, rows, usable, episodes, note):
    log = load_log(LOGS / name, **settings)
    assert log.observation.ravel().tolist() == [20.5 + row for row in range(rows)]
    assert (log.usable().sum(), log.last.sum()) == (usable, episodes)
    assert (log.next_observation == log.observation + 1)[log.usable()].all()
    assert note in notes(log)


def test_a_temperature_named_t_orders_nothing():
    log = load_log(LOGS / "t_is_temp.csv", columns={"observation": "flow", "action": "valve"})
    assert log.reward.tolist() == [-1, -2, -3, -4, -5]


def test_a_simulations_time_named_t_orders_shuffled_rows(read):
    log = read("t,obs,action,reward\n" + "".join(f"{step / 20},{step},0.5,1\n" for step in (4, 2, 9, 3, 5)))
    assert log.observation.ravel().tolist() == [2, 3, 4, 5, 9]


def test_a_pair_in_round_brackets_is_no_negative_number():
    with pytest.raises(UserError, match="can be a vector or a negative number"):
        load_log(LOGS / "pairs.csv")


def test_a_pattern_leaves_out_the_action_and_naming_it_twice_is_refused():
    log = load_log(LOGS / "leak.csv", columns={"observation": "TIC101.*", "action": "TIC101.OP"})
    assert (log.columns["observation"], log.warnings) == (["TIC101.PV", "TIC101.SP"], [])
    with pytest.raises(UserError, match=r"TIC101\.OP is both an observation and the action"):
        load_log(LOGS / "leak.csv", columns={"observation": ["TIC101.PV", "TIC101.OP"], "action": "TIC101.OP"})


def test_names_need_no_unit_and_keep_it():
    log = load_log(LOGS / "units.csv", columns={"observation": "Zone Temp", "action": "Valve"})
    assert (log.observation.ravel().tolist(), log.guessed_bounds) == ([20.5, 21.5], True)
    entry = {"name": "Zone Temp (°C)", "short": "Zone Temp", "unit": "°C", "path": [], "index": 0}
    assert log.names["observation"] == [entry | {"categories": None, "expression": None, "tensor": "observation"}]
    assert log.names["action"][0]["unit"] == "%"


def test_a_frozen_sensor_is_named():
    (frozen,) = load_log(LOGS / "sentinel.csv", missing="previous").warnings
    assert "obs_flow froze at 3.3" in frozen


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000+01:00",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M:%S",
        "%d-%b-%y %H:%M",
    ],
)
def test_local_spellings_of_a_time(read, spelling):
    times = quarters(8, datetime(2025, 3, 12, 23))
    log = read(timed([f"{time:{spelling}}" for time in times[::-1]]), **BY_TIME)
    assert (log.observation.ravel().tolist(), log.period, log.last.sum()) == ([7, 6, 5, 4, 3, 2, 1, 0], 900, 1)


@pytest.mark.parametrize(("order", "period"), [("day_first", 1), ("month_first", 28), ("%d/%m/%Y", 1)])
def test_day_and_month_are_never_guessed(read, order, period):
    content = timed(["01/03/2025", "02/03/2025", "03/03/2025"])
    with pytest.raises(UserError, match=r"could be swapped.*data\.date_format=day_first"):
        read(content, **BY_TIME)
    assert read(content, date_format=order).period == period * 86_400


@pytest.mark.parametrize(
    ("unit", "times"), [("unix", [1.7e9, 1.7e9 + 900]), ("unix_ms", [0, 9e5]), ("excel", [45_000, 45_000 + 1 / 96])]
)
def test_times_may_be_counted(read, unit, times):
    assert read(timed(times), date_format=unit).period == 900


def test_one_late_date_settles_the_order_and_a_mix_is_refused(read):
    days = [f"{datetime(2025, 3, 8) + timedelta(days):%m/%d/%Y}" for days in range(30)]
    log = read(timed(days), **BY_TIME)
    assert (log.period, log.last.sum(), len(log)) == (86_400, 1, 30)
    with pytest.raises(UserError, match=r"line 32.*day and month are swapped"):
        read(timed([*days, "20/04/2025"]), **BY_TIME)


def test_date_and_time_may_be_two_columns(read):
    rows = "".join(f"{time:%d.%m.%Y;%H:%M};1,5;0,5;1\n" for time in quarters(4, datetime(2025, 3, 14, 23, 30)))
    log = read("Date;Time;obs;action;reward\n" + rows)
    assert (log.columns["step"], log.period, log.last.sum()) == (["Date", "Time"], 900, 1)


def test_a_row_of_totals_is_skipped_and_counted(read):
    log = read(timed(quarters(3)) + ",3,1.5,3\n", **BY_TIME)
    assert len(log) == 3 and "totals" in notes(log)


def test_two_readings_of_one_moment_are_refused_or_cut(read):
    times = quarters(6)
    content = timed([*times[:3], *times[2:]])
    with pytest.raises(UserError, match=r"line 5.*repeats.*line 4"):
        read(content, **BY_TIME)
    assert read(content, missing="cut").observation.ravel().tolist() == [0, 1, 4, 5, 6]


def test_a_fault_is_placed_in_its_own_daily_file():
    Path("days").mkdir()
    for day, values in enumerate([[1, 2], [3, "Bad"], [5, 6]]):
        Path(f"days/{day}.csv").write_text(timed(quarters(6)[2 * day : 2 * day + 2], values))
    with pytest.raises(UserError, match=r"1\.csv, line 3, column obs: 'Bad'"):
        load_log("days", **BY_TIME)
    assert load_log("days", missing="previous").observation.ravel().tolist() == [1, 2, 3, 3, 5, 6]


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "Bad Input", "inf"])
def test_dead_cells(read, cell):
    content = timed(quarters(6), [1, 2, cell, 4, 5, 6])
    with pytest.raises(UserError, match=r"line 4, column obs: .*data\.missing"):
        read(content, **BY_TIME)
    assert read(content, missing="previous").observation.ravel().tolist() == [1, 2, 2, 4, 5, 6]
    log = read(content, missing="cut")
    assert log.observation[log.usable()].ravel().tolist() == [1, 4, 5]
    assert log.next_observation[log.usable()].ravel().tolist() == [2, 5, 6]


def test_a_value_is_not_held_across_a_gap(read):
    times = quarters(30)
    log = read(timed(times[:3] + times[-3:], [1, 2, 3, "", 5, 6]), missing="previous")
    assert log.observation.ravel().tolist() == [1, 2, 3, 5, 6]


def test_text_becomes_categories(read):
    log = load_log(LOGS / "onoff.csv")
    assert (log.action_space, log.action.tolist()) == (spaces.Discrete(2), [1, 0, 1])
    assert log.names["action"][0]["categories"] == ["OFF", "ON"]
    content = "obs_mode,obs_t,action,reward\nEco,1,0.5,1\nboost,2,0.25,1\nECO,3,0.5,1\nEco,4,0.5,1\n"
    log = read(content)
    assert log.observation["categories"].tolist() == [1, 0, 1, 1]
    assert [(entry["name"], entry["path"], entry["categories"]) for entry in log.names["observation"]] == [
        ("obs_mode", ["categories"], ["boost", "Eco"]),
        ("obs_t", ["numbers"], None),
    ]
    fixed = read(content, categories={"obs_mode": ["Eco", "Off", "Boost"]})
    assert (fixed.observation["categories"].tolist(), fixed.observation_space["categories"].n) == ([0, 2, 0, 0], 3)
    with pytest.raises(UserError, match=r"line 3.*'boost' is not one of the known categories"):
        read(content, categories={"obs_mode": ["Eco"]})


def test_a_workbook_with_a_sheet_for_each_month():
    book, times = openpyxl.Workbook(), quarters(6)
    book.active.append(["Exported by the historian"])
    for name, rows in {"April": range(3, 6), "March": range(3)}.items():
        sheet = book.create_sheet(name)
        for cells in (["Boiler 2"], [], HEADER.strip().split(","), *([times[i], i + 0.5, 0.25, i] for i in rows)):
            sheet.append(cells)
    book.save("log.xlsx")
    log = load_log("log.xlsx", **BY_TIME)
    assert (log.observation.ravel().tolist(), log.period) == ([0.5, 1.5, 2.5, 3.5, 4.5, 5.5], 900)
    assert load_log("log.xlsx", sheet="April").reward.tolist() == [3, 4, 5]
    book["March"]["B5"] = "Bad"
    book.save("log.xlsx")
    with pytest.raises(UserError, match="sheet March, row 5, column obs"):
        load_log("log.xlsx", **BY_TIME)


MASKED = "obs,action,reward,done,action_mask_0,action_mask_1,action_mask_2\n1,0,1,0,1,0,1\n2,1,1,1,0,1,1\n"


@pytest.mark.parametrize("env", [None, (spaces.Box(-9, 9, (1,)), spaces.Discrete(3))])
def test_mask_columns_are_used(read, env):
    log = read(MASKED, spaces=env)
    assert log.action_space == spaces.Discrete(3)
    assert log.observation["action_mask"].tolist() == [[1, 0, 1], [0, 1, 1]]
    assert log.next_observation["action_mask"][0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_endless_line_is_refused_with_the_limit(read, monkeypatch, suffix):
    monkeypatch.setattr(text_file, "LONGEST_LINE", 1 << 20)
    with pytest.raises(UserError, match="more than 1 MB, which is the limit"):
        read(gzip.compress(b"1" * (3 << 20)), f"log.{suffix}.gz")


def test_a_wide_table_keeps_its_order(read):
    values = np.arange(3 * 1500).reshape(3, -1)
    header = ",".join(f"obs_{index}" for index in range(1500)) + ",action,reward\n"
    log = read(header + "".join(",".join(map(str, row)) + ",0.5,1\n" for row in values))
    assert (log.observation == values).all()


@pytest.mark.parametrize("saved_in_excel", [0, 1])
def test_a_day_in_a_workbook_is_read_with_the_others_and_a_copy_is_not(saved_in_excel):
    Path("export").mkdir()
    for day in range(3):
        rows = [(datetime(2025, 3, 1 + day, 12 * half), day + half / 2 + 0.125, 0.5, 1) for half in range(2)]
        book = openpyxl.Workbook()
        for row in [HEADER.strip().split(","), *rows]:
            book.active.append(row)
        book.save(f"export/day {day}.xlsx")
        if day != saved_in_excel:
            lines = [f"{time:%d.%m.%Y %H:%M};{str(value).replace('.', ',')};0,5;1\n" for time, value, *_ in rows]
            Path(f"export/day {day}.csv").write_text(HEADER.replace(",", ";") + "".join(lines))
    book.save("export/summary.xlsx")
    log = load_log("export", delimiter=";", **BY_TIME)
    assert log.observation[:, 0].tolist() == [step / 2 + 0.125 for step in range(6)] and log.last.sum() == 1
    assert "not used: summary.xlsx. If" in log.warnings[0] and "save them as .csv" in log.warnings[0]


def test_times_are_shown_as_logged_after_the_repeated_hour_and_whole_files_are_in_order():
    times = quarters(120, datetime(2025, 10, 26))
    times = times[:12] + times[8:100] + times[104:]
    values = [7.5 if 64 <= row < 84 else row for row in range(len(times))]
    Path("export").mkdir()
    Path("export/b.csv").write_text(timed(times[:50], values[:50]))
    Path("export/a.csv").write_text(timed(times[50:], values[50:]))
    facts, log = survey_facts(survey(FileSettings(path="export"))), load_log("export", **BY_TIME)
    assert (facts["end"], facts["gaps"][0]["after"]) == (str(times[-1]), str(times[103]))
    assert f"after {times[103]}" in notes(log) and "out of order" not in notes(log)
    assert f"20 rows from {times[64]}" in log.warnings[0] and log.warnings == facts["warnings"]
