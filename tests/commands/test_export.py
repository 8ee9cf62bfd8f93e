import subprocess
import sys

import numpy as np
import pytest

import lightsac
from lightsac.__main__ import main
from lightsac.core.errors import UserError
from tests.helpers import SAC, SHAPES, TINY, ends, train

HARD = ["env.kwargs.action=hybrid", "env.kwargs.observation=image", "env.kwargs.mask=info", "net=lstm", "net.frames=2"]
POLICIES = {
    "everything": ["algo=sac", "learning_starts=16", *HARD],
    "gru": ["algo=ppo", "algo.rollout=16", "net=gru", "env.kwargs.observation=dict", "env.kwargs.action=tuple"],
    "discrete": ["algo=sac", "learning_starts=16", "env.kwargs.observation=discrete", "env.kwargs.action=multi"],
    "encoder": [
        "algo=mme",
        "learning_starts=16",
        "net.encoder._target_=tests.tasks.Encoder",
        "algo.normalize_observations=true",
    ],
}


@pytest.mark.parametrize("name", POLICIES)
def test_both_formats_match_load_policy(name, capsys):
    folder = train(SHAPES, *TINY, "steps=20", *POLICIES[name])
    for kind, file in [("onnx", "policy.onnx"), ("torch", "policy.pt2")]:
        main(["export", "run", "--format", kind])
        assert "matches load_policy" in capsys.readouterr().out and (folder / file).exists()


def test_exports_run_without_lightsac():
    expected = lightsac.load_policy(train(*SAC, "steps=25")).act(np.ones((7, 3))).tolist()
    main(["export", "run"])
    main(["export", "run", "--out", "policy.pt2"])
    code = f"""
import sys; sys.modules["lightsac"] = None
import numpy as np, onnxruntime, torch
x = np.ones((7, 3), np.float32)
session = onnxruntime.InferenceSession("run/policy.onnx")
np.testing.assert_allclose(session.run(None, dict(observation=x))[0], {expected}, atol=1e-5)
np.testing.assert_allclose(torch.export.load("policy.pt2").module()(torch.from_numpy(x)), {expected}, atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_export_that_differs_is_not_written(monkeypatch, capsys):
    folder = train(*SAC, "steps=25")
    monkeypatch.setattr(
        "lightsac.policy.trained.TrainedPolicy.act_with", lambda self, leaves, *_: [np.full((len(leaves[0]), 1), 9.0)]
    )
    assert "differs" in ends(capsys, 1, "export", "run", "--format", "torch")
    assert not (folder / "policy.pt2").exists()


def test_a_policy_carries_its_memory_and_obeys_masks():
    policy = lightsac.load_policy(train(SHAPES, *TINY, "steps=20", *POLICIES["everything"]))
    seen = {"speed": [0.5], "camera": np.full((6, 6, 1), 200, np.uint8)}
    first, second = (policy.act(seen, mask=[0, 0, 1]) for _ in range(2))
    assert first["gear"] == 2 and first["push"] != second["push"]
    policy.reset()
    assert policy.act(seen, mask=[0, 0, 1])["push"] == first["push"]
    for arguments, named in [
        ((seen,), "mask="),
        ((seen, [0, 0, 0]), "no legal action"),
        (({"speed": [0]}, [1, 1, 1]), "camera"),
    ]:
        with pytest.raises(UserError, match=named):
            policy.act(*arguments)


def test_a_missing_encoder_module_is_named(monkeypatch):
    folder = train(SHAPES, *TINY, "steps=20", *POLICIES["encoder"])
    monkeypatch.setitem(sys.modules, "tests.tasks", None)
    with pytest.raises(UserError, match=r"cannot import tests\.tasks\.Encoder"):
        lightsac.load_policy(folder)
