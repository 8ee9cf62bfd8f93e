"""Records what a version of lightsac stores, and what a release offers. Run it with that version first on the path:

PYTHONPATH=CHECKOUT python tests/release/record.py tests/stored/release-2 --release

A new format needs only the runs, so leave out --release. The tests find every folder that has a runs.json.
"""

import argparse
import contextlib
import importlib.util
import inspect
import itertools
import json
import re
import shutil
import signal
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from unittest import mock

import gymnasium as gym
import lightning
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

import lightsac
from lightsac.__main__ import COMMANDS, main
from lightsac.core.keys import flatten
from lightsac.core.paths import config_options

STORED = Path(__file__).resolve().parents[1] / "stored"
TINY = ["net.hidden=[8]", "algo.batch_size=16", "eval.episodes=2", "algo.optimizer.eps=1e-3", "log.every=10"]
ONLINE = ["env=pendulum", "env.kwargs.max_episode_steps=25", "learning_starts=20"]
PLANT = [
    "data.path=plant.csv",
    "data.columns.step=Timestamp",
    "data.columns.observation=[Temp,Smoke,Setpoint,Mode,hour]",
    "data.columns.action=[Valve,Fan]",
    "data.derive.hour='hour(Timestamp) + minute(Timestamp) / 60'",
    "data.derive.reward='-abs(lead(Temp) - 21)'",
    "data.missing=cut",
    "data.time_limit=24",
]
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
    "stopped": ["algo=sac", *ONLINE, "algo.lr_decay=linear"],
    "sweep": ["-m", "algo=sac", *ONLINE, "seed=0,1", "compile=false"],
    "compiled": ["algo=bc", "data=file", "data.path=log.csv", "compile=true"],
    "plant": ["algo=iql", "data=file", *PLANT, "algo.normalize_observations=true"],
    "suspicious": ["algo=td3_bc", "data=file", "data.path=suspicious.csv"],
    "gaps": ["algo=iql", "data=file", "data.path=gaps.csv"],
    "masks": ["algo=cql", "data=file", "data.path=masks.csv", "algo.bc_steps=10"],
    "cql_corl": ["algo=cql_corl", "data=file", "data.path=log.csv", "env=pendulum"],
    "clip_reward": ["algo=sac", *ONLINE, "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,min_reward:-1}]"],
    "normalize": ["algo=sac", *ONLINE, "env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}]"],
    "hindsight": ["algo=sac", "env.id=lightsac/Reach-v0", "learning_starts=20", "replay.hindsight=future"],
    "images": [
        "algo=sac",
        "env.id=lightsac/PixelDrift-v0",
        "learning_starts=20",
        "net.frames=2",
        "net.encoder._target_=my_pixels.Encoder",
    ],
    "own": ["--config-dir", "my_conf", "experiment=ddpg", "learning_starts=20"],
}
EXPORTS = {"policy.onnx": ["online"], "policy.pt2": ["online"], "plant.onnx": ["plant", "--by-name"]}
# The built-in encoder of images would fill a megabyte.
MY_PIXELS = """\
from torch import nn


class Encoder(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Conv2d(shape[0], 2, 4, 4), nn.Flatten())
"""
# The last one lies far outside the log, and moves a column that was constant there.
READINGS = [
    {"Timestamp": datetime(2025, 3, 3, 8, 15), "Temp": 20.4, "Smoke": 0, "Setpoint": 21, "Mode": "Day"},
    {"Timestamp": datetime(2025, 3, 3, 2, 0), "Temp": 18.0, "Smoke": 90, "Setpoint": 21, "Mode": "Night"},
    {"Timestamp": datetime(2025, 3, 3, 23, 45), "Temp": 60.0, "Smoke": 0, "Setpoint": 21.0001, "Mode": "Day"},
]


def write_table(name, header, rows, delimiter=","):
    lines = [header, *(delimiter.join(map(str, row)) for row in rows)]
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_pendulum_log():
    env, rows = gym.make("Pendulum-v1"), []
    env.action_space.seed(0)
    for episode in range(5):
        observation, _ = env.reset(seed=episode)
        for _ in range(12):
            action = env.action_space.sample()
            following, reward, *_ = env.step(action)
            rows.append([episode, *(f"{x:.4f}" for x in (*observation, *action, reward))])
            observation = following
    write_table("log.csv", "episode,obs_0,obs_1,obs_2,action,reward", rows)


