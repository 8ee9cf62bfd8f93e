"""d3rlpy's CQL, or one of its baselines, on a Minari dataset, as run folders that `lightsac report` reads.

Run it with a Python that has d3rlpy:
python experiments/peers/d3rlpy_cql.py DATASET runs/hopper/d3rlpy_cql --like runs/hopper/cql/seed-0
"""

import argparse
import json
from pathlib import Path
from typing import Any

import d3rlpy
import h5py
import numpy as np
import torch
from peer_run import PeerRun, is_finished

HIDDEN = [64, 64]
LR = 1e-3
SHARED = {"gamma": 0.99, "batch_size": 256, "actor_learning_rate": LR, "critic_learning_rate": LR}
# The defaults of IQL and TD3+BC are lightsac's too.
ALGORITHMS: dict[str, tuple[str, dict[str, Any]]] = {
    "cql": (
        "CQL",
        # No Lagrange multiplier.
        {"conservative_weight": 10.0, "alpha_learning_rate": 0.0, "temp_learning_rate": LR, "n_action_samples": 10},
    ),
    "iql": ("IQL", {}),
    "td3_bc": ("TD3PlusBC", {}),
}


def read_episode(group: h5py.Group) -> Any:
    observations = group["observations"][:].astype(np.float32)
    actions = group["actions"][:].astype(np.float32)
    rewards = group["rewards"][:].astype(np.float32)[:, None]
    if group["terminations"][-1]:
        return d3rlpy.dataset.Episode(observations[:-1], actions, rewards, terminated=True)
    # d3rlpy reads a cut episode's last row only as a successor, so a padding row keeps every transition.
    pad = ((0, 1), (0, 0))
    return d3rlpy.dataset.Episode(observations, np.pad(actions, pad), np.pad(rewards, pad), terminated=False)


def read_minari(path: Path) -> Any:
    with h5py.File(path) as file:
        episodes = [read_episode(group) for group in file.values()]
    return d3rlpy.dataset.create_infinite_replay_buffer(episodes)


def decay(algo: Any, progress: float) -> None:
    """As algo.lr_decay=linear does; d3rlpy has no such schedule."""
    for name in ("actor_optim", "critic_optim", "temp_optim"):
        if wrapper := getattr(algo.impl.modules, name, None):
            for group in wrapper.optim.param_groups:
                group["lr"] = LR * (1 - progress)


def train(name: str, folder: Path, seed: int, data: Any, like: dict[str, Any], steps: int, every: int) -> None:
    d3rlpy.seed(seed)
    encoder = d3rlpy.models.VectorEncoderFactory(HIDDEN)
    kind, own = ALGORITHMS[name]
    networks = ["actor", "critic"] + ["value"] * (name == "iql")
    algo = getattr(d3rlpy.algos, f"{kind}Config")(
        **SHARED | own,
        **{f"{network}_encoder_factory": encoder for network in networks},
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    ).create(device="cpu:0")
    config = {
        "algo": {"_target_": f"d3rlpy.algos.{kind}", "lr_decay": "linear", **SHARED, **own},
        "net": {"hidden": HIDDEN},
        "env": {"id": "Hopper-v5"},
        "steps": steps,
        "seed": seed,
        "eval": {"every": every, "episodes": 10},
    }
    run = PeerRun(folder, f"d3rlpy_{name}", "d3rlpy", config, like["dataset"], like["reference"])
    algo.fit(
        data,
        n_steps=steps,
        n_steps_per_epoch=every,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=lambda _, __, step: decay(algo, step / steps),
        epoch_callback=lambda _, __, step: run.evaluate(lambda seen: algo.predict(seen[None])[0], step, step),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="a Minari dataset's folder, which holds data/main_data.hdf5")
    parser.add_argument("out", type=Path, help="the parent of the seed-N folders")
    parser.add_argument("--like", type=Path, required=True, help="a lightsac run on the same dataset")
    parser.add_argument("--algo", choices=ALGORITHMS, default="cql")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--eval-every", type=int, default=4_000)
    args = parser.parse_args()
    file, results = args.dataset / "data" / "main_data.hdf5", args.like / "results.json"
    for path in (file, results):
        if not path.is_file():
            parser.error(f"{path} does not exist. See --help for the folders to give.")
    if not (like := json.loads(results.read_text()))["dataset"]:
        parser.error(f"{args.like} used no dataset. Give --like a run on {args.dataset}.")
    if args.steps % args.eval_every:
        parser.error("d3rlpy trains in whole epochs. Make --steps a multiple of --eval-every.")
    torch.set_num_threads(1)
    data = read_minari(file)
    for seed in args.seeds:
        if not is_finished(folder := args.out / f"seed-{seed}"):
            train(args.algo, folder, seed, data, like, args.steps, args.eval_every)


if __name__ == "__main__":
    main()
