"""A compiled update is the eager one, and what a graph would freeze runs eagerly."""

import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import lightning
import numpy as np
import pytest
import torch

import lightsac
from lightsac.engine import cuda_graph, inductor
from tests.helpers import RANDOM_LOG, SMALL, TINY, fit, online, plain_trainer, traced_only, train
from tests.tasks import random_log

STEADY = {"optimizer": {"_target_": "torch.optim.Adam", "eps": 1e-3}, "lr": 1e-2, **SMALL}


@pytest.fixture
def traced(monkeypatch):
    monkeypatch.setattr(inductor, "compiled", traced_only)


def trained(kind, compile, callbacks=(), updates=6, **settings):
    torch.manual_seed(0)
    data = lightsac.OfflineDataModule(random_log(), seed=0)
    model = kind(data.spec, compile=compile, **STEADY | settings)
    fit(model, data, updates, callbacks=list(callbacks))
    return model


def test_the_time_left_leaves_out_the_wait_for_the_compiler(monkeypatch, capsys):
    now = [0.0]

    def slow_compiler(graph, inputs):
        def run(*tensors):
            now[0] += 20
            return traced_only(graph, inputs)(*tensors)

        now[0] += 3600
        return run

    monkeypatch.setattr(inductor, "compiled", slow_compiler)
    for module in ("engine.compiled", "callbacks.progress"):
        monkeypatch.setattr(f"lightsac.{module}.time", SimpleNamespace(monotonic=lambda: now[0]))
    train("algo=bc", RANDOM_LOG, *TINY, "steps=6", "compile=true")
    first = next(line for line in capsys.readouterr().out.splitlines() if " left" in line)
    assert first.startswith("2/6 updates") and first.endswith("01:20 left")


def test_real_machine_code_matches_eager_updates_and_resumes_bit_for_bit(capsys):
    def run(compile, updates, path=None):
        torch.manual_seed(0)
        data = online(replay={"prioritized": True}, steps=30)
        model = lightsac.SAC(data.spec, compile=compile, lr_decay="linear", n_step=2, max_grad_norm=1, **STEADY)
        (trainer := plain_trainer(updates)).fit(model, data, ckpt_path=path)
        trainer.save_checkpoint(f"{compile}-{updates}.ckpt")
        return model

    whole = run(True, 8)
    torch.testing.assert_close(whole.state_dict(), run(False, 8).state_dict(), atol=1e-5, rtol=0)
    run(True, 4)
    resumed = run("auto", 8, "True-4.ckpt")
    assert len(resumed._run_update.graphs) == 1 and "not compiled" not in capsys.readouterr().err
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_each_course_of_a_schedule_gets_a_graph(traced):
    settings = {"policy_interval": 2, "target_interval": 3, "updates": 12}
    compiled, eager = (trained(lightsac.SAC, compile, **settings) for compile in (True, False))
    assert len(compiled._run_update.graphs) == 4
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=0)


def test_a_captured_graph_sees_each_new_batch_noise_rate_and_weight(traced, monkeypatch):
    """As in a CUDA graph, a replay knows only the tensors that were recorded, and writes into the same outputs."""

    def record(call):
        outputs = call()
        return lambda: torch._foreach_copy_(outputs, call()), outputs

    class Replace(lightning.Callback):
        def on_train_batch_end(self, trainer, model, outputs, batch, index):
            if index == 2:
                model.policy.mlp.layers[0].bias.data = torch.zeros(1, 1, 8)

    monkeypatch.setattr(cuda_graph, "applies", lambda inputs: True)
    monkeypatch.setattr(cuda_graph, "_record", record)
    compiled, eager = (trained(lightsac.SAC, compile, [Replace()], lr_decay="linear") for compile in (True, False))
    assert compiled._run_update.is_pinned and compiled._run_update.is_active
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=0)
    torch.testing.assert_close(compiled.last_means, eager.last_means, atol=1e-4, rtol=0)


def test_a_captured_graph_keeps_alive_the_code_that_owns_its_constants(monkeypatch):
    def run(*inputs):
        return []

    monkeypatch.setattr(cuda_graph, "_record", lambda call: (lambda: None, call()))  # a real one holds only addresses
    alive, captured = weakref.ref(run), cuda_graph.captured(run, [], [torch.ones(1)])
    del run
    assert alive() is not None and captured(torch.ones(1)) == []


def test_the_compiler_accepts_onednns_products(monkeypatch):
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this PyTorch has no oneDNN")
    wide = {"net": {"hidden": [32, 32]}, "batch_size": 32, "updates": 2}
    eager = trained(lightsac.BC, False, **wide)
    monkeypatch.setattr("lightsac.nets.kernels.ONEDNN", True)
    monkeypatch.setattr("lightsac.nets.kernels.LARGE", 1)
    compiled = trained(lightsac.BC, True, **wide)
    assert compiled._run_update.is_active
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=0)


class Weighted(lightsac.BC):
    weight = property(lambda self: 1.0)

    def policy_loss(self, batch):
        return {"loss": self.weight * super().policy_loss(batch)["loss"]}


def counts(self):
    self.calls += 1
    return self.calls


PYTHON = {
    "self.updates": lambda self: 1 + self.updates,
    "self.trainer": lambda self: 1 + self.global_step,
    "item": lambda self: self.policy.mlp.layers[0].bias.abs().sum().item(),
    "self.calls": counts,
    "NumPy's random state": lambda self: np.random.random(),
}


