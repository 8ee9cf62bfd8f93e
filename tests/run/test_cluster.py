"""DDP as it is started on one machine, on separate nodes and under SLURM."""

import itertools
import math
import os
import pickle
import signal
from pathlib import Path

import psutil
import pytest
import torch
import torch.distributed as dist

from lightsac.__main__ import main
from lightsac.core import message
from lightsac.run.checkpoint_io import AtomicCheckpointIO
from lightsac.run.config import Config
from lightsac.run.trainer import build_trainer
from tests.helpers import MEDDLE, SAC, TWO_RANKS, assert_same_training, ends, finish, metrics, results, start, wait_for
from tests.ranks import Process, command, free_port
from tests.tasks import Meddle

RUN = [*SAC, MEDDLE, "steps=60", "log.every=20", "trainer.accelerator=cpu"]
TWO_NODES = [*RUN, "trainer.num_nodes=2", "run_dir=run"]
SLURM = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 1, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1}
BY_HAND = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500}


def through_a_message(item):
    pieces = iter(message.encode(item))
    return message.decode(lambda size: next(pieces).clone())


def test_a_message_returns_tensors_and_containers_as_they_were():
    table = torch.arange(12.0).view(3, 4)
    tensors = [table.T, table[:1, 1], table[0, 0], table[:0], table > 3, table.bfloat16(), table.to(torch.uint8)]
    torch.testing.assert_close(through_a_message(tensors), tensors, rtol=0, atol=0)
    plain = {0: (None, True, 2**100, -math.inf, 0.1), "é": [b"\0\xff", {1}, {}, ["dict", []]], (1, 2): "x"}
    assert repr(through_a_message(plain)) == repr(plain)
    with pytest.raises(TypeError, match="not PosixPath"):
        message.encode({"a": Path()})


def as_a_node(arguments):
    """One that fails if it pickles or unpickles a message, and that is killed at step DIE_AT."""
    load = torch.load

    def refuse(*args, **kwargs):
        raise AssertionError("a message was pickled")

    dist.distributed_c10d._tensor_to_object = dist.distributed_c10d._object_to_tensor = pickle.loads = refuse
    torch.load = lambda *args, **kwargs: refuse() if os.environ["NODE_RANK"] != "0" else load(*args, **kwargs)
    step, steps = Meddle.step, itertools.count(1)

    def step_or_die(self, action):
        if next(steps) == int(os.environ.get("DIE_AT", 0)):
            signal.raise_signal(signal.SIGKILL)
        return step(self, action)

    Meddle.step = step_or_die
    main(arguments)


def on_two_nodes(*arguments, folder="", second=(), **variables):
    """Each has a working folder of its own."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    return [
        Process(as_a_node, [*TWO_NODES, *arguments], folder=f"{folder}first", NODE_RANK=0, **shared),
        Process(
            as_a_node, [*TWO_NODES, *arguments, *second], folder=f"{folder}second", NODE_RANK=1, **shared | variables
        ),
    ]


def test_nodes_that_share_no_files_go_on_exactly_after_one_dies():
    best = "callbacks.best={_target_:lightning.pytorch.callbacks.ModelCheckpoint}"  # Lightning broadcasts its folder
    first, second = on_two_nodes("checkpoint.every=30", "+" + best, DIE_AT=22)
    second.finish(-signal.SIGKILL)
    assert "another process of this run has ended" in first.finish(1)
    assert (results("first/run")["status"], results("first/run")["saved_step"]) == ("stopped", 30)
    assert "going on after 10 updates" in "".join(node.finish() for node in on_two_nodes())
    for node in on_two_nodes(folder="whole-"):
        node.finish()
    assert_same_training("first/run", "whole-first/run")
    assert metrics("first/run") == metrics("whole-first/run")
    assert "already finished" in "".join(node.finish() for node in on_two_nodes())
    assert all("other settings" in node.finish(2) for node in on_two_nodes("seed=1"))
    assert not list(Path("second").iterdir())


def test_nodes_with_different_settings_are_refused():
    for node in on_two_nodes(second=["log.every=7"]):
        assert "In process 0 log.every is 20, and in process 1 it is 7" in node.finish(2)


def test_two_devices_listen_on_loopback_only_and_resume_after_a_signal_to_one():
    variables = {name: x for name, x in os.environ.items() if name != "GLOO_SOCKET_IFNAME"}
    run = start(*RUN, *TWO_RANKS, env=variables | {"STEP_SECONDS": "0.2"})
    wait_for(lambda: list(Path().glob("runs/*/metrics.csv")) or run.poll())
    both = [psutil.Process(run.pid), *psutil.Process(run.pid).children()]
    sockets = [x for process in both for x in process.net_connections() if x.status == psutil.CONN_LISTEN]
    both[1].send_signal(signal.SIGTERM)
    output = finish(run, status=143)
    assert len(sockets) >= 3 and {x.laddr.ip for x in sockets} == {"127.0.0.1"}
    (folder,) = Path("runs").iterdir()
    assert output.count("algorithm") == 1 and results(folder)["status"] == "stopped"
    for run_dir in (folder, "whole"):  # as the two tasks of a SLURM job
        job = SLURM | {"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 2, "SLURM_NODEID": 0, "MASTER_PORT": free_port()}
        tasks = [job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in (0, 1)]
        for task in [command(*RUN, *TWO_RANKS, f"run_dir={run_dir}", **task) for task in tasks]:
            task.finish()
    assert_same_training(folder, "whole")
    assert metrics(folder) == metrics("whole")


def trainer_with(monkeypatch, variables, **settings):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("lightning.fabric.utilities.rank_zero.rank_zero_only.rank", 0)  # so that it is put back
    return build_trainer(Config(trainer={"accelerator": "cpu", **settings}), AtomicCheckpointIO())


def test_torchrun_inside_slurm_gives_the_ranks(monkeypatch):
    trainer = trainer_with(monkeypatch, SLURM | TORCHRUN, devices=2)
    assert (trainer.global_rank, trainer.world_size) == (1, 2)


def test_one_device_is_a_run_of_its_own_in_any_slurm_job(monkeypatch):
    trainer = trainer_with(monkeypatch, SLURM | {"SLURM_NTASKS": 4, "SLURM_PROCID": 3}, devices=1)
    assert (trainer.global_rank, trainer.world_size) == (0, 1)


@pytest.mark.parametrize(
    ("variables", "settings", "said"),
    [
        (SLURM, {"devices": 2}, "--ntasks-per-node=2 and srun"),
        ({"SLURM_NTASKS": 2, "SLURM_NTASKS_PER_NODE": 2}, {"devices": 2}, "SLURM started 1 of it"),
        (TORCHRUN, {"devices": 1}, "torchrun started 2 processes"),
        ({}, {"devices": 1, "num_nodes": 2}, "nothing starts the others"),
        (BY_HAND | {"NODE_RANK": 2}, {"devices": 1, "num_nodes": 2}, "NODE_RANK, from 0 to 1"),
    ],
    ids=["one task", "no srun", "torchrun", "one node", "no such node"],
)
def test_processes_that_nobody_starts_are_not_waited_for(variables, settings, said, monkeypatch):
    with pytest.raises(ValueError, match=said):
        trainer_with(monkeypatch, variables, **settings)


def test_ddp_is_refused_in_a_sweep(capsys):
    assert "repeat the whole sweep" in ends(capsys, 2, "-m", *SAC, *TWO_RANKS)
