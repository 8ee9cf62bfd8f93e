"""Every pair of features either trains, for every algorithm that supports both, or is refused with the reason."""

import itertools
import json
import re
from pathlib import Path

import pytest
import torch

import lightsac
from lightsac.algos.support import CONFLICTS, FEATURES
from lightsac.engine import inductor
from tests.helpers import RANDOM_LOG, SHAPES, TINY, TWO_RANKS, ends, results, train
from tests.ranks import on_two_ranks

CLASSES = {
    "sac": "SAC",
    "sac_v": "SACV",
    "mme": "MME",
    "demme": "DEMMESAC",
    "cql": "CQL",
    "calql": "CalQL",
    "ppo": "PPO",
    "bc": "BC",
    "td3_bc": "TD3BC",
    "iql": "IQL",
}
SUPPORT = {algo: getattr(lightsac, name).supports for algo, name in CLASSES.items()}
SWITCHES = {
    "mix": ["data.mix=0.5"],
    "memory": ["net=gru", "net.burn_in=1", "net.unroll=2", "net.critic_burn_in=2", "net.critic_unroll=1"],
    "n_step": ["algo.n_step=2"],
    "prioritized": ["replay.prioritized=true"],
    "hindsight": ["replay.hindsight=future", "env.id=tests.tasks:GoalShapes-v0"],
    "rewards": ["rewards=curiosity", "rewards.curiosity.hidden=[4]"],
    "seeds": ["seeds=[0,1]"],
    "compile": ["compile=true"],
    "ddp": TWO_RANKS,
    "workers": ["workers=1", "apex.chunk=8"],
}


def arguments(algo, features):
    shape = {"action": "hybrid", "mask": "lenient"} if "discrete" in features else {}
    shape |= {"observation": "image"} if "encoder" in features else {}
    given = [f"algo={algo}", SHAPES, *TINY, *(f"env.kwargs.{key}={x}" for key, x in shape.items())]
    given += [switch for feature in features for switch in SWITCHES.get(feature, [])]
    if {"offline", "mix"} & set(features):
        given += [RANDOM_LOG, *(f"data.kwargs.{key}={x}" for key, x in shape.items())]
        given += ["data.env=tests.tasks:GoalShapes-v0"] * ("hindsight" in features)
    if "offline" in features:
        return [*given, "steps=4"]
    if "rewards" in features and "mix" in features:
        given += ["rewards.gail.hidden=[4]", "rewards.gail.use_actions=true"]
    return [*given, "steps=20", "algo.rollout=16" if algo == "ppo" else "learning_starts=16"]


def compatible(features):
    return not any(set(pair) <= set(features) for pair in CONFLICTS)


def covering_runs(algo):
    """A few runs that between them use every compatible pair of the algorithm's features."""
    features = [feature for feature in FEATURES if feature in SUPPORT[algo]]
    subsets = [s for size in range(len(features), 0, -1) for s in itertools.combinations(features, size)]
    runs = [s for s in subsets if compatible(s) and {"online", "offline"} & set(s)]
    if getattr(lightsac, CLASSES[algo]).needs_data:
        runs = [s for s in runs if {"offline", "mix"} & set(s)]
    missing = {pair for pair in itertools.combinations(features, 2) if compatible(pair)}
    while missing:
        best = max(runs, key=lambda run: (len(missing & set(itertools.combinations(run, 2))), -len(run)))
        assert missing & set(itertools.combinations(best, 2)), f"{algo} cannot run {missing}"
        missing -= set(itertools.combinations(best, 2))
        yield algo, best


RUNS = [run for algo in CLASSES for run in covering_runs(algo)]


def traced_only(graph, inputs):
    """The traced graph still replaces the update, and is checked against it; only code generation is skipped."""
    return torch.no_grad()(graph)


@pytest.mark.parametrize(("algo", "features"), [run for run in RUNS if "ddp" not in run[1]], ids=str)
def test_supported_features_train_together(algo, features, monkeypatch, capsys):
    monkeypatch.setattr(inductor, "compiled", traced_only)
    folder = train(*arguments(algo, features))
    assert "not compiled" not in capsys.readouterr().err
    assert results(folder / "seed-1" if "seeds" in features else folder)["updates"] >= 3


def train_all_on_this_rank():
    inductor.compiled = traced_only
    for index, (algo, features) in enumerate(run for run in RUNS if "ddp" in run[1]):
        train(*arguments(algo, features), run_dir=f"run-{index}")


def test_supported_features_train_together_under_ddp():
    on_two_ranks(train_all_on_this_rank)
    found = [json.loads(file.read_text()) for file in Path().glob("run-*/results.json")]
    assert len(found) == sum("ddp" in features for _, features in RUNS)
    assert all(run["status"] == "finished" and run["updates"] >= 3 for run in found)


@pytest.mark.parametrize(
    "pair", [pair for pair in CONFLICTS if pair not in [("online", "offline"), ("offline", "mix")]], ids=str
)
def test_a_conflicting_pair_is_refused_with_the_reason(pair, capsys):
    assert CONFLICTS[pair] in ends(capsys, 2, *arguments("sac", pair))


@pytest.mark.parametrize(
    ("algo", "feature"), [(algo, f) for algo in CLASSES for f in FEATURES if f not in SUPPORT[algo]]
)
def test_an_unsupported_feature_is_refused_by_name(algo, feature, capsys):
    if "online" not in SUPPORT[algo] and feature != "workers":
        mode = [] if feature in ("online", "mix") else ["offline"]
    else:
        mode = ["mix"] if getattr(lightsac, CLASSES[algo]).needs_data else []
    said = ends(capsys, 2, *arguments(algo, [feature, *mode]))
    assert f"{CLASSES[algo]} does not support" in said and FEATURES[feature] in said


def test_the_table_in_the_docs_is_the_truth():
    text = (Path(__file__).parents[2] / "docs" / "support.md").read_text()
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in re.findall(r"^\|.*", text, re.M)[: len(FEATURES) + 2]
    )
    documented = {algo: {row[0] for row in rows if row[header.index(algo)] == "yes"} for algo in CLASSES}
    assert documented == SUPPORT
    assert all(f"`{one}` with `{other}`" in text for one, other in CONFLICTS)
