"""Every pair of features either trains, for every algorithm that supports both, or is refused with the reason."""

import itertools
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

import lightsac
from lightsac.algos.support import CONFLICTS, FEATURES
from lightsac.cluster import apex_worker, wire
from lightsac.core import randomness, ranks
from lightsac.core.batch import Batch, Observation
from lightsac.engine import inductor
from lightsac.replay.sampler import Sampler
from lightsac.run import build
from lightsac.run.compose.defaults import algorithm_files
from lightsac.run.config import resolve
from tests.helpers import fit, online, traced_only
from tests.ranks import on_two_ranks

# sysid has no networks and needs the log of a plant, so it has tests of its own.
CLASSES = {file.stem: getattr(lightsac, name) for name, file in sorted(algorithm_files().items()) if name != "SysID"}
SUPPORT = {algo: kind.supports for algo, kind in CLASSES.items()}
SWITCHES = {
    "mix": {"data": {"mix": 0.5}},
    "memory": {"net": {"memory": "gru", "burn_in": 1, "unroll": 2, "critic_burn_in": 2, "critic_unroll": 1}},
    "n_step": {"algo": {"n_step": 2}},
    "prioritized": {"replay": {"prioritized": True}},
    "hindsight": {"replay": {"hindsight": "future"}},
    "rewards": {"rewards": {"curiosity": {"hidden": [4]}}},
    "workers": {"apex": {"chunk": 10, "remote": 1}},
}
# Tracing is slow, and these features are the same code for every algorithm, so only SAC is traced with them.
SLOW_TO_TRACE = {"encoder", "memory", "rewards", "ddp", "workers"}


def config(algo, features):
    shape = {"action": "hybrid", "mask": "lenient"} if "discrete" in features else {}
    if algo == "dqn":
        shape["action"] = "discrete"
    shape |= {"observation": "image"} if "encoder" in features else {}
    kind, sizes = CLASSES[algo], {"policy_hidden": [4]} | ({} if algo == "bc" else {"critic_hidden": [4]})
    if algo == "dqn":
        sizes = {"hidden": [4]}
    task = f"tests.tasks:{'Goal' * ('hindsight' in features)}Shapes-v0"
    raw = {
        "algo": {"_target_": f"lightsac.{kind.__name__}", "batch_size": 8},
        "net": sizes,
        "env": {"id": task, "kwargs": shape},
        "eval": {"episodes": 0},
        "steps": 3 if "offline" in features else 20,
        "seeds": [0, 1] if "seeds" in features else None,
        "compile": "compile" in features,
        "workers": int("workers" in features),
    }
    if {"offline", "mix"} & set(features):
        raw["data"] = {"_target_": "tests.tasks.random_log", "env": task, "kwargs": shape, "size": 24}
    if algo == "dqn":
        raw["algo"] |= {"steps_per_update": 1, "n_step": 1}
    if algo == "ppo":
        raw["algo"]["rollout"] = 16
    elif "offline" not in features:
        raw |= {"learning_starts": 16, "replay": {"capacity": 100}}
    for feature in features:
        raw |= {section: raw.get(section, {}) | values for section, values in SWITCHES.get(feature, {}).items()}
    if "rewards" in features and "mix" in features:
        raw["rewards"]["gail"] = {"hidden": [4], "use_actions": True}
    return resolve(raw)


def compatible(features):
    return not any(set(pair) <= set(features) for pair in [*CONFLICTS, ("memory", "compile")])


def covering_runs(algo):
    """A few runs that between them use every compatible pair of the algorithm's features."""
    features = [feature for feature in FEATURES if feature in SUPPORT[algo]]
    if algo == "sac":
        features.append("compile")
    subsets = [s for size in range(len(features), 0, -1) for s in itertools.combinations(features, size)]
    modes = {"offline", "mix"} if CLASSES[algo].needs_data else {"offline", "online"}
    runs = {s: set(itertools.combinations(s, 2)) for s in subsets if modes & set(s) and compatible(s)}
    missing = {pair for pair in itertools.combinations(features, 2) if compatible(pair)}
    if "compile" not in features:
        yield algo, (*next(run for run in runs if not SLOW_TO_TRACE & set(run)), "compile")
    while missing:
        best = max(runs, key=lambda run: (len(missing & runs[run]), -len(run)))
        assert missing & runs[best], f"{algo} cannot run {missing}"
        missing -= runs[best]
        yield algo, best


RUNS = [run for algo in CLASSES for run in covering_runs(algo)]
UNDER_DDP = [run for run in RUNS if "ddp" in run[1]]


