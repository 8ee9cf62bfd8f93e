"""Several seeds in one process, compilation, DDP and workers."""

import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import torch
from lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode

import lightsac
from lightsac.__main__ import main
from lightsac.core import randomness, ranks
from lightsac.replay.sampler import Sampler
from tests.helpers import (
    RANDOM_LOG,
    SAC,
    SHAPES,
    TINY,
    assert_same_training,
    checkpoint,
    ends,
    fit,
    metrics,
    results,
    train,
    wait_for,
)
from tests.ranks import command, free_port, on_two_ranks
from tests.tasks import random_log

ONLINE = [SHAPES, "learning_starts=16", "env.count=2", "algo.normalize_observations=true", "algo.max_grad_norm=0.5"]


@pytest.mark.parametrize(
    "arguments",
    [
        [
            "algo=sac",
            *ONLINE,
            "env.kwargs.action=hybrid",
            "env.kwargs.mask=info",
            "replay.prioritized=true",
            "algo.n_step=2",
        ],
        [
            "algo=rlpd",
            *ONLINE,
            RANDOM_LOG,
            "algo.steps_per_update=0.5",
            "algo.policy_interval=2",
            "net.critic_dropout=0.1",
        ],
        ["algo=demme", *ONLINE],
        [
            "algo=calql",
            RANDOM_LOG,
            "algo.target_gap=1",
            "algo.sampled_gradient=2",
            "algo.max_q_backup=true",
            "algo.backup_entropy=true",
        ],
        ["algo=td3_bc", RANDOM_LOG],
        ["algo=iql", RANDOM_LOG],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_seed_in_a_group_matches_its_solo_run(arguments):
    arguments = [*arguments, *TINY, "steps=26", "algo.lr=1e-2", "algo.optimizer.eps=1e-3"]
    group, solo = train(*arguments, "seeds=[5,2,7]"), train(*arguments, "seed=2", run_dir="solo")
    torch.testing.assert_close(
        checkpoint(group / "seed-2")["state_dict"], checkpoint(solo)["state_dict"], atol=1e-4, rtol=1e-4
    )
    assert results(group / "seed-2")["return_mean"] == pytest.approx(results(solo)["return_mean"], abs=1e-2)


def test_a_diverging_seed_leaves_the_others_untouched(capsys):
    arguments = [*SAC, "steps=120", "seeds=[0,1]", "replay.prioritized=true", "algo.max_grad_norm=1"]
    poison = "env.wrappers=[{_target_:tests.tasks.Meddle,ruin_seed:0}]"
    assert "seed-0 failed" in ends(capsys, 1, *arguments, poison, "run_dir=run")
    assert [results(f"run/seed-{seed}")["status"] for seed in (0, 1)] == ["failed", "finished"]
    assert_same_training("run/seed-1", train(*arguments, run_dir="healthy") / "seed-1")
    main(["report", "healthy"])
    assert "several seeds" in ends(capsys, 2, "evaluate", "healthy")


class HostReads(TorchDispatchMode, Callback):
    """Watches from the end of the first batch to the end of the second."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 1:
            self.__enter__()
        elif trainer.global_step == 2:
            self.__exit__(None, None, None)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.add(function.__name__.split(".")[0])
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["SAC", "SACV", "MME", "DEMMESAC", "CQL", "CalQL", "TD3BC", "IQL"])
def test_neither_sampling_nor_an_update_reads_from_the_device(name):
    kind, watch = getattr(lightsac, name), HostReads()
    data = lightsac.OfflineDataModule(random_log(), replay={"prioritized": "prioritized" in kind.supports})
    model = kind(data.spec, net={"hidden": [4]}, batch_size=8, n_step=2, max_grad_norm=1)
    fit(model, data, 3, callbacks=[watch])
    assert "baddbmm" in watch.seen
    assert not watch.seen & {"_local_scalar_dense", "item", "nonzero", "masked_select", "is_nonzero"}


def train_on_fixed_rows():
    """Whole in one process, or a half of every batch on each of two ranks."""
    processes = int(os.environ.get("WORLD_SIZE", 1))
    for name, net in [
        ("SAC", {"memory": "gru", "unroll": 2}),
        ("DEMMESAC", {}),
        ("CQL", {}),
        ("TD3BC", {}),
        ("IQL", {}),
        ("BC", {}),
    ]:
        torch.manual_seed(0)
        data = lightsac.OfflineDataModule(random_log(), seed=0)
        model = getattr(lightsac, name)(
            data.spec,
            batch_size=32,
            net={"hidden": [8], **net},
            optimizer={"_target_": "torch.optim.SGD"},
            lr=0.05,
            max_grad_norm=1,
        )

        def my_share(whole):
            return whole.chunk(processes, 1)[ranks.index()]

        def noise(function, shape, like):
            return my_share(
                function(shape[0], shape[1] * processes, *shape[2:], generator=torch.Generator().manual_seed(1))
            )

        def noise_per_member(shape, like):
            return noise(torch.rand, (*shape[1:], shape[0]), like).movedim(-1, 0)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(randomness, "uniform_per_member", noise_per_member)
            patch.setattr(
                Sampler, "uniform_rows", lambda self, count: my_share(3 * torch.arange(count * processes)[None])
            )
            patch.setattr(randomness.Noise, "draw", staticmethod(noise))
            fit(model, data, 4, devices=processes)
        torch.save(model.state_dict(), f"{name}-{processes}-{ranks.index()}.pt")


def train_online_on_this_rank():
    for name, settings, starts in [("SAC", {}, 32), ("PPO", {"rollout": 32, "epochs": 3}, None)]:
        data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=starts, seed=0)
        model = getattr(lightsac, name)(
            data.spec, batch_size=16, net={"hidden": [8]}, normalize_observations=True, **settings
        )
        fit(model, data, 8, devices=2)
        torch.save((model.state_dict(), data.buffer.replay.column("vector")), f"online-{name}-{ranks.index()}.pt")


def both_kinds():
    train_on_fixed_rows()
    train_online_on_this_rank()


def test_ddp_ranks_stay_identical_and_match_one_process_on_the_joint_batch():
    on_two_ranks(both_kinds)
    train_on_fixed_rows()
    for name in ("SAC", "DEMMESAC", "CQL", "TD3BC", "IQL", "BC"):
        first, second, alone = (torch.load(f"{name}-{place}.pt") for place in ("2-0", "2-1", "1-0"))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        torch.testing.assert_close(first, alone, rtol=0, atol=1e-5)
    for name in ("SAC", "PPO"):
        (first, seen), (second, seen_there) = (torch.load(f"online-{name}-{rank}.pt") for rank in (0, 1))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        assert first["normaliser.count"] >= 32 and not torch.equal(seen[0], seen_there[0])


def remote_worker(folder, address):
    """It has a copy of the config, and no other file of the learner's."""
    wait_for(Path("run/config.yaml").exists)
    Path(folder).mkdir(exist_ok=True)
    shutil.copy("run/config.yaml", folder)
    return command("worker", ".", "--learner", address, folder=folder)


def test_separately_started_workers_feed_the_learner_at_the_set_ratio():
    address = f"127.0.0.1:{free_port()}"
    remote = ["workers=2", "apex.remote=2", "apex.chunk=10", f"apex.address={address}"]
    learner = command(*SAC, "steps=400", "algo.steps_per_update=4", *remote, "run_dir=run")
    workers = [remote_worker(name, address) for name in ("first", "second")]
    learner.finish()
    assert all("learner has ended" in worker.finish() for worker in workers)
    assert (results("run")["steps"], results("run")["updates"]) == (400, 95)
    state = checkpoint("run")["ApexDataModule"]["ranks"][0]["buffer"]
    assert len(state["sampler"]["priorities"][0]["leaves"][-4:].unique()) == 4  # not the one default priority
    table, following = state["replay"]["table"], state["replay"]["following"]
    torch.testing.assert_close(table[following >= 0, 5:8], table[following[following >= 0], :3])


def test_a_dead_worker_stops_the_run_cleanly_and_it_resumes():
    arguments = [*SAC, "compile=false", "workers=1", "apex.chunk=10", "log.every=50", "run_dir=run"]
    for victim in ("worker", "learner"):
        rows = len(metrics("run")) if victim == "learner" else 0
        learner = command(*arguments)
        wait_for(lambda rows=rows: Path("run/metrics.csv").exists() and len(metrics("run")) > rows)
        workers = psutil.Process(learner.pid).children()
        sockets = psutil.Process(learner.pid).net_connections() + workers[0].net_connections()
        assert [x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
        os.kill(workers[0].pid if victim == "worker" else learner.pid, signal.SIGKILL)
        if victim == "worker":
            assert "ended with status -9" in learner.finish(1)
            assert results("run")["status"] == "stopped" and checkpoint("run")["lightsac"]["updates"] > 0
        else:
            assert "going on after" in learner.finish(-9)
        wait_for(lambda workers=workers: all(not w.is_running() or w.status() == "zombie" for w in workers))


def test_a_silent_worker_stops_the_run(capsys):
    assert "sent nothing for 0.2 s" in ends(capsys, 1, *SAC, "workers=1", "apex.remote=1", "apex.timeout=0.2")
