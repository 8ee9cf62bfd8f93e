"""The kernel computes what PyTorch does, runs only where it bypasses nothing, and a run keeps to its path."""

import ctypes
import random
import subprocess
from collections import deque
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import lightsac
from lightsac.engine import folded, native
from lightsac.nets.layers import Affine
from tests.helpers import RANDOM_LOG, assert_same_training, checkpoint, fit, last_metrics, traced_only, train
from tests.tasks import random_log

pytestmark = pytest.mark.skipif(not (native.instructions() and native.compiler()), reason="needs AVX2 and a compiler")
SETTINGS = {"batch_size": 8, "net": {"hidden": [128, 128]}, "bc_steps": 0}
COMMAND = ["algo=cql", RANDOM_LOG, "net.hidden=[128,128]", "algo.batch_size=8"]


def drawn(seed):
    """Features, actions, weights and dq, of which some rows, or all, are zero."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    runs, critics, states, count = (chance.randint(1, most) for most in (3, 2, 12, 40))
    observed, size, width = chance.randint(1, 9), chance.randint(1, 17), chance.choice([64, 128, 192])
    sizes = [observed + size, *[width] * chance.randint(2, 4), 1]
    weights = [x for pair in pairwise(sizes) for x in Affine(critics * runs, *pair).parameters()]
    features, actions = torch.randn(runs, states, observed), 2 * torch.rand(runs, states, count, size) - 1
    dq = torch.randn(critics, runs, states, count, 1)
    return features.requires_grad_(), actions, weights, dq * (torch.rand_like(dq) < [1, 0.2, 0.5, 0][seed % 4])


def q_and_gradients(features, actions, weights, dq):
    q = folded.q_of_each(features, actions, weights)
    return [q, *torch.autograd.grad(q, [features, *weights], dq)]


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@pytest.fixture
def calls(monkeypatch):
    """The number of states in each of training's calls of the kernel."""
    made, q_of_each = deque(), folded.q_of_each  # a list that grows would keep the update from being compiled

    def counted(features, *rest):
        if features.shape[1] != folded.CHECKED_STATES:
            made.append(features.shape[1])
        return q_of_each(features, *rest)

    monkeypatch.setattr(folded, "q_of_each", counted)
    return made


def trained(kind=lightsac.CQL, change=lambda model: None, trainer=None, seeds=(0,), **settings):
    torch.manual_seed(0)
    data = lightsac.OfflineDataModule(random_log(size=40), seed=list(seeds))
    models = [kind(data.spec, **SETTINGS | settings) for _ in seeds]
    model = kind.stack(models) if len(seeds) > 1 else models[0]
    change(model)
    fit(model, data, 3, **trainer or {})
    return model


