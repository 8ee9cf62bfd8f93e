"""The processes of a DDP run: who starts them, how they meet, and what they must agree on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch.distributed import DistError

from lightsac.cluster.strategy import TensorDDP
from lightsac.core import ranks
from lightsac.core.errors import RunEnded, UserError, notice
from lightsac.core.keys import flatten, is_under

OF_EACH_NODE = ("run_dir", "data.path", "init_from", "logger", "wandb", "trainer.devices")


def strategy_for(devices: int, nodes: int) -> TensorDDP | None:
    """Refuses to wait for processes that nobody will start."""
    wanted, asked = devices * nodes, f"trainer.devices={devices} and trainer.num_nodes={nodes}"
    if TorchElasticEnvironment.detect():  # first, because torchrun may itself be a SLURM task
        per_node, started = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
        if (per_node, started) != (devices, wanted):
            raise UserError(
                f"torchrun started {started} processes, {per_node} of them here, but this run has {asked}. "
                "Make them equal to --nproc-per-node and --nnodes."
            )
        return TensorDDP(cluster_environment=TorchElasticEnvironment()) if wanted > 1 else None
    if wanted == 1:
        return None
    return TensorDDP(cluster_environment=_slurm(devices, nodes, asked) if SLURMEnvironment.detect() else None)


def require_a_launcher(trainer: Trainer) -> None:
    by_hand = isinstance(getattr(trainer.strategy, "cluster_environment", None), LightningEnvironment)
    if not by_hand or trainer.num_nodes == 1:
        return
    if not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys() or trainer.node_rank >= trainer.num_nodes:
        raise UserError(
            f"trainer.num_nodes={trainer.num_nodes} needs this command on each node, and nothing starts the others. "
            "Use srun or torchrun, or start each with the first node's MASTER_ADDR and MASTER_PORT and its own "
            f"NODE_RANK, from 0 to {trainer.num_nodes - 1}."
        )


def meet(trainer: Trainer) -> None:
    """Before any file is read, so that the first rank can speak for all. On one machine Lightning starts the others
    itself, later, and so only for a run that will train."""
    strategy = trainer.strategy
    if not isinstance(strategy, TensorDDP) or (environment := strategy.cluster_environment) is None:
        return
    if trainer.num_nodes == 1 and isinstance(environment, LightningEnvironment):
        return
    place = f"{environment.main_address}:{environment.main_port}"
    if trainer.num_nodes > 1 and trainer.local_rank == 0:
        notice(f"Node {trainer.node_rank} of {trainer.num_nodes} waits for the others at {place}.")
    try:
        strategy.launcher.launch(strategy.setup_environment)  # type: ignore[union-attr]
    except DistError as error:
        raise RunEnded(f"The processes could not meet at {place}: {str(error).splitlines()[0]}") from error


def require_the_same_run(config: dict[str, Any], dataset: dict[str, Any] | None) -> None:
    """Each node has its own command line and its own copy of the data."""
    own = {key: x for key, x in flatten(config).items() if not is_under(key, OF_EACH_NODE)}
    first, *others = ranks.gather(own | {"the data's hash": dataset and dataset["hash"]})

    def compare() -> None:
        for rank, other in enumerate(others, 1):
            for key in (key for key in first | other if first.get(key) != other.get(key)):
                raise UserError(
                    f"In process 0 {key} is {first.get(key)}, and in process {rank} it is {other.get(key)}. "
                    "Start every node with the same settings and data."
                )

    ranks.from_first(compare)


@contextmanager
def explaining_lost_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Gloo raises a plain RuntimeError, which names its source file.
        if ranks.count() > 1 and (isinstance(error, DistError) or "gloo/transport" in str(error)):
            raise ConnectionError("another process of this run has ended, or does not answer") from error
        raise


def _slurm(devices: int, nodes: int, asked: str) -> ClusterEnvironment:
    # A batch script sees the job's task count too, but is a single process.
    tasks = int(os.environ["SLURM_NTASKS"]) if "SLURM_STEP_ID" in os.environ else 1
    if (tasks, os.environ.get("SLURM_NTASKS_PER_NODE")) != (devices * nodes, str(devices)):
        raise UserError(
            f"{asked} need a SLURM job with --nodes={nodes} --ntasks-per-node={devices} and srun before the "
            f"command, or else torchrun. SLURM started {tasks} of it."
        )
    return SLURMEnvironment(auto_requeue=False)  # Lightning's requeueing would save in the middle of an update
