"""Ape-X, a worker's side: act with the latest weights, and send the steps with their first priorities."""

from itertools import count
from typing import Any

import torch
from torch.distributed import TCPStore

from lightsac.cluster import wire
from lightsac.core.batch import each
from lightsac.core.errors import UserError
from lightsac.envs.collector import Collector
from lightsac.envs.factory import EnvFactory
from lightsac.nets.memory import state_size
from lightsac.replay.sampler import mean_per_sequence
from lightsac.replay.storage import Replay
from lightsac.replay.windows import Windows


def work(store: TCPStore, model: Any, task: EnvFactory, seed: int, chunk: int, fingerprint: str) -> None:
    """Returns only by an error, which is how a worker learns that its learner has gone."""
    if store.get("fingerprint").decode() != fingerprint:
        raise UserError("The learner at that address trains another config. Give this worker the learner's run folder.")
    worker, expected = store.add("joined", 1) - 1, int(store.get("workers"))
    if worker >= expected:
        raise UserError(f"The learner already has its {expected} workers.")
    # New streams for each worker and each resume.
    process = 1 + worker + expected * int(store.get("first_step"))
    collector = Collector(task.training(model.spec, [seed], process), model.spec, model, [seed], process)
    net = model.sampling.net
    history = max(net.frames, net.span(True)[0], net.span(False)[0]) + 1
    replay = Replay(model.spec, (chunk + history) * task.count, torch.device("cpu"), state_size(net), envs=task.count)
    windows = Windows(replay, model)
    for number in count():
        weights = wire.receive(store, f"order/{worker}/{number}")
        random_steps, model.updates = weights.pop("order").tolist()
        model.load_state_dict(weights)
        steps = [each(torch.as_tensor, collector.step(at_random=t < random_steps)[0]) for t in range(chunk)]
        rows = torch.cat([torch.as_tensor(replay.add(step)) for step in steps])
        model.observe_rewards(torch.cat([step.reward for step in steps]))
        batch = model.prepare(windows.batch(rows[None]))
        td_error = mean_per_sequence(model.td_error(batch), batch.mask).view(chunk, -1)
        returns = torch.tensor([mean for mean in collector.take_returns() if mean is not None])
        stacked = wire.flatten(each(lambda *xs: torch.stack(xs), *steps))
        wire.send(store, f"chunk/{worker}/{number}", stacked | {"td_error": td_error, "returns": returns})