def time_with_gaps(row):
    return datetime(2024, 11, 13) + timedelta(minutes=15 * row, hours=3 * (row // 50))


def write_plant_log():
    """With a dead cell, gaps, a column that is nearly always 0, and one that is constant."""
    rng, rows = np.random.default_rng(0), []
    for row in range(120):
        time = time_with_gaps(row)
        temperature = "" if row == 30 else f"{rng.normal(20, 1):.2f}".replace(".", ",")
        smoke = 100 if row == 70 else 0
        mode = "Day" if 7 <= time.hour < 19 else "Night"
        actions = [f"{rng.uniform(0, 100):.1f}".replace(".", ","), rng.choice(["Low", "High", "Idle"])]
        rows.append([f"{time:%d.%m.%Y %H:%M}", temperature, smoke, 21, mode, *actions])
    write_table("plant.csv", "Timestamp;Temp (°C);Smoke;Setpoint;Mode;Valve (%);Fan", rows, ";")


def write_logs_that_versions_read_differently():
    numbers = np.random.default_rng(1).uniform(-1, 1, (120, 4)).round(2).tolist()
    write_table(
        "gaps.csv", "Timestamp,obs_0,obs_1,action,reward", [[time_with_gaps(i), *x] for i, x in enumerate(numbers)]
    )

    rows = [[i // 10, *x[:2], (0, 2, 3, 1)[i % 4], x[3], 1, int(i % 4 == 3), 1, 1] for i, x in enumerate(numbers)]
    masks = ",".join(f"action_mask_{choice}" for choice in range(4))
    write_table("masks.csv", f"episode,obs_0,obs_1,action,reward,{masks}", rows)

    # A sensor's code for no reading, and a `done` that looks like a time limit.
    rows = [[-9999 if i % 50 == 25 else x[0], *x[1:], int(i % 10 == 9)] for i, x in enumerate(numbers)]
    write_table("suspicious.csv", "obs_0,obs_1,action,reward,done", rows)


def write_own_parts():
    """The files that the second release's page on extending tells its reader to save."""
    Path("my_pixels.py").write_text(MY_PIXELS)
    for file, _, text in json.loads((STORED / "release-2/manual.json").read_text())["extending.md"]:
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")


def last_run_in(folder):
    return max(Path(folder).rglob("results.json")).parent


def made_up(part, step):
    values = np.random.default_rng(step).uniform(0, 1, part.shape)
    return (255 * values).astype(np.uint8) if part.kind == "image" else values.astype(np.float32)


def actions(path):
    """Of three steps of one episode, on fixed observations."""
    policy, found = lightsac.load_policy(path), []
    parts = policy.spec.observations
    for step in range(3):
        if Path(path).name == "plant":
            action = policy.act(READINGS[step])
            found.append([action["Valve"], ["Low", "High", "Idle"].index(action["Fan"])])
            continue
        if len(parts) == 1:
            observation = made_up(parts[0], step)
        else:
            observation = {part.path[0]: made_up(part, step + index) for index, part in enumerate(parts)}
        action = policy.act(observation, [1, 0, 1, 1] if policy.spec.masked else None)
        found.append(np.hstack([action[key] for key in sorted(action)] if isinstance(action, dict) else [action]))
    return np.array(found, float).tolist()


@contextlib.contextmanager
def stopping_at(step):
    """Sends the run a SIGTERM while its pendulum takes that step."""
    count, real_step = itertools.count(1), PendulumEnv.step

    def step_and_signal(env, action):
        if next(count) == step:
            signal.raise_signal(signal.SIGTERM)
        return real_step(env, action)

    with mock.patch.object(PendulumEnv, "step", step_and_signal), contextlib.suppress(SystemExit):
        yield


def record_run(name):
    command = [*RUNS[name], *TINY]
    if "data=file" in command and "env=pendulum" not in command:
        command.remove("eval.episodes=2")
    if name == "own":
        command.remove("algo.optimizer.eps=1e-3")
    if name == "stopped":
        with stopping_at(33):
            main([*command, "steps=70", f"run_dir={name}"])
    else:
        main([*command, "steps=46", f"run_dir={name}"])
    with tempfile.TemporaryDirectory() as scratch:
        longer = shutil.copytree(name, Path(scratch, name))
        main([*command, "steps=70", f"run_dir={longer}"])
        return {"command": command, "actions": actions(last_run_in(name)), "at_70": actions(last_run_in(longer))}


def record_plain_trainer():
    lightning.seed_everything(0)
    data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=20, seed=0)
    trainer = lightning.Trainer(max_steps=10, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(lightsac.SAC(data.spec, batch_size=16, net={"hidden": [8]}), data)
    trainer.save_checkpoint("trainer.ckpt")
    return {"actions": actions("trainer.ckpt")}


def record_runs(names):
    write_pendulum_log()
    write_plant_log()
    write_logs_that_versions_read_differently()
    write_own_parts()
    expected = {name: record_run(name) for name in names}
    for file, arguments in EXPORTS.items():
        if arguments[0] in names:
            main(["export", *arguments, "--out", file])
    if "online" in names:
        expected["trainer.ckpt"] = record_plain_trainer()
    return expected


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


def composed(command):
    job = "lightsac.run.job" if importlib.util.find_spec("lightsac.run.job") else "lightsac.commands.train.job"
    return flatten(caught(f"{job}.run", command).plain())


def options_of(command):
    parser = caught("argparse.ArgumentParser.parse_known_args", [command])
    return [flag for action in parser._actions for flag in action.option_strings]


def record_interface():
    names = [name for name in lightsac.__all__ if name != "UserError"]
    signatures = {name: list(inspect.signature(getattr(lightsac, name)).parameters) for name in names}
    options = {command: options_of(command) for command in COMMANDS}
    beside = {"algo": "data=hopper-medium", "env": "algo=demme", "data": "algo=cql", "experiment": ""}
    beside |= dict.fromkeys(["net", "rewards"], "algo=sac env=hopper data=hopper-medium data.mix=0.5")
    needs = {
        "algo=ppo": "env=hopper",
        "algo=flashsac": "env=hopper",
        "data=file": "algo=cql data.path=log.csv",
        "data=minari": "algo=cql data.id=a-v0",
    }
    configs = {}
    for group, rest in beside.items():
        for choice in (f"{group}={option}" for option in config_options()[group]):
            command = [choice, *needs.get(choice, rest).split(), "run_dir=run"]
            configs[" ".join(command)] = composed(command)
    base = configs["algo=sac data=hopper-medium run_dir=run"]
    shared = {key: x for key, x in base.items() if all(config.get(key, ...) == x for config in configs.values())}
    own = {command: {key: x for key, x in config.items() if key not in shared} for command, config in configs.items()}
    return {"signatures": signatures, "options": options, "groups": config_options(), "shared": shared, "configs": own}


def record_manual():
    root = Path(lightsac.__file__).parents[1]
    pattern = r"(?:`([\w/.]+\.(?:py|yaml))`:\n\n)?```(\w+)\n(.*?)```"
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return {page.name: re.findall(pattern, page.read_text(), re.S) for page in pages}


def save(name, content):
    Path(f"{name}.json").write_text(json.dumps(content) + "\n")


def remove_what_no_test_reads():
    commands = Path("runs.json").read_text()
    unused_logs = [log for log in Path().glob("*.csv") if log.name not in commands]
    for file in [*Path().rglob("curve.png"), *Path().rglob(".lock"), *Path().glob("my_*.py"), *unused_logs]:
        file.unlink()
    for folder in ("my_conf", "__pycache__"):
        shutil.rmtree(folder, ignore_errors=True)


def remove_this_machines_paths():
    for file in Path().rglob("multirun.yaml"):
        text = file.read_text().replace(str(Path.cwd()), "FOLDER")
        file.write_text(text.replace(str(Path(lightsac.__file__).parents[1]), "CHECKOUT"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder with no runs in it")
    parser.add_argument("--release", action="store_true", help="also record the interface and the manual")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS), help="the runs to record")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    with contextlib.chdir(arguments.folder):
        sys.path.append(str(Path.cwd()))
        if arguments.release:
            save("manual", record_manual())
            save("interface", record_interface())
        save("runs", record_runs(arguments.only))
        remove_what_no_test_reads()
        remove_this_machines_paths()
