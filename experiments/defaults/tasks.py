"""The tasks and their budgets. Defaults were tuned on one half, and the other was named before any run."""

from typing import NamedTuple


class Task(NamedTuple):
    id: str
    steps: int  # a multiple of 2,048, so that neither PPO is cut off in mid-rollout
    discrete: bool
    episodes: int = 10  # of each evaluation
    evaluations: int = 2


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
# A held-out task that a method was then tuned on counts as one of its development tasks. Others were named in its
# place, again before any run.
SEEN = {
    "td3": ("Reacher-v5", "InvertedDoublePendulum-v5"),
    "sac": ("Reacher-v5", "InvertedDoublePendulum-v5", "Pusher-v5", "Walker2d-v5"),
}
HELD_OUT_INSTEAD = {
    "td3": ("Pusher-v5", "Walker2d-v5"),
    "sac": ("Ant-v5", "BipedalWalker-v3"),
}
SEEDS = (0, 1, 2)
ALGORITHMS = ("dqn", "ppo", "td3", "sac")
HALVES = ("held-out", "development")


def tasks_of(algo: str, half: str) -> list[Task]:
    """Those that it takes in both libraries. A step of SAC or TD3 costs ten of the others', so they get the fewest."""
    if algo in ("dqn", "ppo"):
        tasks = HELD_OUT if half == "held-out" else DEVELOPMENT
        return [task for task in tasks if task.discrete or algo == "ppo"]
    held_out = [task.id for task in HELD_OUT if not task.discrete and task.id not in SEEN[algo]]
    development = [task.id for task in DEVELOPMENT if not task.discrete]
    ids = [*held_out, *HELD_OUT_INSTEAD[algo]] if half == "held-out" else [*development, *SEEN[algo]]
    return [Task(name, 10_240, discrete=False) for name in ids]


# With the return of one run in the RL Zoo (github.com/DLR-RM/rl-baselines3-zoo at 22e3ff2), tuned for each task. Its
# HalfCheetah is version 3, at this step of a longer run.
PUBLISHED = (
    ("dqn", Task("CartPole-v1", 50_000, discrete=True, episodes=30, evaluations=5), 500),
    ("dqn", Task("Acrobot-v1", 100_000, discrete=True, episodes=500, evaluations=1), -76.6),
    ("dqn", Task("MountainCar-v0", 120_000, discrete=True, episodes=500, evaluations=1), -100.8),
    ("td3", Task("Pendulum-v1", 20_000, discrete=False, episodes=750, evaluations=1), -151.9),
    ("sac", Task("HalfCheetah-v5", 100_000, discrete=False, evaluations=5), 4_961),
)


class Log(NamedTuple):
    name: str
    task: str
    rows: int
    behaviour_steps: int | None = None  # of the SAC that it is recorded from, if lightsac does not ship it


# Spelled out, so that the logs stay the same when SAC's defaults change.
BEHAVIOUR = (
    *("algo.lr=1e-3", "algo.tau=0.02", "algo.n_step=3", "algo.batch_size=128", "algo.alpha=0.2"),
    *("algo.normalize_observations=true", "algo.reward_scale=1"),
)
LOGS = (
    Log("local/hopper-medium", "Hopper-v5", 100_000),
    Log("defaults/pendulum-v0", "Pendulum-v1", 20_000, behaviour_steps=2_000),
    Log("defaults/halfcheetah-v0", "HalfCheetah-v5", 50_000, behaviour_steps=8_000),
)
OFFLINE_ALGORITHMS = ("bc", "iql", "td3_bc", "rebrac", "cql")


class Adroit(NamedTuple):
    id: str
    expert: str
    references: tuple[float, float]  # the returns that D4RL scores as 0 and 100
    published: dict[str, float]  # CORL's scores on D4RL's -expert-v1 datasets, of 5,000 episodes


ADROIT = (
    Adroit(
        "AdroitHandDoor-v1",
        "door",
        (-56.5, 2_880.6),
        {"bc": 105.4, "iql": 106.7, "rebrac": 106.4, "td3_bc": -0.3, "cql": -0.3},
    ),
    Adroit("AdroitHandRelocate-v1", "relocate", (-6.4, 4_233.9), {"bc": 107.6, "iql": 106.1, "rebrac": 107.5}),
)
ADROIT_EPISODES = 500
