"""The tasks and their budgets. Defaults were tuned on DEVELOPMENT alone, and HELD_OUT was named before any run."""

from typing import NamedTuple


class Task(NamedTuple):
    id: str
    steps: int  # a multiple of 2,048, so that neither PPO is cut off in mid-rollout
    discrete: bool
    episodes: int = 10  # of each evaluation


DEVELOPMENT = (
    Task("CartPole-v1", 10_240, discrete=True),
    Task("FrozenLake-v1", 10_240, discrete=True, episodes=100),
    Task("Acrobot-v1", 10_240, discrete=True),
    Task("InvertedPendulum-v5", 10_240, discrete=False),
    Task("Pendulum-v1", 10_240, discrete=False),
    Task("Hopper-v5", 20_480, discrete=False),
)
HELD_OUT = (
    Task("LunarLander-v3", 20_480, discrete=True),
    Task("Taxi-v4", 20_480, discrete=True),
    Task("MountainCar-v0", 20_480, discrete=True),
    Task("Reacher-v5", 10_240, discrete=False),
    Task("InvertedDoublePendulum-v5", 10_240, discrete=False),
    Task("LunarLanderContinuous-v3", 20_480, discrete=False),
)
SEEDS = (0, 1, 2)
# Whether each takes discrete tasks, continuous ones or both, in both libraries.
ALGORITHMS = {"dqn": (True,), "ppo": (True, False), "td3": (False,), "sac": (False,)}


class Log(NamedTuple):
    name: str
    task: str
    rows: int
    behaviour_steps: int | None = None  # of the SAC that it is recorded from, if lightsac does not ship it


# The offline defaults were chosen on the first alone.
LOGS = (
    Log("local/hopper-medium", "Hopper-v5", 100_000),
    Log("defaults/pendulum-v0", "Pendulum-v1", 20_000, behaviour_steps=2_000),
    Log("defaults/halfcheetah-v0", "HalfCheetah-v5", 50_000, behaviour_steps=8_000),
)
OFFLINE_ALGORITHMS = ("bc", "iql", "td3_bc", "rebrac", "cql")
