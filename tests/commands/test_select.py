import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from lightsac.__main__ import main
from tests.helpers import ends, train


def write_log(path, actions, reward):
    states = np.random.default_rng(1).uniform(-1, 1, len(actions))
    rows = [
        f"{i // 5},{s:.4f},{a},{reward(s, a):.4f},{int(i % 5 == 4)}"
        for i, (s, a) in enumerate(zip(states, actions, strict=True))
    ]
    Path(path).write_text("\n".join(["episode,obs_0,action,reward,terminated", *rows]))


def select(capsys, *arguments):
    capsys.readouterr()
    main(["select", *arguments, "--updates", "100", "--gamma", "0.9", "--json"])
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
    assert (found["recommended"], worst["verdict"]) == (best["run"], "worse")
    assert {"dataset", "gamma", "log", "policies", "remarks"} <= set(found)  # the first release's keys
    assert {"run", "value", "low", "high", "unsupported_share"} <= set(best)
    assert set(found["log"]) == {"value", "low", "high"}
    assert "not trained on one and the same log" in ends(capsys, 2, "select", "good", "bad")


def test_a_changed_log_must_be_named_and_the_table_fits_a_windows_console(monkeypatch, capsys):
    actions = np.random.default_rng(0).uniform(0, 1, 300).round(4)
    write_log("march.csv", actions, lambda s, a: a)
    train("algo=bc", "data=file", "data.path=march.csv", "steps=2", "net.hidden=[8]", run_dir="γ-run")
    write_log("march.csv", actions, lambda s, a: -a)
    assert "has changed since" in ends(capsys, 2, "select", "γ-run")

    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    main(["select", "γ-run", "--data", "march.csv", "--updates", "5"])
    shown = console.buffer.getvalue().decode("cp1252")
    assert shown.startswith("march.csv: discounted return") and "\\u03b3-run" in shown and "(the log itself)" in shown