@pytest.mark.parametrize("seed", range(24))
def test_q_and_its_gradient_are_those_of_float64(seed):
    features, actions, weights, dq = drawn(seed)
    x = torch.cat([features[:, :, None].expand(*actions.shape[:3], -1), actions], -1).double()
    for index, (weight, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        weight, bias = (y.double().unflatten(0, dq.shape[:2])[:, :, None] for y in (weight, bias))
        x = (x.relu() if index else x) @ weight + bias
    right = [x, *torch.autograd.grad(x, [features, *weights], dq.double())]

    with threads(1 + seed % 3):
        found = q_and_gradients(features, actions, weights, dq)

    for ours, theirs in zip(found, right, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).norm() <= 1e-5 * theirs.norm()


def test_several_threads_give_the_same_bits_each_time():
    with threads(5):
        first, *others = (q_and_gradients(*drawn(0)) for _ in range(4))
    torch.testing.assert_close(others, [first] * 3, rtol=0, atol=0)


def test_a_diverged_member_shows_it_and_leaves_the_others_alone():
    features, actions, weights, dq = drawn(0)
    before = q_and_gradients(features, actions, weights, dq)
    weights[0].data[0, -1, 5] = torch.nan
    q, _, *gradients = q_and_gradients(features, actions, weights, dq)
    assert q[0, 0].isnan().all()
    assert torch.equal(q.flatten(0, 1)[1:], before[0].flatten(0, 1)[1:])
    assert all(torch.equal(x[1:], y[1:]) for x, y in zip(gradients, before[2:], strict=True))


def test_a_second_derivative_and_a_gradient_of_the_actions_are_right():
    features, actions, weights, dq = drawn(0)
    found = []
    for function in (folded.q_of_each, folded.plain_q):
        (slope,) = torch.autograd.grad(function(features, actions, weights), features, dq, create_graph=True)
        steered = actions.clone().requires_grad_()
        found.append(torch.autograd.grad(slope.square().sum(), weights[::2]))
        found[-1] += torch.autograd.grad(function(features, steered, weights), steered, dq)
    torch.testing.assert_close(*found)


def test_the_sanitizers_find_nothing(monkeypatch):
    recorded, call = [], folded._call

    def record(is_backward, pieces, *tensors):
        def write(sizes, pointers):
            recorded.extend([(ctypes.c_long * 2)(is_backward, len(tensors)), sizes])
            for tensor, address in zip(tensors, pointers, strict=True):
                recorded.extend([ctypes.c_long(tensor.nbytes), ctypes.string_at(address, tensor.nbytes)])
            (library.folded_backward if is_backward else library.folded_forward)(sizes, pointers)

        call(write, pieces, *tensors)

    library = folded.library()
    monkeypatch.setattr(folded, "library", lambda: SimpleNamespace(folded_forward=False, folded_backward=True))
    monkeypatch.setattr(folded, "_call", record)
    for seed in range(12):
        with threads(1 + seed % 3):
            q_and_gradients(*drawn(seed))
    flags = ["-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", *native.instructions()]
    source = Path(__file__).with_name("replay_calls.cpp")
    subprocess.run([native.compiler(), *flags, f"-I{folded.SOURCE.parent}", source, "-o", "replay"], check=True)

    options = {"ASAN_OPTIONS": "detect_leaks=0"}  # which needs ptrace
    result = subprocess.run(["./replay"], input=b"".join(map(bytes, recorded)), capture_output=True, env=options)

    assert result.stdout == b"24", result.stderr.decode()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (lightsac.CQL, {"seeds": (0, 1, 2), "target_gap": 1.0, "penalty_temperature": 0.5}),
        (lightsac.CQL, {"sampled_gradient": None, "critics": 3}),
        (lightsac.CQL, {"net": {"hidden": [128] * 3, "encoder": {"_target_": "tests.engine.test_folded.Embedding"}}}),
        (lightsac.CalQL, {"compile": True}),
    ],
)
def test_training_on_it_is_training_without_it(kind, settings, calls, monkeypatch):
    monkeypatch.setattr("lightsac.engine.inductor.compiled", traced_only)
    settings = settings | {"optimizer": torch.optim.SGD, "lr": 0.003}

    ours = trained(kind, **settings)
    assert calls
    assert not ours.is_compiled or ours._run_update.graphs
    calls.clear()
    plain = trained(kind, **settings | {"compile": False})

    assert not calls
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), rtol=0, atol=1e-6)
    torch.testing.assert_close(last_metrics(ours), last_metrics(plain), rtol=1e-4, atol=1e-5)


class Embedding(nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 5)


class OwnMaximum(lightsac.CQL):
    def soft_maximum(self, batch, values):
        return super().soft_maximum(batch, values)


def with_class_of_its_own(module):
    module.__class__ = type("Own", (type(module),), {})


