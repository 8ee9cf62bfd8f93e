"""The command line's DDP: closed to the network on one machine, free of pickles, and with no need of a shared disk."""

import os
import sys
from typing import Any

import torch
import torch.distributed as dist
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from lightsac.cluster import wire
from lightsac.core import ranks

LOOPBACK = {"linux": "lo", "darwin": "lo0"}


class TensorDDP(DDPStrategy):
    def setup_distributed(self) -> None:
        if self.num_nodes == 1 and not dist.is_initialized():
            self._meet_on_loopback()
        super().setup_distributed()

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        return ranks.broadcast(obj, src)

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> dict[str, Any]:
        """The first rank reads the file, and sends each of the others its part."""
        whole = super().load_checkpoint(checkpoint_path, weights_only) if self.is_global_zero else {}
        key = type(self.lightning_module.trainer.datamodule).__qualname__  # type: ignore[union-attr]

        def part_of(rank: int) -> dict[str, Any]:
            own = [state if index == rank else None for index, state in enumerate(whole[key]["ranks"])]
            return whole | {key: whole[key] | {"ranks": own}}

        part = ranks.scatter([part_of(rank) for rank in range(self.world_size) if whole])
        torch.set_num_threads(part["lightsac"]["threads"])  # Lightning has just divided this machine's cores
        return part

    def _meet_on_loopback(self) -> None:
        """Left to itself, torch listens on every interface, and its back ends on the host name's address."""
        if interface := LOOPBACK.get(sys.platform):
            os.environ |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
        environment = self.cluster_environment
        assert environment is not None and self._timeout is not None
        if isinstance(environment, TorchElasticEnvironment):
            return  # the ranks meet at torchrun's own port
        address, seconds = f"127.0.0.1:{environment.main_port}", self._timeout.total_seconds()
        store = (
            wire.serve(address, "MASTER_PORT")[0] if self.is_global_zero else wire.connect(address, seconds, seconds)
        )
        store.set_timeout(self._timeout)
        on_gpu = self.root_device.type == "cuda"
        dist.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=store,
            rank=self.global_rank,
            world_size=self.world_size,
            timeout=self._timeout,
            device_id=self.root_device if on_gpu else None,
        )
