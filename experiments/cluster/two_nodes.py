"""Run DDP and Ape-X on two nodes that share no folder, kill the second node, and resume.

Needs root. Each node is a network namespace, joined to the other by a virtual cable, and sees only its own folder.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import (
    LIGHTSAC,
    PYTHON,
    enter_a_network_of_its_own,
    finish,
    is_learning,
    metrics,
    output,
    require_the_same,
    start,
    wait_for,
)

FIRST, SECOND = "10.0.0.1", "10.0.0.2"
SLOW = {"SLOW": "1"}


class Node:
    def __init__(self, folder: Path, network_of: int) -> None:
        self.folder, self.enter = folder, f"nsenter --net=/proc/{network_of}/ns/net"
        folder.mkdir()

    def start(self, command: str, **variables: str) -> subprocess.Popen[str]:
        own, both = (shlex.quote(str(path)) for path in (self.folder, self.folder.parent))
        alone = shlex.quote(f"mount --bind {own} {both} && cd {both} && exec {command}")
        return start(f"{self.enter} unshare --mount sh -c {alone}", env=os.environ | variables)


@contextmanager
def two_nodes(folder: Path) -> Iterator[tuple[Node, Node]]:
    holder = start("unshare --net sh -c 'echo made && exec sleep infinity'")
    try:
        holder.stdout.readline()
        output(f"ip link add cable type veth peer name cable netns {holder.pid}")
        nodes = Node(folder / "first", os.getpid()), Node(folder / "second", holder.pid)
        for node, address in zip(nodes, (FIRST, SECOND), strict=True):
            for step in (f"address add {address}/30 dev cable", "link set cable up", "link set lo up"):
                output(f"{node.enter} ip {step}")
        yield nodes
    finally:
        holder.kill()


def ddp(first: Node, second: Node) -> str:
    def on_both(run_dir: str, **variables: str) -> list[subprocess.Popen[str]]:
        variables |= {"MASTER_ADDR": FIRST, "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "cable"}
        command = f"{LIGHTSAC} trainer.num_nodes=2 checkpoint.every=100 run_dir={run_dir}"
        return [node.start(command, **variables, NODE_RANK=str(rank)) for rank, node in enumerate((first, second))]

    run, (survivor, victim) = first.folder / "ddp", on_both("ddp", **SLOW)
    wait_for(lambda: len(metrics(run)) > 6 or survivor.poll())
    victim.kill()
    assert "another process of this run has ended" in finish(survivor, 1)
    assert "going on after" in "".join(map(finish, on_both("ddp")))
    for process in on_both("alone"):
        finish(process)
    require_the_same(run, first.folder / "alone")
    assert not list(second.folder.iterdir())
    return "resumed with the same weights and metrics; the second node wrote no file"


def apex(first: Node, second: Node) -> str:
    run, address = first.folder / "apex", f"{FIRST}:29600"
    learn = f"{LIGHTSAC} workers=1 apex.remote=1 apex.chunk=10 apex.address={address} run_dir=apex"
    work = f"{PYTHON} -m lightsac worker . --learner {address}"
    learner = first.start(learn)
    wait_for(lambda: (run / "config.yaml").exists() or learner.poll())
    shutil.copy(run / "config.yaml", second.folder)
    victim = second.start(work, **SLOW)
    wait_for(lambda: is_learning(run) or learner.poll())
    listening = [line.split()[3] for line in output("ss -Hltn").splitlines()]
    victim.kill()
    assert listening == [address], listening
    assert "and saved (worker 0 sent nothing" in finish(learner, 1)
    learner, worker = first.start(learn), second.start(work)
    assert "going on after" in finish(learner) and "learner has ended" in finish(worker)
    assert [int(row["step"]) for row in metrics(run)] == list(range(20, 501, 20))
    return "saved when the worker died, and finished with a new one; only apex.address was open"


def main() -> None:
    enter_a_network_of_its_own()
    with tempfile.TemporaryDirectory() as folder, two_nodes(Path(folder)) as nodes:
        for case in (ddp, apex):
            print(f"{case.__name__}: {case(*nodes)}", flush=True)


if __name__ == "__main__":
    main()
