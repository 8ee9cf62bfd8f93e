"""Whatever a user's code does, the default run is the eager one."""

import random
import sys
from pathlib import Path
from types import SimpleNamespace

import lightning
import numpy as np
import pytest
import torch
from torch import nn

import lightsac
from lightsac.engine import compiled, inductor
from lightsac.nets import ensemble, kernels
from tests.engine.test_compiled import trained
from tests.helpers import traced_only

GLOBAL, RNG, CONFIG, TENSOR = 1.0, np.random.default_rng(0), SimpleNamespace(x=1.0), torch.ones(())
HERE = sys.modules[__name__]
# How a loss reads a number, and how a callback changes it to x.
SOURCES = {
    "constant": (lambda model, batch: batch.action.new_tensor([0.5]), None),
    "setting": (lambda model, batch: model.settings.lr, None),
    "noise": (lambda model, batch: lightsac.uniform((1,), batch.action), None),
    "buffer": (lambda model, batch: model.held, lambda model, x: model.held.fill_(x)),
    "frozen": (lambda model, batch: 1.0, lambda model, x: model.policy.mlp.layers[0].requires_grad_(False)),
    "mode": (lambda model, batch: 1.0 if model.policy.training else -1.0, lambda model, x: model.policy.eval()),
    "dict": (lambda model, batch: model.knobs["x"][0], lambda model, x: model.knobs["x"].insert(0, x)),
    "array": (lambda model, batch: float(model.array[0]), lambda model, x: model.array.fill(x)),
    "hparams": (lambda model, batch: model.hparams.x, lambda model, x: model.hparams.update(x=x)),
    "class": (lambda model, batch: model.shared, lambda model, x: setattr(type(model), "shared", x)),
    "new": (lambda model, batch: getattr(model, "late", 1.0), lambda model, x: setattr(model, "late", x)),
    "global": (lambda model, batch: GLOBAL, lambda model, x: setattr(HERE, "GLOBAL", x)),
    "object": (lambda model, batch: CONFIG.x, lambda model, x: setattr(CONFIG, "x", x)),
    "tensor": (lambda model, batch: TENSOR, lambda model, x: TENSOR.fill_(x)),
    "generator": (lambda model, batch: RNG.uniform(-1, 1), None),
    "mask": (lambda model, batch: batch.reward[batch.reward > -1].mean(), None),
}
STAY_COMPILED = {"constant", "setting", "noise", "buffer", "frozen", "mode"}


@pytest.fixture(autouse=True)
def every_run_is_long(monkeypatch):
    monkeypatch.setattr(inductor, "compiled", traced_only)
    monkeypatch.setattr("lightsac.loop.module.WORTH_COMPILING", 1)


class At(lightning.Callback):
    def __init__(self, update, change):
        self.update, self.change = update, change

    def on_train_batch_end(self, trainer, model, *_):
        if trainer.global_step == self.update:
            self.change(model)


def drawn_algorithm(names, declared):
    class Own(lightsac.BC):
        compile_safe, shared = declared, 1.0

        def build(self):
            global GLOBAL, RNG
            super().build()
            GLOBAL, RNG, CONFIG.x = 1.0, np.random.default_rng(0), 1.0
            TENSOR.fill_(1)
            self.knobs, self.array, self.hparams.x = {"x": [1.0]}, np.ones(1), 1.0
            self.register_buffer("held", torch.ones(()))

        def policy_loss(self, batch):
            target = sum(SOURCES[name][0](self, batch) for name in names) / len(names)
            return {"loss": batch.mean((self.policy(batch.observation).mean - target).square())}

    return Own


