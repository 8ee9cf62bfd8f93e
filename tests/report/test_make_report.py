import json
import os
import shutil
from pathlib import Path

import pytest

from lightsac.core.errors import UserError
from lightsac.report.data_frame import load_runs
from lightsac.report.folder import LIST, write_files
from lightsac.report.make import make_report

EARLIER = {
    "report.md": b"# Report\n",
    "report.tex": rb"% Needs \usepackage{booktabs,graphicx}",
    "report.html": b"<title>lightsac report</title>",
    "curves.png": b"\x89PNG",
    "paper/a.pdf": b"%PDF",
}
NEW = dict.fromkeys(EARLIER, b"new")


class Folder:
    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return str(self.path)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*.*")}


def test_a_report_from_python_holds_its_tables_and_paths_and_shows_itself(write_run):
    runs = [Folder(write_run([1, 10])), write_run([1, 30], seed=1)]
    report = make_report(runs, "out", methods={"sac": "<Ours>"})
    assert report.tables["Returns"][0]["Last return"] == "20.0 ± 14.1" and report.summary[0]["return_mean"] == 20
    assert {*report.paths, LIST} == set(contents("out")) and report.paths["report.md"] == Path("out/report.md")
    assert "<Ours>" in repr(report)
    shown = report._repr_html_()
    assert "&lt;Ours&gt;" in shown and "<img" in shown and "<html" not in shown
    assert load_runs(runs).seed.nunique() == 2


def test_without_out_nothing_is_written(write_run):
    assert make_report(write_run([]), out=None).paths == {} and os.listdir() == ["runs"]


def test_a_report_never_replaces_the_users_file(write_run):
    write_run([])
    Path("report").mkdir()
    Path("report/report.tex").write_text("My thesis")
    with pytest.raises(UserError, match=r"report\.tex in report.*--out"):
        make_report("runs")
    assert contents("report") == {"report.tex": b"My thesis"}


def test_its_own_files_are_replaced_until_they_are_edited():
    out = Path("out")
    write_files(out, {"report.md": b"first", "paper/a.tex": b"first"})
    write_files(out, {"report.md": b"second"})
    write_files(out, {"report.md": b"third", "paper/a.tex": b"third"})
    (out / "paper/a.tex").write_text("edited")
    before = contents(out)
    with pytest.raises(UserError, match=r"replace paper/a\.tex in"):
        write_files(out, {"report.md": b"fourth", "paper/a.tex": b"fourth"})
    assert contents(out) == before and before["report.md"] == b"third"


def test_a_link_is_the_users():
    write_files(Path("out"), {"report.md": b"first"})
    Path("out/report.md").rename("kept.md")
    Path("out/report.md").symlink_to(Path("kept.md").resolve())
    with pytest.raises(UserError, match=r"report\.md"):
        write_files(Path("out"), {"report.md": b"second"})


@pytest.mark.parametrize("edited", [None, *EARLIER])
def test_a_report_from_before_the_list_is_replaced_unless_it_was_edited(edited):
    out = Path("out")
    (out / "paper").mkdir(parents=True)
    for order, (name, content) in enumerate(EARLIER.items()):
        (out / name).write_bytes(content)
        os.utime(out / name, (0, 1e9 + order / 100 + (60 if name == edited else 0)))
    if edited:
        with pytest.raises(UserError, match=edited):
            write_files(out, NEW)
        assert contents(out) == EARLIER
    else:
        write_files(out, NEW)
        assert contents(out).items() > NEW.items()


def test_unlike_code_is_kept_apart_until_it_is_ignored(write_run, report):
    for seed, version in enumerate("aaab"):
        write_run(seed=seed, code={"hash": version * 16, "modules": {"my_loss": version, "my_env": "e"}})
    result = report()
    assert {x.label: len(x.runs) for x in result.groups} == {"sac code=aaaaaaaa": 3, "sac code=bbbbbbbb": 1}
    assert "2 versions of your own code (my_loss)" in result.notes[0]
    assert [len(group.runs) for group in report(ignore=["code"]).groups] == [4]


def test_clipped_scores_of_format_1_are_kept_apart_from_unclipped_ones(report):
    stored = Path(__file__).parents[1] / "stored/release-1-more/clip_reward"
    for seed, version in enumerate([1, 2]):
        run = shutil.copytree(stored, f"runs/{version}", ignore=shutil.ignore_patterns("checkpoints"))
        results = json.loads(Path(run, "results.json").read_text()) | {"format_version": version, "seed": seed}
        Path(run, "results.json").write_text(json.dumps(results))
    result = report()
    assert {"scored_after" in x.task_name: len(x.runs) for x in result.groups} == {False: 1, True: 1}
    assert "scored the rewards after ClipReward" in result.notes[0]


def test_scores_of_shorter_episodes_are_another_task(write_run, report):
    write_run(config={"eval.max_steps": 20})
    write_run(seed=1, config={"eval.max_steps": 100_000, "env.resume": "reset", "eval.episodes": 3})
    write_run(seed=2, config={"env.resume": "replay", "apex.timeout": 5})
    assert {x.task_name: len(x.runs) for x in report().groups} == {"Hopper-v5": 2, "Hopper-v5 eval.max_steps=20": 1}


def test_a_stand_in_is_named_and_gets_no_published_score(write_run, report, dataset):
    data = dataset("lightsac/hopper-medium-v0", "local")
    write_run(algo="td3_bc", dataset=data, step_unit="updates", config={"data.id": "mujoco/hopper/medium-v0"})
    result = report()
    assert result.notes[0].startswith("Not trained on mujoco/hopper/medium-v0 (lightsac/hopper-medium-v0")
    assert not result.published


def test_a_requirement_that_a_real_run_does_not_meet_is_noted(report):
    from lightsac.datasets.sources import file
    from lightsac.datasets.sources.minari_write import write
    from tests.helpers import train

    Path("log.csv").write_text("obs,action,reward,terminated\n" + "0,0.5,1,0\n1,0.25,2,1\n" * 5)
    about = write(file.load("log.csv"), "report/needy-v0", "") / "data/metadata.json"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"requirements": ["numpy==0.1"]}))
    train("algo=bc", "data=minari", "data.id=report/needy-v0", "net.hidden=[4]", "steps=1", run_dir="runs/a")
    (note,) = report().notes
    assert note.startswith("A requirement of the data is not met") and "numpy==0.1" in note
