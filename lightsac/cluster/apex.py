"""Ape-X (arXiv:1803.00933), the learner's side: workers act, and their steps enter replay at the set ratio."""

import os
import subprocess
import sys
import time
from collections import deque
from typing import Any

import torch
from torch import Tensor

from lightsac.cluster import wire
from lightsac.core.batch import Steps, each
from lightsac.core.errors import UserError, notice
from lightsac.loop.online import ReplayDataModule
from lightsac.settings.replay import ApexSettings


class ApexDataModule(ReplayDataModule):
    def __init__(
        self, *args: Any, workers: int, apex: ApexSettings, folder: str, fingerprint: str, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.workers, self.apex, self.folder, self.fingerprint = workers, apex, folder, fingerprint
        self.processes: list[subprocess.Popen[bytes]] = []
        self.store: Any = None
        if self.task.is_batched:
            raise UserError("Workers step single environments. Leave out workers, or env.batched.")

    @property
    def envs(self) -> int:
        return self.workers * self.task.count

    def features(self) -> list[str]:
        return [*super().features(), "workers"]

    def allocate(self, device: torch.device) -> None:
        super().allocate(device)
        self.store, self.address = wire.serve(self.apex.address, "apex.address")
        self.store.set("fingerprint", self.fingerprint)
        self.store.set("workers", str(self.workers))
        self.taken, self.ordered = [0] * self.workers, 0
        self.heard: list[float] = []
        self.arrived: deque[tuple[int, Steps, Tensor]] = deque()
        self.returns: list[float] = []

    def collect(self) -> None:
        if not self.heard:
            self._start_workers()
        if not self.arrived and not self._receive():
            time.sleep(0.002)
            return
        worker, steps, td_error = self.arrived.popleft()
        self._changing = True
        self.buffer.store(steps, slice(worker * self.task.count, (worker + 1) * self.task.count), td_error)
        self.learner.observe(steps)
        self.learner.observe_rewards(steps.reward)
        self.env_steps += self.task.count
        self._changing = False

    def take_returns(self) -> list[float | None]:
        taken, self.returns = self.returns, []
        return [sum(taken) / len(taken) if taken else None]

    def load_local_state(self, state: dict[str, Any]) -> None:
        super().load_local_state(state)
        self.buffer.replay.end_episodes()  # workers start new ones

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        for process in self.processes:
            process.kill()  # they hold nothing worth saving
            process.communicate()
        self.processes, self.store = [], None  # closing the store ends the remote ones

    def _start_workers(self) -> None:
        """On the first step, when the checkpoint has been loaded and the config written."""
        self.store.set("first_step", str(self.env_steps))
        self.ordered = self.env_steps
        for number in range(wire.IN_FLIGHT):
            for worker in range(self.workers):
                self._order(worker, number)
        command = [sys.executable, "-m", "lightsac", "worker", self.folder, "--learner", self.address]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        for _ in range(self.workers - self.apex.remote):
            # In a session of its own, so that Ctrl-C reaches only the learner.
            worker_process = subprocess.Popen(
                [*command, "--end-with-stdin"], stdin=subprocess.PIPE, env=environment, start_new_session=True
            )
            self.processes.append(worker_process)
        if self.apex.remote:
            notice(f"Start {self.apex.remote} more workers with: lightsac {' '.join(command[3:])}")
        self.heard = [time.monotonic()] * self.workers

    def _order(self, worker: int, number: int) -> None:
        weights = {name: x.cpu() for name, x in self.learner.state_dict().items()}
        random_steps = -(-max(self.warm_up - self.ordered, 0) // self.task.count)
        wire.send(
            self.store,
            f"order/{worker}/{number}",
            weights | {"order": torch.tensor([random_steps, self.learner.updates])},
        )
        self.ordered += self.apex.chunk * self.task.count

    def _receive(self) -> bool:
        """Takes one chunk, from the worker heard from longest ago that has one."""
        ready = None
        for worker in sorted(range(self.workers), key=self.heard.__getitem__):
            if self.store.check([f"chunk/{worker}/{self.taken[worker]}"]):
                ready = worker if ready is None else ready
            elif time.monotonic() - self.heard[worker] > self.apex.timeout:
                self.trouble = f"worker {worker} sent nothing for {self.apex.timeout:g} s (apex.timeout)"
        for process in self.processes:
            if process.poll() is not None:
                self.trouble = f"a worker (process {process.pid}) ended with status {process.returncode}"
        if ready is None:
            return False
        chunk = wire.receive(self.store, f"chunk/{ready}/{self.taken[ready]}")
        self._order(ready, self.taken[ready] + wire.IN_FLIGHT)
        self.taken[ready] += 1
        self.heard[ready] = time.monotonic()
        self.returns += chunk["returns"].tolist()
        steps = wire.unflatten(chunk)
        for t, td_error in enumerate(chunk["td_error"]):
            self.arrived.append((ready, each(lambda x, t=t: x[t], steps), td_error))
        return True