def work(settings, data):
    """All the chunks that are ordered at the start, in this process, since another would take seconds to start."""
    store, model = wire.connect(data.address, 60, 60), build.model(settings, data.spec, 0).eval()
    with mock.patch.object(apex_worker, "count", lambda: range(wire.IN_FLIGHT)):
        apex_worker.work(store, model, data.task, 0, settings.apex.chunk, settings.fingerprint())


@contextmanager
def tracing_only():
    """Most of the tracer's time goes into notes for the code generator."""
    with (
        mock.patch.object(inductor, "compiled", traced_only),
        mock.patch("torch.fx.experimental.proxy_tensor.set_meta", lambda proxy, value: proxy),
    ):
        yield


def trained(algo, features):
    settings, devices = config(algo, features), 1 + ("ddp" in features)
    parts = build.parts(settings, devices)
    if "workers" in features:
        start = parts.data._start_workers
        parts.data._start_workers = lambda: (start(), work(settings, parts.data))
    with tracing_only():
        fit(parts.model, parts.data, 3, devices=devices)
    assert parts.model.updates == 3 and parts.model.last_update.values.isfinite().all(), (algo, features)
    assert getattr(parts.model._run_update, "is_active", False) == ("compile" in features), (algo, features)
    return parts.model


@pytest.mark.parametrize(("algo", "features"), [run for run in RUNS if run not in UNDER_DDP], ids=str)
def test_supported_features_train_together(algo, features):
    trained(algo, features)


def with_batch_statistics(processes):
    """Whatever the number of ranks, they share the same rows and the same noise."""
    found = {}
    for name, compile in [("CrossQ", processes > 1), ("FlashSAC", False)]:
        torch.manual_seed(0)
        data, net = online(learning_starts=32), {"policy_hidden": [4], "critic_hidden": [4]}
        if name == "CrossQ":
            net["trunk"] = {"_target_": "lightsac.nets.trunks.RenormalisedMLP", "warm_up": 1}
        settings = {"batch_size": 16, "policy_interval": 1, "optimizer": torch.optim.SGD, "lr": 0.03, "net": net}
        model = getattr(lightsac, name)(data.spec, compile=compile, **settings)
        model.observe = lambda steps: None  # the ranks' own steps differ from one process's
        with pytest.MonkeyPatch.context() as patch, tracing_only():
            patch.setattr(randomness, "normal", lambda shape, like: like.new_full(shape, 0.3))
            patch.setattr(Sampler, "sample", lambda self, *_: share_of_one_batch(processes))
            fit(model, data, 3, devices=processes)
        assert getattr(model._run_update, "is_active", False) == compile
        found[name] = model.state_dict()
    return found


def share_of_one_batch(processes):
    rows = torch.rand(1, 16, 10, generator=torch.Generator().manual_seed(0)).chunk(processes, 1)[ranks.index()]
    now, action, reward, discount, later = rows.split([3, 2, 1, 1, 3], -1)
    return Batch(Observation(now), action, reward, discount, Observation(later))


def train_all_on_this_rank():
    found = {str(run): trained(*run).state_dict() for run in UNDER_DDP} | with_batch_statistics(2)
    torch.save(found, f"rank-{ranks.index()}.pt")


def test_under_ddp_features_train_together_and_batch_statistics_span_the_ranks():
    on_two_ranks(train_all_on_this_rank)
    first, second = (torch.load(f"rank-{rank}.pt") for rank in (0, 1))
    assert len(first) == len(UNDER_DDP) + 2
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    alone = with_batch_statistics(1)
    torch.testing.assert_close({name: first[name] for name in alone}, alone, rtol=0, atol=1e-5)


def refusal(algo, features):
    with pytest.raises(lightsac.UserError) as caught:
        build.parts(config(algo, features), 1 + ("ddp" in features))
    return str(caught.value)


@pytest.mark.parametrize(
    "pair", [pair for pair in CONFLICTS if pair not in [("online", "offline"), ("offline", "mix")]], ids=str
)
def test_a_conflicting_pair_is_refused_with_the_reason(pair):
    assert CONFLICTS[pair] in refusal("sac", pair)


def test_memory_is_not_compiled():
    assert "takes minutes to compile" in refusal("sac", ["memory", "compile"])


@pytest.mark.parametrize(
    ("algo", "feature"), [(algo, f) for algo in CLASSES for f in FEATURES if f not in SUPPORT[algo]]
)
def test_an_unsupported_feature_is_refused_by_name(algo, feature):
    if "online" not in SUPPORT[algo] and feature != "workers":
        mode = [] if feature in ("online", "mix") else ["offline"]
    else:
        mode = ["mix"] if CLASSES[algo].needs_data else []
    said = refusal(algo, [feature, *mode])
    assert f"{CLASSES[algo].__name__} does not support" in said and FEATURES[feature] in said
