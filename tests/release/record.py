"""Records what a release offers and stores. Run it with that release first on the path:

cd tests/stored/release-1 && PYTHONPATH=CHECKOUT_OF_THE_RELEASE python ../../release/record.py

With --runs it records only the stored runs, which is all that a new format needs.
"""

import argparse
import inspect
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import gymnasium as gym
import lightning
import numpy as np

import lightsac
from lightsac.__main__ import COMMANDS, main
from lightsac.core.keys import flatten
from lightsac.core.paths import config_options

TINY = ["net.hidden=[8]", "algo.batch_size=16", "eval.episodes=2", "algo.optimizer.eps=1e-3", "log.every=10"]
ONLINE = ["env=pendulum", "env.kwargs.max_episode_steps=25", "learning_starts=20"]
RUNS = {
    "online": [
        "algo=sac",
        *ONLINE,
        "replay.prioritized=true",
        "algo.normalize_observations=true",
        "algo.n_step=2",
        "env.count=2",
    ],
    "recurrent": ["algo=sac", *ONLINE, "net=lstm", "net.memory_size=4", "net.burn_in=2", "net.unroll=2"],
    "offline": ["algo=cql", "data=file", "data.path=log.csv", "env=pendulum", "data.holdout=0.2", "algo.bc_steps=50"],
    "ppo": ["algo=ppo", "env.id=lightsac/MaskedHybrid-v0", "algo.rollout=32", "env.count=2"],
    "seeds": ["algo=sac_v", *ONLINE, "seeds=[0,1]"],
}


def write_log():
    env, lines = gym.make("Pendulum-v1"), ["episode,obs_0,obs_1,obs_2,action,reward"]
    env.action_space.seed(0)
    for episode in range(5):
        observation, _ = env.reset(seed=episode)
        for _ in range(12):
            action = env.action_space.sample()
            following, reward, *_ = env.step(action)
            lines.append(",".join([str(episode), *(f"{x:.4f}" for x in (*observation, *action, reward))]))
            observation = following
    Path("log.csv").write_text("\n".join(lines) + "\n")


def actions(path):
    """Of three steps of one episode, on fixed observations."""
    policy, found = lightsac.load_policy(path), []
    (part,) = policy.spec.observations
    for step in range(3):
        observation = np.random.default_rng(step).uniform(0, 1, part.shape).astype(np.float32)
        action = policy.act(observation, [1, 0, 1, 1] if policy.spec.masked else None)
        found.append(np.hstack([action[key] for key in sorted(action)] if isinstance(action, dict) else action))
    return np.array(found, float).tolist()


def record_runs():
    expected = {}
    for name, settings in RUNS.items():
        command, inner = [*settings, *TINY], "seed-1" if name == "seeds" else ""
        main([*command, "steps=46", f"run_dir={name}"])
        with tempfile.TemporaryDirectory() as scratch:
            longer = shutil.copytree(name, Path(scratch, name))
            main([*command, "steps=70", f"run_dir={longer}"])
            expected[name] = {
                "command": command,
                "actions": actions(Path(name, inner)),
                "at_70": actions(longer / inner),
            }
    for name in ("policy.onnx", "policy.pt2"):
        main(["export", "online", "--out", name])
    data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=20, seed=0)
    trainer = lightning.Trainer(max_steps=10, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(lightsac.SAC(data.spec, batch_size=16, net={"hidden": [8]}), data)
    trainer.save_checkpoint("trainer.ckpt")
    return expected | {"trainer.ckpt": {"actions": actions("trainer.ckpt")}}


class Seen(BaseException):
    pass


def caught(target, argv):
    def stop(first, *_, **__):
        raise Seen(first)

    try:
        with mock.patch(target, stop):
            main(argv)
    except Seen as seen:
        return seen.args[0]


def record_interface():
    signatures = {name: list(inspect.signature(getattr(lightsac, name)).parameters) for name in lightsac.__all__[:-1]}
    options = {}
    for command in COMMANDS:
        parser = caught("argparse.ArgumentParser.parse_known_args", [command])
        assert isinstance(parser, argparse.ArgumentParser)
        options[command] = [flag for action in parser._actions for flag in action.option_strings]
    beside = {"algo": "data=hopper-medium", "env": "algo=demme", "data": "algo=cql", "experiment": ""}
    beside |= dict.fromkeys(["net", "rewards"], "algo=sac env=hopper data=hopper-medium data.mix=0.5")
    needs = {
        "algo=ppo": "env=hopper",
        "data=file": "algo=cql data.path=log.csv",
        "data=minari": "algo=cql data.id=a-v0",
    }
    configs = {}
    for group, rest in beside.items():
        for choice in (f"{group}={option}" for option in config_options()[group]):
            command = [choice, *needs.get(choice, rest).split(), "run_dir=run"]
            configs[" ".join(command)] = flatten(caught("lightsac.run.job.run", command).plain())
    base = configs["algo=sac data=hopper-medium run_dir=run"]
    shared = {key: x for key, x in base.items() if all(config.get(key, ...) == x for config in configs.values())}
    own = {command: {key: x for key, x in config.items() if key not in shared} for command, config in configs.items()}
    return {"signatures": signatures, "options": options, "groups": config_options(), "shared": shared, "configs": own}


def record_manual():
    root = Path(lightsac.__file__).parents[1]
    pattern = r"(?:`([\w/.]+\.(?:py|yaml))`:\n\n)?```(\w+)\n(.*?)```"
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return {page.name: re.findall(pattern, page.read_text(), re.S) for page in pages}


if __name__ == "__main__":
    write_log()
    offered = {} if "--runs" in sys.argv else {"interface": record_interface, "manual": record_manual}
    for name, record in ({"runs": record_runs} | offered).items():
        Path(f"{name}.json").write_text(json.dumps(record()) + "\n")
    for picture in [*Path().rglob("curve.png"), *Path().rglob(".lock")]:
        picture.unlink()
