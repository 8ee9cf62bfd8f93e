import gzip

import numpy as np
import pytest

from lightsac.core.errors import UserError

HEADER = "obs_0,obs_1,action,reward,done\n"
BODY = "0.5,1200.25,-0.25,1.5,false\n0.75,-3,0.5,2,true\n1.25,4,0.125,-1.5,false\n1.5,5,0.25,3,true\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(template, text=CLEAN):
    return "".join(template.format(line) + "\n" for line in text.splitlines())


AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": "# " + CLEAN.replace(",", " "),
    "decimal commas": GERMAN,
    "german spreadsheet": GERMAN.replace("1200", "1.200").replace("true", "WAHR").replace("false", "FALSCH"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "thin spaces": GERMAN.replace("1200", "1\u202f200"),
    "separator line": "sep=;\n" + GERMAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": ("Kühler °C\n" + CLEAN).encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "upper case": CLEAN.upper(),
    "ticks": CLEAN.replace("true", "x").replace("false", ""),
    "title": "Pump log, line 2\nExported 2024\n\n" + CLEAN,
    "padded title": "Pump log,March,,,\n,,,,\n" + CLEAN,
    "units": HEADER + "°C,1/s,%,-,\n" + BODY,
    "units in names": CLEAN.replace("reward", "Reward (EUR)").replace("obs_0", "Obs 0 [m]"),
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,\n  \n"),
    "remarks": CLEAN.replace("true\n", "true\n# shift change\n") + "End of the report\n",
    "totals": CLEAN + "Total,,,5,\n",
    "repeated header": CLEAN.replace("true\n1.25", f"true\n{HEADER}1.25"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": each_line('"{}"').replace(",", '","'),
    "trailing delimiter": each_line("{},"),
    "trailing delimiter in rows": HEADER + each_line("{},", BODY),
    "text over lines": "note," + HEADER + each_line('"hot,\n""open""",{}', BODY),
    "text after quotes": "note," + HEADER + each_line('"Main" valve,{}', BODY),
    "a spare delimiter in one row": CLEAN.replace("2,true", "2,true,,"),
    "inch sign": "note," + HEADER + '2" pipe' + each_line(",{}", BODY),
    "typographic minus": CLEAN.replace("-", "−"),
    "accounting minus": CLEAN.replace("-3", "(3)").replace("-1.5", "1.5-"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    log = read(AS_SAVED[form])
    assert log.observation.tolist() == [[0.5, 1200.25], [0.75, -3], [1.25, 4], [1.5, 5]]
    assert log.action.tolist() == [[-0.25], [0.5], [0.125], [0.25]]
    assert log.reward.tolist() == [1.5, 2, -1.5, 3]
    assert log.terminated.tolist() == [False, True, False, True]
    assert log.observation.dtype == log.action.dtype == log.reward.dtype == np.float32


def test_a_compressed_file_outgrows_its_estimate(read):
    log = read(gzip.compress((HEADER + BODY * 30_000).encode()), "log.csv.gz")
    assert log.reward.tolist() == [1.5, 2, -1.5, 3] * 30_000


def test_a_first_accent_may_come_late(read):
    text = "obs,action,reward\n" + "Eco,0.5,1\n" * 120_000 + "Störung,0.25,1\n"
    for encoding in ("cp1252", "utf-8"):
        assert read(text.encode(encoding)).names["observation"][0]["categories"] == ["Eco", "Störung"]


def test_skipped_lines_are_counted_with_their_reasons(read):
    notes = read(f"Title\n{CLEAN}\n,,,,\n# remark\n{CLEAN}").notes
    assert notes[0] == (
        "Lines skipped in log.csv: 1 above the header, 1 of remarks, "
        "2 with no value in any column that is used, 1 that repeat the header."
    )


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1e99", "N/A", "#DIV/0!", "x", "about 2"])
def test_a_bad_value_is_refused_by_file_line_and_column(read, cell):
    with pytest.raises(UserError, match=r"log\.csv, line 8, column reward: "):
        read("Title\n" + CLEAN.replace("true\n1.25", "true\n\n# remark\n,,,,\n1.25").replace("-1.5", cell))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,2,0.", r"line 6: '1,2,0\.' has 3 cells where the other rows have 5"),
        (CLEAN + '1,2,0.5,"3,true\n', "never closed"),
        (CLEAN.replace("\n", ",a\n").replace("true,a", 'true,"a', 1), "line 3: a quote is never closed"),
        ((CLEAN + "# °C\n").encode() + "# °C\n".encode("cp1252"), "data.encoding=cp1252"),
        (CLEAN.encode("utf-16-le"), "data.encoding=utf-16-le"),
        (CLEAN.replace("2,true", "2,2"), "line 3, column done: 2 is not a flag"),
        (CLEAN.replace("2,true", "2,"), "line 3, column done: the flag is missing"),
        (GERMAN.replace("0,75", "0.75"), r"line 3, column obs_0: .*data\.decimal"),
        (CLEAN.replace("obs_1", "obs_0"), "2 columns named 'obs_0'"),
        (BODY, "has no header"),
        (HEADER, "no rows of data"),
        ("", "is empty"),
        (b"PK\3\4\0\0\1\0\0\7xl/worksheets", "is not text"),
    ],
)
def test_a_broken_file_is_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(("decimal", "value"), [("point", 1.25), ("comma", 1250)])
def test_a_doubtful_decimal_mark_is_asked_for(read, decimal, value):
    text = "obs;action;reward\n1.250;60;1\n2.500;70;1\n"
    with pytest.raises(UserError, match=r"1\.250 can be .* data\.decimal"):
        read(text)
    assert read(text, decimal=decimal).observation[0, 0] == value


def test_the_first_decimal_comma_may_come_late(read):
    assert read("obs;action;reward\n" + "1;60;0\n" * 180_000 + "2;70;0,5\n").returns().tolist() == [0.5]


def test_the_dialect_can_be_given(read):
    text = "a:b:c:d\nobs:action:reward:ёж\n1:0.5:2:7\n2:0.25:3:8\n".encode("cp1251")
    log = read(text, delimiter=":", header_line=2, encoding="cp1251", columns={"reward": "ёж"})
    assert log.reward.tolist() == [7, 8]


@pytest.mark.parametrize("cell", ['"[{0}, 2.5]"', "[ {0}  2.5 ]", '"({0}, 2.5)"'])
def test_a_cell_may_hold_a_vector(read, cell):
    log = read(f"obs,action,reward\n{cell.format(1)},0.5,1\n{cell.format(3)},0.25,1\n")
    assert log.observation.tolist() == [[1, 2.5], [3, 2.5]]


@pytest.mark.parametrize(("decimal", "marks"), [("comma", ",."), ("point", ".,")])
def test_a_decimal_with_the_other_mark_is_not_taken_for_thousands(read, decimal, marks):
    def observed(cells, **settings):
        text = "obs;action;reward\n" + "".join(f"{cell};0,5;1,5\n" for cell in cells.split())
        return read(text.translate(str.maketrans(",.", marks)), **settings)

    for cells in ("2,64 2,1 2.345 2,9", "2,64 -999,9 2.340 2.810 2.120", "2 3 2.345", "0,5 480,2 2.345"):
        with pytest.raises(UserError, match=f"line 4, column obs: '2.34.' can be a decimal.*data.decimal={decimal}"):
            observed(cells)
    for cells in ("980 12 1.150 25.000", "0 0 1.150", "2,5 1.234,5 1.150", "1.200 3.400 1.150", "980,5 990 1.150"):
        assert observed(cells).observation[2] == 1150
    log = observed("2,64 2,1 2.345", decimal=decimal)
    assert log.observation[2] == 2345 and "makes 2345, far from" in " ".join(log.notes)
