"""Separate processes for tests. They are forked from one that has imported lightsac, which takes seconds."""

import multiprocessing
import os
import socket
import sys
import tempfile
from pathlib import Path

from lightsac.__main__ import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["lightsac.commands.train", "lightsac.run.job", "lightsac.commands.worker", "matplotlib.figure", __name__]
)


class Process:
    """Calls `function(*arguments)` in `folder`, with more environment variables."""

    def __init__(self, function, *arguments, folder=".", **variables):
        Path(folder).mkdir(exist_ok=True)
        self.log = Path(tempfile.mkdtemp(dir=Path.cwd().parent), "output")
        self.log.touch()
        place = Path(folder).absolute(), os.environ | {name: str(x) for name, x in variables.items()}, self.log
        self.process = FORKS.Process(target=_call, args=(function, arguments, *place), daemon=True)
        self.process.start()
        self.pid = self.process.pid

    def finish(self, status=0):
        """Returns what it printed."""
        self.process.join(timeout=600)
        ended_with = self.process.exitcode
        self.process.kill()
        assert ended_with == status, self.log.read_text()
        return self.log.read_text()


def _call(function, arguments, folder, variables, log):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    function(*arguments)


def command(*arguments, **place):
    return Process(main, list(arguments), **place)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def on_two_ranks(function):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2}
    for rank in [Process(function, **shared, RANK=rank, LOCAL_RANK=rank) for rank in (0, 1)]:
        rank.finish()
