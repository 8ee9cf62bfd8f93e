"""Running a manual's code blocks. A block is the file to save it in, its language and its text."""

import argparse
import runpy
import shlex
from pathlib import Path

import pytest

from lightsac.__main__ import COMMANDS, main


def shell_lines(blocks):
    text = "".join(text for _, language, text in blocks if language == "bash")
    lines = text.replace("\\\n", " ").replace("&&", "\n").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def lightsac_arguments(words):
    for index, word in enumerate(words):
        if word in ("lightsac", ".venv/bin/lightsac") and (index == 0 or words[index - 1] == "-m"):
            return words[index + 1 :]
    return None


def commands(blocks):
    return [arguments for arguments in map(lightsac_arguments, shell_lines(blocks)) if arguments is not None]


def run_blocks(blocks, shorten, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    done = []
    for block in blocks:
        file, language, text = block
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            Path("block.py").write_text(text, encoding="utf-8")
            runpy.run_path("block.py")
        for arguments in commands([block]):
            done.append(shorten(arguments))
            main(done[-1])
    return done


class Parsed(BaseException):
    pass


def assert_it_composes(arguments, monkeypatch, capsys):
    def stop(*args, **kwargs):
        raise Parsed

    if arguments[0] in COMMANDS:
        for name in ("parse_args", "parse_intermixed_args"):
            parse = getattr(argparse.ArgumentParser, name)
            monkeypatch.setattr(argparse.ArgumentParser, name, lambda *args, parse=parse: stop(parse(*args)))
    monkeypatch.setattr("lightsac.run.job.run", stop)
    monkeypatch.setattr("lightsac.run.stack.sweep.fit_stack", stop)
    if "--cfg" in arguments or {"--help", "help"} & set(arguments):
        main(arguments)
        assert ("eval.every" if arguments[-1] == "eval" else "gamma") in capsys.readouterr().out
    elif "hydra/launcher=submitit_slurm" in arguments:  # composed for SLURM, but never submitted
        main([*arguments, "--cfg", "hydra"])
        assert "max_num_timeout: 10" in capsys.readouterr().out
    else:
        with pytest.raises(Parsed):
            main(arguments)