@pytest.mark.parametrize("named", PYTHON)
def test_what_a_graph_would_freeze_runs_eagerly_with_the_reason(named, traced, capsys):
    class Own(Weighted):
        weight = property(PYTHON[named])

        def build(self):
            super().build()
            self.calls = 0
            np.random.seed(0)

    torch.testing.assert_close(trained(Own, True).state_dict(), trained(Own, False).state_dict(), atol=0, rtol=0)
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "not compiled" in line)
    assert named in line


@pytest.mark.parametrize("change", ["attribute", "buffer", "rate", "reset", "freeze"])
def test_a_callbacks_change_reaches_a_compiled_update(change, traced):
    class Own(Weighted):
        weight = property(lambda self: self.plain * self.held)

        def build(self):
            super().build()
            self.plain = 1.0
            self.register_buffer("held", torch.ones(()))

    class Meddler(lightning.Callback):
        def on_train_batch_end(self, trainer, model, outputs, batch, index):
            (optimizer,) = trainer.optimizers
            {
                "attribute": lambda: setattr(model, "plain", -1.0),
                "buffer": lambda: setattr(model, "held", -torch.ones(())),
                "rate": lambda: optimizer.param_groups[0].update(lr=0.1),
                "reset": optimizer.state.clear,
                "freeze": lambda: model.policy.mlp.layers[0].requires_grad_(False),
            }[change]()

    compiled, eager = (trained(Own, compile, [Meddler()]) for compile in (True, False))
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=1e-5, rtol=0)
    assert compiled._run_update.is_active == (change != "attribute")


@pytest.mark.parametrize("fault", ["half", "nan", "no compiler"])
def test_a_graph_that_is_wrong_is_never_used(fault, monkeypatch, capsys):
    def broken(graph, inputs):
        if fault == "no compiler":
            raise RuntimeError("No working C++ compiler found")

        def run(*tensors):
            weights = [x for x in tensors if x.shape == (1, 3, 8)]
            before, found = [x.clone() for x in weights], traced_only(graph, inputs)(*tensors)
            for weight, old in zip(weights, before, strict=True):
                weight[..., 4:] = old[..., 4:] if fault == "half" else torch.nan
            return found

        return run

    monkeypatch.setattr(inductor, "compiled", broken)
    compiled, eager = (trained(lightsac.BC, compile) for compile in (True, False))
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), atol=0, rtol=0)
    assert "not compiled" in capsys.readouterr().err
    assert compiled._goes_on_compiled() == (fault == "no compiler")


def test_a_run_is_eager_if_pytorch_has_moved_its_tracer_and_compiles_when_it_resumes(traced, monkeypatch, capsys):
    data = lightsac.OfflineDataModule(random_log())
    with monkeypatch.context() as patch:
        patch.delattr("torch.fx.experimental.proxy_tensor.make_fx")
        fit(lightsac.BC(data.spec, compile=True, **SMALL), data, 2).save_checkpoint("saved.ckpt")
    assert "could not compile it (ImportError" in capsys.readouterr().err
    plain_trainer(3).fit(model := lightsac.BC(data.spec, **SMALL), data, ckpt_path="saved.ckpt")
    assert model._run_update.graphs


def test_a_cache_that_fails_is_stood_in_for_and_cleared(monkeypatch, tmp_path):
    def in_folder(folder, graph, inputs):
        if (folder / "damaged").exists():
            raise OSError
        return traced_only(graph, inputs)

    monkeypatch.setenv("LIGHTSAC_CACHE", str(tmp_path))
    monkeypatch.setattr(inductor, "_compiled_in", in_folder)
    (inductor.cache_folder() / "damaged").mkdir(parents=True)
    assert trained(lightsac.BC, True, updates=2)._run_update.graphs
    assert not inductor.cache_folder().exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF headers")
def test_files_of_the_cache_that_were_cut_short_are_removed(monkeypatch, tmp_path):
    monkeypatch.setenv("LIGHTSAC_CACHE", str(tmp_path))
    monkeypatch.setattr(inductor, "_compiled_in", lambda *_: None)
    (folder := inductor.cache_folder() / "ab").mkdir(parents=True)
    (folder / "probe.cpp").write_text("int main() {}")
    inductor.compiled(None, [])
    (folder / "probe.cpp").write_text("int ma")
    whole = Path(torch._C.__file__).read_bytes()
    for name, size in {"whole": len(whole), "half": len(whole) // 2, "empty": 0}.items():
        (folder / f"{name}.so").write_bytes(whole[:size])
    inductor.compiled(None, [])
    assert [path.name for path in folder.iterdir()] == ["whole.so"]


@pytest.mark.parametrize(
    ("planned", "compiler", "expected"), [(10_000, True, True), (99, True, False), (1e6, False, False)]
)
def test_auto_compiles_a_long_run_if_it_can(planned, compiler, expected, traced, monkeypatch, capsys):
    monkeypatch.setattr(inductor, "missing_tool", lambda device: None if compiler else "Triton")
    monkeypatch.setattr(lightsac.OfflineDataModule, "planned_updates", lambda self: planned)
    assert trained(lightsac.BC, "auto", updates=1).is_compiled == expected
    assert ("Triton is not installed" in capsys.readouterr().err) == (not compiler)


def test_unlike_processors_share_no_cache(monkeypatch):
    own = inductor.cache_folder()
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "OTHER")
    assert inductor.cache_folder() != own
