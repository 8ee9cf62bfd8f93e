"""The tutorial's commands, and then the programs that deploy its controller."""

import runpy
import sys

from lightsac.__main__ import COMMANDS
from tests.manual import run_blocks, shell_lines
from tests.test_docs import ROOT, blocks


def test_the_tutorial_and_the_programs_that_deploy_its_controller(monkeypatch, capsys):
    def shorten(arguments):
        return arguments if arguments[0] in COMMANDS else [*arguments, "steps=20"]

    monkeypatch.setattr("lightsac.identification.hidden_units.UPDATES", 10)
    for block in blocks("tutorial.md"):
        for _, script, *arguments in (words for words in shell_lines([block]) if words[0] == "python"):
            monkeypatch.setattr(sys, "argv", [script, *arguments, "--days=25"])
            runpy.run_path(str(ROOT / script), run_name="__main__")
        run_blocks([block], shorten, monkeypatch)
    output = capsys.readouterr().out
    assert "Valve Feedback (%) moves with the action" in output and "It matches load_policy" in output
    _, exogenous, _, reward = next(text for _, _, text in blocks("tutorial.md") if "exogenous" in text).splitlines()
    assert exogenous in output and reward in output
    assert "runs/sysid against the log's own behaviour: better." in output
    run_blocks([block for block in blocks("deployment.md") if block[1] == "python"], None, monkeypatch)
    assert "{'Valve (%)': '%'}\n{'Outdoor Temp (°C)': (" in capsys.readouterr().out
