"""What only a GPU can show. Where there is one, most other tests train on it too, because a run picks it."""

import os

import numpy as np
import pytest
import torch

import lightsac
from tests.helpers import (
    GPU,
    RANDOM_LOG,
    SAC,
    SHAPES,
    TINY,
    assert_same_training,
    checkpoint,
    finish,
    fit,
    last_metrics,
    results,
    start,
    train,
)
from tests.tasks import random_log

pytestmark = GPU
ONLINE = [SHAPES, "learning_starts=20", *TINY]
CASES = {
    "compiled-sac": [*SAC, "compile=true", "replay.prioritized=true", "replay.beta=1"],
    "compiled-demme": ["algo=demme", *ONLINE, "compile=true"],
    "compiled-cql": ["algo=cql", RANDOM_LOG, *TINY, "compile=true", "algo.bc_steps=10", "algo.target_gap=5"],
    "compiled-ppo": ["algo=ppo", SHAPES, *TINY, "compile=true", "algo.rollout=20"],
    "compiled-td3_bc": ["algo=td3_bc", RANDOM_LOG, *TINY, "compile=true", "trainer.precision=bf16-mixed"],
    "float16": [*SAC, "trainer.precision=16-mixed", "algo.max_grad_norm=1"],
    "images": ["algo=sac", *ONLINE, "env.kwargs.observation=image", "net=lstm", "trainer.deterministic=true"],
}


@pytest.mark.parametrize("name", CASES)
def test_a_run_goes_on_exactly_in_a_fresh_process(name):
    arguments = [*CASES[name], "trainer.accelerator=gpu"]
    for steps, folder in [(40, "run"), (60, "run"), (60, "whole")]:
        finish(start(*arguments, f"steps={steps}", f"run_dir={folder}"))
    assert_same_training("run", "whole")


@pytest.mark.parametrize("extra", ["replay.prioritized=true", "seeds=[0,1]"])
def test_a_run_moves_to_a_machine_without_a_gpu_and_back(extra):
    folder = "run/seed-1" if "seeds" in extra else "run"
    assert "cuda" in finish(start(*SAC, extra, "steps=30", "run_dir=run"))
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "cuda" not in finish(start(*SAC, extra, "steps=40", "run_dir=run", env=no_gpu))
    train(*SAC, extra, "steps=50")
    assert results(folder)["updates"] == 30
    assert np.isfinite(lightsac.load_policy(folder).act(np.zeros(3))).all()


def test_cuda_graphs_draw_new_noise_for_every_update():
    data = lightsac.OfflineDataModule(random_log())
    model = lightsac.SAC(data.spec, net={"hidden": [4]}, batch_size=8, lr=1e-30)
    model.compile_losses()
    batch, entropies = [], []

    def on_one_batch(fresh, index, step=model.training_step):
        batch.append(fresh)
        step(batch[0], index)
        entropies.append(last_metrics(model)["policy/entropy"].item())

    model.training_step = on_one_batch
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    fit(model, data, 8, accelerator="cuda", devices=1)
    assert len(set(entropies)) == 8
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_a_gpu_and_a_cpu_learn_the_same_from_the_same_rows(monkeypatch):
    monkeypatch.setattr(
        "lightsac.replay.sampler.Sampler.uniform_rows", lambda self, n: 7 * torch.arange(n).to(self.replay.device)[None]
    )
    arguments = ["algo=iql", RANDOM_LOG, *TINY, "steps=20", "algo.n_step=3", "algo.optimizer.eps=1e-3"]
    cpu, gpu = (checkpoint(train(*arguments, f"trainer.accelerator={x}", run_dir=x)) for x in ("cpu", "gpu"))
    torch.testing.assert_close(cpu["state_dict"], gpu["state_dict"])


@pytest.mark.parametrize("name", ["SAC", "DEMMESAC", "CQL", "TD3BC", "IQL"])
def test_neither_sampling_nor_an_update_waits_for_the_gpu(name):
    kind = getattr(lightsac, name)
    data = lightsac.OfflineDataModule(random_log(), replay={"prioritized": "prioritized" in kind.supports})
    model = kind(data.spec, net={"hidden": [4]}, batch_size=8, n_step=2, max_grad_norm=1)

    def strictly(batch, index, step=model.training_step):
        torch.cuda.set_sync_debug_mode("error" if index > 1 else "default")
        try:
            step(data.next_batch(), index)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    model.training_step = strictly
    fit(model, data, 6, accelerator="cuda", devices=1)
    assert model.updates == 6