@pytest.mark.parametrize(
    "options",
    [
        {"kind": OwnMaximum},
        {"change": lambda model: with_class_of_its_own(model.critic)},
        {"change": lambda model: with_class_of_its_own(model.critic.mlp)},
        {"change": lambda model: with_class_of_its_own(model.critic.mlp.layers[1])},
        {"change": lambda model: model.critic.register_forward_hook(lambda *_: None)},
        {"change": lambda model: model.critic.mlp.register_forward_hook(lambda *_: None)},
        {"change": lambda model: model.critic.mlp.layers[0].register_forward_pre_hook(lambda *_: None)},
        {"change": lambda model: setattr(model.critic, "given", model.critic.given)},
        {"net": {"hidden": [128, 128], "activation": "tanh"}},
        {"net": {"hidden": [128, 128], "critic_layer_norm": True}},
        {"net": {"hidden": [128, 192]}},
        {"net": {"hidden": [160, 160]}},
        {"trainer": {"precision": "bf16-mixed"}},
        {"trainer": {"precision": "64-true"}},
    ],
)
def test_it_is_not_used_where_it_would_bypass_something(options, calls):
    assert not trained(**options).has_kernel
    assert not calls


def test_a_hook_for_all_modules_sees_the_proposals_even_if_it_comes_late():
    model, rows = trained(), []
    batch = model.trainer.datamodule.next_batch()
    with nn.modules.module.register_module_forward_hook(lambda module, x, y: rows.append(getattr(y, "shape", None))):
        model.critic_loss(batch)
    assert (2, 1, 8, 30, 1) in rows


def test_a_wrong_kernel_is_not_used(calls, monkeypatch, capsys):
    right = folded._backward_outputs
    monkeypatch.setattr(folded, "_backward_outputs", lambda *given: [x.zero_() for x in right(*given)])
    wrong = SimpleNamespace(folded_forward=folded.library().folded_forward, folded_backward=lambda *_: None)
    monkeypatch.setattr(folded, "library", lambda: wrong)
    trained()
    assert not calls
    assert "its result differed from PyTorch's" in capsys.readouterr().err


def test_a_run_resumes_exactly_on_the_path_that_it_began_with(calls, monkeypatch, capsys):
    whole, parts = train(*COMMAND, "steps=6", run_dir="whole"), train(*COMMAND, "steps=3", run_dir="parts")
    assert_same_training(whole, train(*COMMAND, "steps=6", run_dir=parts))
    assert len(calls) == 12

    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        patch.setenv("LIGHTSAC_CACHE", "empty")
        patch.setattr(folded, "library", folded.library.__wrapped__)
        train(*COMMAND, "steps=3", run_dir="plain")
    assert "a C++ compiler is not installed" in capsys.readouterr().err
    train(*COMMAND, "steps=6", run_dir="plain")

    assert len(calls) == 12
    assert checkpoint("plain")["lightsac"]["updates"] == 6


def test_a_library_is_built_once_and_again_when_it_is_damaged(monkeypatch, tmp_path):
    source, cache = Path("answer.cpp"), tmp_path / "cache"
    source.write_text('extern "C" int answer() { return 42; }')
    monkeypatch.setenv("LIGHTSAC_CACHE", str(cache))
    assert native.library(source).answer() == 42
    (file,) = cache.rglob("*.so")
    whole = file.read_bytes()

    file.write_bytes(whole[: len(whole) // 2])
    assert native.library(source).answer() == 42
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        assert native.library(source).answer() == 42

    monkeypatch.setenv("LIGHTSAC_CACHE", str(source))  # where no folder can be made
    assert native.library(source).answer() == 42
    source.write_text("no C++")
    with pytest.raises(OSError, match=r"failed .*error"):
        native.library(source)


def test_a_repeated_product_is_computed_once_unless_its_weights_have_changed():
    from torch.fx.experimental.proxy_tensor import make_fx

    from lightsac.engine.repeats import SharedProducts

    def update(x, weight):
        noisy = [(x + torch.rand_like(x)).bmm(weight) for _ in range(2)]
        return [x.relu().bmm(weight) + 1, x.relu().bmm(weight) + 2, x.relu().bmm(weight - 1), noisy[0] - noisy[1]]

    inputs = torch.randn(2, 1, 3, 3)
    traced = make_fx(update)(*inputs)
    SharedProducts()(traced.graph)
    traced.recompile()

    assert traced.code.count("aten.bmm") == 4
    torch.testing.assert_close(traced(*inputs)[:3], update(*inputs)[:3])
