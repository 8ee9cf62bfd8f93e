"""Every command in the manual is run or composed, and every link leads somewhere."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import lightsac
from lightsac.__main__ import COMMANDS, main
from tests.helpers import assert_same_training, metrics, results
from tests.manual import assert_it_composes, lightsac_arguments, run_blocks, shell_lines

ROOT = Path(__file__).parents[1]
PAGES = {file.name: file for file in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
RUN_WHOLE = ("tutorial.md", "extending.md", "python.md", "robots.md")
SHORT = ["steps=40", "algo.batch_size=16"]


def blocks(page):
    """Each fenced block's language and text, and the file that the sentence before it says to save it in."""
    pattern = r"(?:`([\w/.]+\.(?:py|yaml))`:\n\n)?```(\w+)\n(.*?)```"
    return re.findall(pattern, PAGES[page].read_text(), re.S)


def run_page(page, shorten, monkeypatch):
    return run_blocks(blocks(page), shorten, monkeypatch)


def test_an_outside_algorithm_network_callback_wrapper_and_source(monkeypatch, capsys):
    def shorten(arguments):
        online = ["learning_starts=20", "eval.episodes=1"] * ("algo=iql" not in arguments)
        return arguments if arguments[0] in COMMANDS else arguments + SHORT + online

    ddpg, *_ = run_page("extending.md", shorten, monkeypatch)
    assert f"return {results('runs/ddpg')['return_mean']:,.1f}" in capsys.readouterr().out.partition("Saved in")[2]
    assert re.search(r"(?s)\| ddpg .*\| sac ", Path("report/report.md").read_text())
    assert float(metrics("runs/ddpg")[-1]["policy/weight_norm"]) > 0
    assert (results("runs/tank")["dataset"]["id"], results("runs/gated")["updates"]) == ("tank", 20)
    main([*ddpg, "steps=60"])
    main([*ddpg, "steps=60", "run_dir=whole"])
    assert_same_training("runs/ddpg", "whole")
    del sys.modules["my_research"], sys.modules["my_layers"], sys.modules["my_data"]


def test_the_python_page_runs_and_lists_the_public_names(monkeypatch):
    run_page("python.md", None, monkeypatch)
    first_cells = re.findall(r"^\| (`.*?) \|", PAGES["python.md"].read_text().partition("## The public")[2], re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == set(lightsac.__all__)
    assert all(getattr(lightsac, name).__name__ == name for name in lightsac.__all__)


def test_the_robots_page_goes_from_demonstrations_to_an_export(monkeypatch):
    def shorten(arguments):
        if arguments[0] in COMMANDS:
            return ["2" if word == "200" else word for word in arguments]
        return [*arguments, "steps=12", "eval.episodes=2", "algo.batch_size=8", "net.hidden=[8]"]

    monkeypatch.setattr(sys, "argv", ["record.py", "demos", "--episodes", "4"])
    runpy.run_path(ROOT / "experiments/robots/record.py", run_name="__main__")
    run_page("robots.md", shorten, monkeypatch)
    assert results("runs/tuned")["updates"] > 0
    assert results("runs/tuned")["dataset"]["hash"] == results("runs/clone")["dataset"]["hash"]


OTHERS = {shlex.join(words): words for page in PAGES if page not in RUN_WHOLE for words in shell_lines(blocks(page))}


@pytest.mark.parametrize("words", OTHERS.values(), ids=OTHERS)
def test_a_command_composes(words, monkeypatch, capsys):
    arguments = lightsac_arguments(words)
    if arguments is None:  # the set-up, which .ci/run runs, or one of the project's scripts
        scripts = [word for word in words if word.startswith("experiments/")]
        assert (ROOT / scripts[0]).is_file() if scripts else ".venv" in " ".join(words)
        assert not scripts or not scripts[0].endswith(".sh") or words[-1] in (ROOT / scripts[0]).read_text()
        return
    assert_it_composes(arguments, monkeypatch, capsys)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "experiments/results").iterdir()))
def test_a_stored_result_is_in_the_manual(folder):
    assert any(f"](../experiments/results/{folder}/" in file.read_text() for file in PAGES.values())


@pytest.mark.parametrize("page", PAGES)
def test_a_page_shows_an_example_before_any_table(page):
    assert "```" in PAGES[page].read_text().partition("\n|")[0]
