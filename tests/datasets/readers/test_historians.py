"""What historians write: long tables, values on change, files of several periods, and their clocks."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lightsac.core.errors import UserError
from lightsac.datasets.audit.survey import survey, survey_facts
from lightsac.datasets.sources import load_log
from lightsac.settings.data import FileSettings

LOGS = Path(__file__).parents[1] / "logs/historians"
KILN = {"observation": ["Kiln_T", "Kiln_SP"], "action": "Gas_Cmd"}
LONG = {"tag": "Point", "value": "Reading"}


def load(data, observation, action, step=None, **settings):
    columns = {"observation": observation, "action": action} | ({"step": step} if step else {})
    data = LOGS / data if isinstance(data, str) else data
    return load_log(data, columns=columns, **{"derive": {"reward": 1}} | settings)


def times(count, period, start="2026-01-05"):
    return pd.date_range(start, periods=count, freq=period)


def folder(**frames):
    Path("plant").mkdir()
    for name, columns in frames.items():
        pd.DataFrame(columns).to_csv(f"plant/{name}.csv", index=False)
    return Path("plant")


@pytest.mark.parametrize("name", ["long_tags.csv", "long_tags_with_trailer.csv"])
def test_a_long_table(name):
    log = load(name, **KILN, long=LONG, hold=["Kiln_SP"])
    assert (len(log), log.last.sum(), log.period) == (120, 1, 10)
    assert log.observation[:, 1].tolist() == [810] * 40 + [815] * 40 + [820] * 40
    assert (log.observation[1, 0], log.action[1, 0]) == (np.float32(811.2), np.float32(45.7))
    with pytest.raises(UserError, match=r'data\.long=\{tag: "Point", value: "Reading"\}'):
        load(name, **KILN)
    assert survey(FileSettings(path=str(LOGS / name))).proposed == {"long": LONG, "hold": ["Kiln_SP"]}


def test_tags_with_times_of_their_own_never_bring_the_future():
    random, clock = np.random.default_rng(0), times(50, "10s")
    rows = [
        (tag, time + pd.Timedelta(milliseconds=int(random.integers(900))), step + 0.5)
        for step, time in enumerate(clock)
        for tag in ("level", "pump")
    ]
    frame = pd.DataFrame(rows, columns=["tag", "time", "value"])
    level, pump = (frame[frame.tag == tag] for tag in ("level", "pump"))
    expected = pd.merge_asof(pump, level, on="time").value_y.dropna().tolist()
    log = load(frame.sample(frac=1, random_state=0), "level", "pump", long={"tag": "tag", "value": "value"})
    assert log.observation.ravel().tolist() == expected and log.last.sum() == 1


def test_a_lost_or_bad_sample_of_a_tag_is_a_dead_cell():
    rows = [(tag, time, step + 0.5, "Good") for step, time in enumerate(times(12, "1min")) for tag in ("level", "pump")]
    frame = pd.DataFrame(rows, columns=["tag", "time", "value", "Quality"]).drop(6)
    long = {"tag": "tag", "value": "value"}
    with pytest.raises(UserError, match=r"level has no value at 2026-01-05 00:03:00.*data\.hold"):
        load(frame, "level", "pump", long=long)
    frame.loc[16, "Quality"] = "Bad"
    log = load(frame, "level", "pump", long=long, missing="cut")
    assert (log.observation.ravel() - 0.5).tolist() == [0, 1, 2, 4, 5, 6, 7, 9, 10, 11]


def test_a_file_for_each_tag():
    clock = times(4, "1min")
    path = folder(level={"time": clock, "value": [1, 2, 3, 4]}, pump={"time": clock, "value": [5.5, 6, 7, 8]})
    assert survey(FileSettings(path="plant")).proposed == {"long": {"value": "value"}}
    assert load(path, "level", "pump", long={"value": "value"}).observation.ravel().tolist() == [1, 2, 3, 4]


def test_a_column_that_is_written_on_change():
    roles = ["Duct Temp", "Fan Run"], "Coil Cmd"
    with pytest.raises(UserError, match=r'data\.hold=\["Fan Run"\]'):
        load("change_of_value.csv", *roles, missing="previous")
    log = load("change_of_value.csv", *roles, hold=["fan run"])
    frame = pd.read_csv(LOGS / "change_of_value.csv")
    assert log.observation[:, 1].tolist() == frame["Fan Run"].ffill()[frame["Coil Cmd (%)"].notna()].tolist()
    assert (len(log), log.last.sum()) == (286, 3)


def test_a_held_value_is_not_known_before_it_is_written_nor_after_a_fault():
    setting = [None, "1", None, "Bad", None, "2"]
    frame = pd.DataFrame({"time": times(6, "1min"), "pump": np.arange(6) + 0.5, "setting": setting})
    log = load(frame, "setting", "pump", hold="setting", missing="cut")
    assert (log.observation.ravel().tolist(), log.action.ravel().tolist()) == ([1, 1, 2], [1.5, 2.5, 5.5])


def test_a_value_is_held_within_its_episode():
    frame = pd.DataFrame({"episode": [1, 2] * 3, "step": [0, 0, 1, 1, 2, 2], "action": 0.5, "reward": 1})
    log = load_log(frame.assign(obs=[7, None, None, 9, None, None]), hold=["obs"])
    assert log.observation.ravel().tolist() == [7, 7, 7, 9, 9]


@pytest.mark.parametrize("hold", [None, ["Outside Temp"]])
def test_files_with_different_periods(hold):
    log = load("several_periods", ["Return Temp", "Outside Temp"], "Mix Valve", hold=hold)
    assert (len(log), log.last.sum(), log.period) == (360, 1, 60)
    assert log.observation[:, 1].tolist() == np.float32([4.0, 5.3, 6.6, 7.9, 9.2, 10.5]).repeat(60).tolist()


def test_a_slower_file_at_no_fixed_period_needs_hold():
    clock = times(30, "1min")
    path = folder(loop={"time": clock, "pump": 0.5}, events={"When": clock[[0, 3, 20, 22]], "mode": [0, 1, 2, 3]})
    with pytest.raises(UserError, match=r'data\.hold=\["mode"\]'):
        load(path, "mode", "pump")
    assert np.bincount(load(path, "mode", "pump", hold=["mode"]).observation[:, 0].astype(int)).tolist() == [
        3,
        17,
        2,
        8,
    ]


def test_an_action_that_is_written_on_change_does_not_set_the_steps():
    clock = times(30, "1min")
    path = folder(loop={"time": clock, "level": 1}, events={"time": clock[[0, 3, 20, 22]], "pump": [0.5, 1, 2, 3]})
    with pytest.raises(UserError, match=r'data\.hold=\["pump"\]'):
        load(path, "level", "pump")
    assert load(path, "level", "pump", hold=["pump"]).action[2:5, 0].tolist() == [0.5, 1, 1]


def test_the_repeated_hour_brings_no_value_from_the_future():
    def local(moments):
        return moments.tz_localize("UTC").tz_convert("Europe/Berlin").tz_localize(None)

    clock = times(32, "15min", "2025-10-25 22:00")
    events = [0, 14, 20]  # the second falls in the hour's second pass
    path = folder(loop={"time": local(clock), "pump": 0.5}, events={"time": local(clock[events]), "mode": events})
    log = load(path, "mode", "pump", hold=["mode"])
    assert log.observation.ravel().tolist() == [0] * 14 + [14] * 6 + [20] * 12


def test_files_side_by_side():
    log = load("side_by_side", ["room_temp", "co2"], "heat")
    assert (len(log), log.last.sum(), log.observation[1].tolist()) == (96, 1, [np.float32(20.29), 201])
    with pytest.raises(UserError, match="row by row, but they have 3 and 2 rows"):
        load(folder(a={"heat": [0.5, 1, 2], "x": 1}, b={"price": [1, 2], "y": 1}), "price", "heat")


def test_a_rounded_clock_has_no_gaps():
    log = load("rounded_clock.csv", "head", "pump")
    assert (len(log), log.last.sum(), log.period) == (600, 2, pytest.approx(1.05, abs=0.005))


@pytest.mark.parametrize(
    ("seconds", "episodes"),
    [
        (np.floor(0.95 * np.arange(300)), 1),
        (np.delete(np.arange(300), [7, 19, 90, 101, 180, 260, 267]), 8),  # rows that were lost
    ],
)
def test_repeated_ticks_are_rows_and_lost_rows_are_gaps(seconds, episodes):
    clock = pd.Timestamp("2026-01-05") + pd.to_timedelta(seconds, "s")
    log = load(pd.DataFrame({"time": clock, "head": np.arange(len(clock)), "pump": 0.5}), "head", "pump")
    assert (log.observation.ravel().tolist(), log.last.sum()) == (list(range(len(clock))), episodes)


def test_events_do_not_hide_a_stuck_sensor():
    facts = survey_facts(survey(FileSettings(path=str(LOGS / "stuck_sensor.csv"))))
    (warning,) = facts["warnings"]
    assert "Outside (°C) froze at 21 for 400 rows from 2026-04-15 08:00" in warning
    assert (facts["rows"], facts["gaps"], facts["proposed"]) == (700, [], {"hold": ["Pump Run"]})


@pytest.mark.parametrize("pattern", [None, "%d-%b-%y %I:%M:%S %p %Z"])
def test_the_names_of_time_zones(pattern):
    log = load("zone_abbreviations.csv", "Hall_T", "Damper_O", date_format=pattern)
    assert (len(log), log.last.sum(), log.period) == (96, 1, 3600)


@pytest.mark.parametrize("pattern", [None, "%m/%d %H:%M:%S", "month_first"])
def test_hour_24_without_a_year(pattern):
    derive = {"reward": 'hour("Date/Time")'}
    log = load("hour_24.csv", "LAB:Air*", "LAB:Cooling*", date_format=pattern, derive=derive)
    assert (len(log), log.last.sum(), log.period, log.reward[46:49].tolist()) == (144, 1, 1800, [23, 0, 0])


def test_a_file_without_a_header():
    log = load("no_header.csv", "temperature", "heater", "seconds", header=["seconds", "heater", "temperature"])
    assert (len(log), log.last.sum(), log.observation[0, 0]) == (100, 1, np.float32(294.99))
    with pytest.raises(UserError, match=r"has no header.*data\.header="):
        load("no_header_with_text.csv", "speed", "steering")
    names = ["centre", "left", "right", "steering", "throttle", "brake", "speed"]
    assert len(load("no_header_with_text.csv", "speed", "steering", header=names)) == 100
    with pytest.raises(UserError, match="has 2 names"):
        load("no_header.csv", "a", "b", header=["a", "b"])


@pytest.mark.parametrize("part", ["", "/data"])
def test_lerobots_padding_is_no_observation(part):
    log = load_log(f"{LOGS}/lerobot_padded{part}", derive={"reward": 0})
    assert (log.observation.shape, log.action.shape, log.last.sum()) == ((40, 3), (40, 2), 1)
    assert "meta/info.json is empty" in log.warnings[0]


def test_a_hidden_sheet_is_left_out():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Old")):
        for row in [["obs", "action", "reward"], *[[1, 0.5, 1]] * 10]:
            sheet.append(row)
    book["Old"].sheet_state = "hidden"
    book.save("log.xlsx")
    log = load_log("log.xlsx")
    assert len(log) == 10 and "Old (hidden)" in " ".join(log.notes)


def test_excels_serial_dates(read):
    text = "Timestamp,obs,action,reward\n" + "".join(f"{45_000 + row / 96:.6f},1,0.5,1\n" for row in (0, 1, 2, 9, 10))
    log = read(text)
    assert (log.last.sum(), log.period) == (2, pytest.approx(900, abs=0.1))
    with pytest.raises(UserError, match=r"^Timestamp holds times as plain numbers.*data\.date_format=excel"):
        read(text, derive={"reward": "hour(Timestamp)"})
    assert read(text, derive={"reward": "hour(Timestamp)"}, date_format="excel").reward.tolist() == [0, 0, 0, 2, 2]


def test_a_name_keeps_its_own_quotes(read):
    log = read('"it\'s ""q""",action,reward\n1,0.5,1\n2,0.5,1\n', columns={"observation": "it*"})
    assert log.columns["observation"] == ['it\'s "q"']