@pytest.mark.parametrize("seed", range(len(SOURCES)))
def test_a_drawn_algorithm_learns_what_it_learns_eagerly(seed):
    rng = random.Random(seed)
    names = [list(SOURCES)[seed], *rng.sample(sorted(STAY_COMPILED), rng.randint(0, 1))]
    changes = [(rng.randint(1, 4), SOURCES[name][1], rng.uniform(-1, 0)) for name in names if SOURCES[name][1]]
    callbacks = [At(update, lambda model, change=change, x=x: change(model, x)) for update, change, x in changes]
    eager, default, declared = (
        trained(drawn_algorithm(names, declared), compile, callbacks)
        for declared, compile in [(False, False), (False, "auto"), (True, "auto")]
    )
    torch.testing.assert_close(default.state_dict(), eager.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(declared.state_dict(), eager.state_dict(), atol=1e-5, rtol=0)
    assert not default._run_update.graphs and bool(declared._run_update.graphs) == (names[0] in STAY_COMPILED)


class Trunk(nn.Linear):
    def __init__(self, inputs):
        super().__init__(inputs, 4)

    def forward(self, x):
        return super().forward(x).sin()


def patch_class(model, patch):
    forward = lightsac.Policy.forward
    patch.setattr(lightsac.Policy, "forward", lambda self, x: forward(self, x._replace(vector=-x.vector)))


def hook_everything(model, patch):
    hooks = {0: lambda module, inputs, output: output / 2 if module is model.policy.mlp else None}
    patch.setattr("torch.nn.modules.module._global_forward_hooks", hooks)


MEDDLING = {
    "hook": lambda model, patch: model.policy.mlp.register_forward_hook(lambda module, x, y: y / 2),
    "global hook": hook_everything,
    "gradient hook": lambda model, patch: model.policy.mlp.layers[0].weight.register_hook(lambda x: -x),
    "step hook": lambda model, patch: model.trainer.optimizers[0].register_step_pre_hook(lambda o, *_: o.zero_grad()),
    "method": lambda model, patch: setattr(model, "policy_loss", lambda b: model.policy(b.observation).mean.sum()),
    "class": patch_class,
    "function": lambda model, patch: patch.setattr(ensemble, "perceptron", lambda x, *w: -kernels.plain(x, *w)),
}


@pytest.mark.parametrize("name", MEDDLING)
def test_code_that_is_put_into_a_shipped_algorithm_later_makes_it_eager(name, capsys):
    def run(compile):
        with pytest.MonkeyPatch.context() as patch:
            return trained(lightsac.BC, compile, [At(2, lambda model: MEDDLING[name](model, patch))], updates=4)

    torch.testing.assert_close(run("auto").state_dict(), run(False).state_dict(), atol=1e-5, rtol=0)
    assert capsys.readouterr().err.count("not compiled") == 1


def test_a_trunk_is_eager_until_its_class_opts_in_and_a_subclass_must_do_so_again(monkeypatch, capsys):
    assert not trained(lightsac.BC, "auto", updates=1, net={"trunk": Trunk})._run_update.graphs
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "not compiled" in line)
    assert "Trunk.forward" in line and "compile_safe = True" in line
    monkeypatch.setattr(Trunk, "compile_safe", True, raising=False)
    assert trained(lightsac.BC, "auto", updates=1, net={"trunk": Trunk})._run_update.graphs

    class Child(drawn_algorithm(["constant"], declared=True)):
        def update(self, batch):
            return super().update(batch)

    assert not trained(Child, "auto", updates=1)._run_update.graphs


def test_a_note_that_a_callback_keeps_on_the_model_leaves_it_compiled():
    model = trained(lightsac.BC, "auto", [At(2, lambda model: setattr(model, "my_best_score", 3))], updates=4)
    assert model._run_update.graphs


def test_the_checks_of_an_opted_in_graph_leave_no_trace_and_find_a_slight_change(monkeypatch, capsys):
    class Own(lightsac.BC):
        def policy_loss(self, batch):
            noise = lightsac.uniform((1,), batch.action) + torch.rand(())
            return {"loss": super().policy_loss(batch)["loss"] * noise * float(Path("weight").read_text())}

    Path("weight").write_text("1")
    seldom = trained(Own, True)
    monkeypatch.setattr(compiled, "CHECK_EVERY", 2)
    often = trained(Own, True)
    torch.testing.assert_close(often.state_dict(), seldom.state_dict(), atol=0, rtol=0)
    assert often._run_update.graphs and "not compiled" not in capsys.readouterr().err
    changed = trained(Own, True, [At(3, lambda model: Path("weight").write_text("1.001"))])
    assert not changed._run_update.graphs and "no longer does what it did" in capsys.readouterr().err
