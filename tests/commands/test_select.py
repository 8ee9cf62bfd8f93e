import json
from pathlib import Path

import numpy as np
import pytest

from lightsac.__main__ import main
from lightsac.datasets.dataset import Dataset
from lightsac.selection import fqe
from lightsac.selection.evidence import Evidence
from tests.helpers import make_log, train


@pytest.mark.parametrize("offset", [0, 300])
def test_the_value_of_a_two_state_chain(offset):
    """Only the second action pays. The policy plays -1 and then +1."""
    action, state = np.random.default_rng(0).uniform(-1, 1, (400, 1)), np.tile([[0], [1]], (200, 1))
    second = state[:, 0] == 1
    evidence = Evidence(
        Dataset(make_log(state + offset, action, action[:, 0] * second, state + 1 + offset, second, second))
    )

    class Policy:
        def act(self, observation, mask):
            return np.where(observation > offset + 0.5, 1.0, -1.0)

    values = fqe.fit(evidence, evidence.choices_of(Policy()), gamma=0.9, updates=400, seed=0)
    assert values.mean().item() == pytest.approx(0.9, abs=0.04)


def test_each_long_episode_has_one_start_state():
    time = np.tile(np.arange(2100), 20)[:, None]
    evidence = Evidence(Dataset(make_log(time, 0 * time, time[:, 0], time + 1, 0 * time[:, 0], time[:, 0] == 2099)))
    assert evidence.reward[evidence.starts].tolist() == [0, 0]


def write_log(path, actions, reward):
    states = np.random.default_rng(1).uniform(-1, 1, len(actions))
    rows = [
        f"{i // 5},{s:.4f},{a},{reward(s, a):.4f},{int(i % 5 == 4)}"
        for i, (s, a) in enumerate(zip(states, actions, strict=True))
    ]
    Path(path).write_text("\n".join(["episode,obs_0,action,reward,terminated", *rows]))


def select(capsys, *arguments):
    capsys.readouterr()
    main(["select", *arguments, "--updates", "400", "--gamma", "0.9", "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_good_and_a_bad_policy_are_ranked_without_an_environment(discrete, capsys):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=1000) if discrete else np.r_[0, 1, rng.uniform(0, 1, 998).round(4)]
    for name, sign in [("good", 1), ("bad", -1)]:
        write_log(f"{name}.csv", actions, lambda s, a, sign=sign: sign * (a - 0.5) * s)
        train(
            "algo=iql",
            "data=file",
            f"data.path={name}.csv",
            "steps=150",
            "net.hidden=[16]",
            "algo.lr=0.01",
            "algo.batch_size=64",
            run_dir=name,
        )
    found = select(capsys, "bad", "good", "good/checkpoints/last.ckpt", "--data", "good.csv")
    best, twin, worst = found["policies"]
    assert worst["run"] == "bad" and worst["high"] < 0 < twin["low"]
    assert f"cannot tell {best['run']} from {twin['run']}" in found["remarks"][0]
    assert not any("support" in remark for remark in found["remarks"])


def test_a_policy_outside_the_data_is_flagged(capsys):
    noise, bounds = np.random.default_rng(0).normal(0, 0.05, 500).round(4), ["data.action_low=-1", "data.action_high=1"]
    for name, centre in [("near", -0.5), ("far", 0.5)]:
        write_log(f"{name}.csv", centre + noise, lambda s, a: a)
        train(
            "algo=bc",
            "data=file",
            f"data.path={name}.csv",
            *bounds,
            "steps=100",
            "net.hidden=[8]",
            "algo.lr=0.01",
            run_dir=name,
        )
    shares = {x["run"]: x["unsupported_share"] for x in select(capsys, "near", "far", "--data", "near.csv")["policies"]}
    assert shares == {"near": 0, "far": 1}
