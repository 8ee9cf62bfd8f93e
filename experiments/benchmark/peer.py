"""One peer's training loop on one case, with its logging on. run.py starts it with the peer's own Python.

Like lightsac, it adds a row to metrics.csv after each window, whose first cell is the step.
"""

import argparse
import json
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from cases import ACTIONS_PER_PROPOSAL, BATCH, CASES, ENV, LEARNING_STARTS, PPO_EPOCHS, PPO_ROLLOUT, Case

PACKAGES = {
    "sb3": ("stable-baselines3", "torch"),
    "sb3_contrib": ("sb3-contrib", "torch"),
    "sbx": ("sbx-rl", "jax"),
    "d3rlpy": ("d3rlpy", "torch"),
    "rltools": ("rltools", "mkl"),
}
Tick = Callable[[int], bool]


def train_baselines(case: Case, args: argparse.Namespace, tick: Tick) -> None:
    """Stable-Baselines3, sb3-contrib and SBX share one interface."""
    from stable_baselines3.common.logger import configure

    library = import_module("stable_baselines3" if args.library == "sb3" else args.library)
    off_policy = {"learning_starts": LEARNING_STARTS, "train_freq": 1, "gradient_steps": 1}
    settings = {"n_steps": PPO_ROLLOUT, "n_epochs": PPO_EPOCHS} if case.algo == "ppo" else off_policy
    sizes = {"pi": list(case.hidden), "qf": list(case.critic_hidden)} if case.critic_hidden else list(case.hidden)
    model = getattr(library, "CrossQ" if case.algo == "crossq" else case.algo.upper())(
        "MlpPolicy",
        ENV,
        batch_size=BATCH,
        policy_kwargs={"net_arch": sizes},
        seed=0,
        device=args.device,
        **settings,
    )
    model.set_logger(configure(str(args.folder / "log"), ["stdout", "csv"]))
    model.learn(args.steps, callback=lambda *_: tick(model.num_timesteps))


def train_d3rlpy(case: Case, args: argparse.Namespace, tick: Tick) -> None:
    import d3rlpy
    import h5py

    with h5py.File(args.dataset) as file:
        columns = ("observations", "actions", "rewards", "terminals", "timeouts")
        data = d3rlpy.dataset.MDPDataset(*(file[name][:] for name in columns))
    encoder = d3rlpy.models.VectorEncoderFactory(list(case.hidden))
    algo = d3rlpy.algos.CQLConfig(
        batch_size=BATCH,
        compile_graph=args.compile,
        n_action_samples=ACTIONS_PER_PROPOSAL,
        alpha_learning_rate=0.0,  # no Lagrange multiplier
        actor_encoder_factory=encoder,
        critic_encoder_factory=encoder,
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    ).create(device=f"{args.device}:0")
    # One epoch, since d3rlpy saves the model after each.
    algo.fit(
        data,
        n_steps=args.steps,
        n_steps_per_epoch=args.steps,
        logging_steps=case.window,
        logging_strategy=d3rlpy.LoggingStrategy.STEPS,
        logger_adapter=d3rlpy.logging.FileAdapterFactory(str(args.folder / "log")),
        callback=lambda _, __, step: tick(step),
    )


def train_rltools(case: Case, args: argparse.Namespace, tick: Tick) -> None:
    """Its loop is C++, which it compiles for these sizes. It steps the same Gymnasium task, and logs nothing."""
    import gymnasium
    import rltools

    sizes = {"BATCH_SIZE": BATCH, "HIDDEN_DIM": case.hidden[0], "NUM_LAYERS": len(case.hidden) + 1}
    sac = rltools.SAC(
        lambda: gymnasium.make(ENV),
        enable_evaluation=False,
        interface_name=args.case,
        N_WARMUP_STEPS=LEARNING_STARTS,
        STEP_LIMIT=args.steps,
        **{f"{network}_{key}": size for network in ("ACTOR", "CRITIC") for key, size in sizes.items()},
    )
    state = sac.State(0)
    for step in range(1, args.steps + 1):
        state.step()
        tick(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=PACKAGES)
    parser.add_argument("case", choices=CASES["cpu"])
    parser.add_argument("device", choices=CASES)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", type=int)
    parser.add_argument("--compile", action="store_true", help="d3rlpy's compile_graph, which needs a GPU")
    args = parser.parse_args()
    case = CASES[args.device][args.case]

    def tick(step: int) -> bool:
        if step % case.window == 0:
            with (args.folder / "metrics.csv").open("a") as file:
                print(step, file=file)
        return True  # Stable-Baselines3 stops otherwise

    args.folder.mkdir(parents=True)
    {"d3rlpy": train_d3rlpy, "rltools": train_rltools}.get(args.library, train_baselines)(case, args, tick)
    versions = {name: version(name) for name in PACKAGES[args.library]}
    (args.folder / "results.json").write_text(json.dumps({"versions": versions}))


if __name__ == "__main__":
    main()
