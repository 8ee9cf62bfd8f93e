"""Each feature solves a task that needs it, and the same run without it does not."""

import gymnasium as gym
import pytest

import lightsac
from tests.helpers import results, train


@pytest.mark.parametrize(
    ("experiment", "without", "solved", "failed"),
    [
        ("masked-hybrid", "env.kwargs.masked=false", 7, 1),
        ("recall", "net.memory=null", 0.9, 0.3),
        ("pixels", "net.frames=1", 6, 2),
    ],
)
def test_a_feature_is_needed_and_suffices(experiment, without, solved, failed):
    assert results(train(f"experiment={experiment}"))["return_mean"] > solved
    assert results(train(f"experiment={experiment}", without, run_dir="without"))["return_mean"] < failed


def test_ppo_learns_a_masked_hybrid_task():
    settings = [
        "algo.rollout=250",
        "algo.batch_size=125",
        "algo.lr=5e-3",
        "algo.gamma=0",
        "algo.epochs=6",
        "env.count=10",
    ]
    folder = train("algo=ppo", "env.id=lightsac/MaskedHybrid-v0", "steps=4000", "net.hidden=[32]", *settings)
    assert results(folder)["return_mean"] > 7


class BestOnABound(gym.Env):
    """One step. The best action is 1 in its first part, and the observation in its second."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 2).astype("float32")
        return self.seen, {}

    def step(self, action):
        return self.seen, -float(abs(action[0] - 1) + abs(action[1] - self.seen[0])), True, False, {}


def test_ppo_does_not_collapse_at_a_high_rate():
    """With net.log_std=clamp and no clipping of the gradient, this seed falls to -1."""
    settings = {"lr": 3e-3, "rollout": 256}
    run = lightsac.train("ppo", env={"id": BestOnABound, "count": 16}, steps=5120, algo=settings, run_dir="run")
    assert run.results["return_mean"] > -0.2
