"""What matters on a GPU. Each test also runs on a CPU, with the graph traced and its capture imitated."""

import gc
import os
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch

import lightsac
from lightsac.engine import cuda_graph, inductor
from tests.helpers import (
    GPU,
    RANDOM_LOG,
    SAC,
    SHAPES,
    SMALL,
    TINY,
    assert_same_training,
    finish,
    fit,
    last_metrics,
    results,
    start,
    traced_only,
    train,
)
from tests.tasks import random_log

ONLINE = [SHAPES, "learning_starts=20", *TINY]
COMPILED = ["compile=true", "+callbacks.graph._target_=tests.run.test_gpu.RequireGraph"]
RUNS = {
    "compiled-bc": ["algo=bc", RANDOM_LOG, *TINY, *COMPILED],
    "compiled-sac": [*SAC, *COMPILED, "replay.prioritized=true", "replay.beta=1"],
    "compiled-cql": ["algo=cql", RANDOM_LOG, *TINY, *COMPILED, "algo.bc_steps=0", "algo.target_gap=5"],
    "compiled-ppo": ["algo=ppo", SHAPES, *TINY, *COMPILED, "algo.rollout=20"],
    "compiled-iql": ["algo=iql", RANDOM_LOG, *TINY, *COMPILED, "trainer.precision=bf16-mixed"],
    "float16": [*SAC, "trainer.precision=16-mixed", "algo.max_grad_norm=1"],
    "images": ["algo=sac", *ONLINE, "env.kwargs.observation=image", "net=lstm"],
}
WITHOUT_A_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


def on_both(*cases):
    """The first case is enough to keep a test's body alive on a CPU."""
    return [("cpu", cases[0]), *(pytest.param("cuda", case, marks=GPU) for case in cases)]


@pytest.fixture(autouse=True)
def imitated_on_a_cpu(device, monkeypatch):
    def record(call):
        outputs = call()
        return lambda: torch._foreach_copy_(outputs, call()), outputs

    if device == "cpu":
        monkeypatch.setattr(inductor, "compiled", traced_only)
        monkeypatch.setattr(cuda_graph, "applies", lambda inputs: True)
        monkeypatch.setattr(cuda_graph, "_record", record)


class RequireGraph(lightning.Callback):
    def on_train_end(self, trainer, model):
        graphs = model._run_update.graphs
        assert graphs and all(isinstance(graph.run, cuda_graph.Captured) for graph in graphs)


def run(device, arguments, folder):
    """On a GPU, in a fresh process with a cold cache. Returns a function that waits for it."""
    arguments = [*arguments, f"trainer.accelerator={device}"]
    if device == "cpu":
        train(*arguments, run_dir=folder)
        return lambda: None
    cache = Path(f"cache-{len(list(Path().glob('cache-*')))}").resolve()
    cache.mkdir()
    process = start(*arguments, f"run_dir={folder}", env=os.environ | {"LIGHTSAC_CACHE": str(cache)})
    return lambda: finish(process)


@pytest.mark.parametrize(("device", "name"), on_both(*RUNS))
def test_a_run_goes_on_exactly(device, name):
    wait_for_the_whole = run(device, [*RUNS[name], "steps=60"], "whole")
    for steps in (40, 60):
        run(device, [*RUNS[name], f"steps={steps}"], "run")()
    wait_for_the_whole()
    assert_same_training("run", "whole")


@pytest.mark.parametrize(("device", "extra"), on_both("replay.prioritized=true", "seeds=[0,1]"))
def test_a_run_moves_to_a_cpu_and_back(device, extra):
    folder = "run/seed-1" if "seeds" in extra else "run"
    train(*SAC, extra, "steps=30", f"trainer.accelerator={device}")
    if device == "cuda":
        finish(start(*SAC, extra, "steps=40", "run_dir=run", "trainer.accelerator=cpu", env=WITHOUT_A_GPU))
    train(*SAC, extra, "steps=50", f"trainer.accelerator={device}")
    assert results(folder)["updates"] == 30
    assert np.isfinite(lightsac.load_policy(folder).act(np.zeros(3))).all()


@pytest.mark.parametrize("device", DEVICES)
def test_a_graph_draws_new_noise_and_keeps_its_constants(device):
    class Towards(lightsac.BC):
        compile_safe = True

        def policy_loss(self, batch):
            action, noise = self.policy(batch.observation).mean, lightsac.uniform((1,), batch.action)
            return {"loss": batch.mean((action - action.new_tensor([0.5, -0.25])).square()), "noise": noise}

    class Litter(lightning.Callback):
        noise = []

        def on_train_batch_end(self, trainer, model, *_):
            gc.collect(0)
            self.litter = [torch.full((2,), torch.nan, device=device) for _ in range(200)]  # over all that was freed
            self.noise.append(last_metrics(model)["policy/noise"].item())

    torch.manual_seed(0)
    data = lightsac.OfflineDataModule(random_log())
    model = Towards(data.spec, compile=True, lr=0.03, lr_decay="linear", **SMALL)
    fit(model, data, 100, accelerator=device, devices=1, callbacks=[Litter(), RequireGraph()])
    assert len(set(Litter.noise)) == 100
    np.testing.assert_allclose(model.act(np.zeros(3)) / [2, 50] - [0, 1], [0.5, -0.25], atol=0.03)


@pytest.mark.parametrize(("device", "name"), on_both("BC", "IQL"))
def test_a_graph_on_the_device_learns_what_a_cpu_learns_eagerly(device, name, monkeypatch):
    def rows(self, count):
        return 7 * torch.arange(count, device=self.replay.device)[None]

    def trained(compile, accelerator, callbacks):
        torch.manual_seed(0)
        data = lightsac.OfflineDataModule(random_log())
        model = getattr(lightsac, name)(
            data.spec, compile, optimizer={"_target_": torch.optim.Adam, "eps": 1e-3}, **SMALL
        )
        fit(model, data, 20, accelerator=accelerator, devices=1, callbacks=callbacks)
        return model.state_dict()

    monkeypatch.setattr("lightsac.replay.sampler.Sampler.uniform_rows", rows)
    torch.testing.assert_close(trained(True, device, [RequireGraph()]), trained(False, "cpu", []))


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize(("device", "name"), on_both("BC", "SAC", "DEMMESAC", "CQL", "TD3BC"))
def test_neither_sampling_nor_an_update_waits_for_the_device(device, name, compile):
    kind = getattr(lightsac, name)
    data = lightsac.OfflineDataModule(random_log(), replay={"prioritized": "prioritized" in kind.supports})
    model = kind(data.spec, compile, max_grad_norm=1, **SMALL, **{} if name == "BC" else {"n_step": 2})
    on_waiting = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda mode: None

    class Strictly(lightning.Callback):
        def on_train_batch_start(self, trainer, model, batch, index):
            on_waiting("error" if 1 < index < 5 else "default")
            data.sample()

        def on_train_batch_end(self, *_):
            on_waiting("default")

    try:
        fit(
            model,
            data,
            6,
            accelerator=device,
            devices=1,
            callbacks=[Strictly(), *([RequireGraph()] if compile else [])],
        )
    finally:
        on_waiting("default")
    assert model.updates == 6