def scans(quality=192, late=0.0):
    stamps = times(60, "1min")
    level = {"tag": "level", "time": stamps + pd.to_timedelta(late, "s"), "value": 5 + np.arange(60) / 100}
    valve = {"tag": "valve", "time": stamps + pd.Timedelta(0.5, "s"), "value": np.arange(60) % 7 + 0.5}
    tags = [pd.DataFrame(level | {"Quality": quality}), pd.DataFrame(valve | {"Quality": 192})]
    pd.concat(tags).to_csv("scans.csv", index=False)
    return Path("scans.csv"), "level", "valve"


def test_a_value_with_a_bad_opc_code_is_dead():
    long = {"tag": "tag", "value": "value"}
    log = load(*scans(np.where(np.arange(60) == 30, 0, 192)), long=long, missing="previous")
    assert log.observation[29:32, 0].tolist() == pytest.approx([5.29, 5.29, 5.31])
    with pytest.raises(UserError, match="not OPC's"):
        load(*scans(np.where(np.arange(60) == 30, 1000, 192)), long=long)


def test_readings_that_just_miss_their_step_are_named():
    log = load(*scans(late=np.arange(60) % 2), long={"tag": "tag", "value": "value"})
    assert log.observation[:3, 0].tolist() == pytest.approx([5, 5, 5.02])
    assert "In 50% of the steps, level is stamped just after" in " ".join(log.warnings)


def test_a_held_tag_need_not_be_used():
    assert len(load("long_tags.csv", "Kiln_T", "Gas_Cmd", long=LONG, hold=["Kiln_SP"])) == 120
