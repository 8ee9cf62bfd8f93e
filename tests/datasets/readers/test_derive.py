import re
from pathlib import Path

import duckdb
import pytest

from lightsac.core.errors import UserError
from lightsac.tables import sql

EXPORT = """\
Timestamp,Zone Temp (°C),Mode,Valve (%)
2025-03-01 06:00,20,Eco,10.5
2025-03-01 06:15,22,Eco,20
2025-03-01 06:30,25,Boost,30
2025-03-09 09:00,17,Eco,40
2025-03-09 09:15,18,Boost,50
2025-03-09 09:30,21,Eco,60
"""


@pytest.fixture
def derive(read):
    def derive(expressions, observation=("Zone Temp",), content=EXPORT, **settings):
        columns = {"observation": list(observation), "action": "Valve"}
        return read(content, columns=columns, derive=expressions, **settings)

    return derive


def test_lead_never_crosses_a_gap(derive):
    log = derive({"reward": '-abs(lead("Zone Temp") - 21)'})
    assert log.reward.tolist() == [-1, -4, -3, 0]
    assert log.next_observation.ravel().tolist() == [22, 25, 18, 21]
    assert log.last.tolist() == [False, True, False, True] and log.usable().all()


def test_lag_never_crosses_a_gap(derive):
    log = derive({"before": "lag(Valve)", "reward": 1}, ["before"])
    assert log.observation.ravel().tolist() == [10.5, 20, 40, 50]
    log = derive({"before": "coalesce(lag(Valve, 2), 0)", "reward": 1}, ["before"])
    assert log.observation.ravel().tolist() == [0, 0, 10.5, 0, 0, 40]


def test_a_time_limit_is_no_gap(derive):
    log = derive({"reward": 'lead("Zone Temp")'}, time_limit=1)
    assert log.reward.tolist() == [22, 25, 18, 21] and log.usable().all()


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("hour(Timestamp) + minute(Timestamp) / 60", [6, 6.25, 6.5, 9, 9.25, 9.5]),
        ("CASE WHEN Mode = 'Boost' THEN 2 ELSE 1 END", [1, 1, 2, 1, 2, 1]),
        ('"Zone Temp" BETWEEN 20 AND 22', [1, 1, 0, 0, 0, 1]),
        ('greatest("zone temp" - 21, 0) ** 2', [0, 1, 16, 0, 0, 0]),
        ("if(Mode IN ('Eco'), Valve, 0)", [10.5, 20, 0, 40, 0, 60]),
        ("coalesce(epoch(Timestamp - lag(Timestamp)), 0)", [0, 900, 900, 0, 900, 900]),
    ],
)
def test_expressions(derive, expression, values):
    assert derive({"reward": expression}).reward.tolist() == values


def test_a_derived_flag_ends_episodes(derive):
    log = derive({"reward": 1, "terminated": '"Zone Temp" = 22'})
    assert log.terminated.tolist() == [False, True, False, False, False, False]


def test_a_sentinel_becomes_a_dead_cell(derive):
    expressions = {"Zone Temp (°C)": 'nullif("Zone Temp", -9999)', "reward": 'greatest("Zone Temp", 0)'}
    content = EXPORT.replace(",22,", ",-9999,")
    with pytest.raises(UserError, match=r"line 3.*data\.missing"):
        derive(expressions, content=content)
    assert derive(expressions, content=content, missing="previous").reward.tolist() == [20, 20, 25, 17, 18, 21]
    assert derive(expressions, content=content, missing="cut").reward.tolist() == [20, 25, 17, 18, 21]


def test_a_name_stays_a_name(derive):
    name = """x"); DROP TABLE t; -- ' $1"""
    quoted = '"' + name.replace('"', '""') + '"'
    log = derive({"reward": f"2 * {quoted}"}, [name], EXPORT.replace("Zone Temp (°C)", quoted))
    assert log.reward.tolist() == [40, 44, 50, 34, 36, 42]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("(SELECT count(*) FROM read_csv('log.csv'))", "subquery"),
        ("1 FROM 'log.csv'", "one expression"),
        ("1; COPY (SELECT 1) TO 'written.csv'", "cannot be used"),
        ("getenv('HOME')", "no function getenv"),
        ("random()", "no function random"),
        ("max(Valve)", "Use greatest"),
        ("lead(Valve) OVER ()", "without OVER"),
        ("lead(Valve, -1)", "lead(x, N)"),
        ('"Zone Tmp"', "Did you mean Zone Temp"),
        ("Zone Temp - 21", "double quotes"),
        ("Mode + 1", "data.derive.reward"),
        ("1 / (Valve - 20)", "line 3"),
        ("1+" * 6000 + "1", "the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_derived_is_refused(derive, expression, message):
    with pytest.raises(UserError, match=re.escape(message)):
        derive({"reward": expression})
    assert not Path("written.csv").exists()


def test_the_database_itself_reaches_no_file():
    Path("log.csv").write_text(EXPORT)
    with pytest.raises(duckdb.PermissionException):
        sql.query("SELECT * FROM read_csv('log.csv')")


def test_an_observation_cannot_look_ahead_and_no_expression_is_idle(derive):
    with pytest.raises(UserError, match="looks into the future"):
        derive({"ahead": 'lead("Zone Temp")', "twice": "2 * ahead", "reward": 1}, ["twice"])
    with pytest.raises(UserError, match=r"data\.derive\.spare has no role"):
        derive({"spare": "Valve", "reward": 1})
