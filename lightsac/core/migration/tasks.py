"""How formats 1 and 2 scaled a task's observations, paced the first updates and kept open episodes."""

import zlib
from typing import Any

CLIP_OF_FORMAT_1 = 5.0
EPSILON = 1e-8  # was added to every variance


def migrate_config(config: dict[str, Any], version: int) -> None:
    if config.get("algo"):
        config["algo"].setdefault("observation_clip", CLIP_OF_FORMAT_1)


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    checkpoint["hyper_parameters"].setdefault("observation_clip", CLIP_OF_FORMAT_1)
    _complete_normalisers(checkpoint["state_dict"])
    if schedule := checkpoint.get("callbacks", {}).get("StepSchedule"):
        every = checkpoint["lightsac"].get("run", {}).get("config", {}).get("eval", {}).get("every", 1)
        schedule["evaluated"] = schedule["handled"] // every * every
    for name, state in checkpoint.items():
        if name != "lightsac" and isinstance(state, dict) and isinstance(state.get("ranks"), list):
            for own in state["ranks"]:
                if "env_steps" in own:
                    _complete_online_state(own, checkpoint["hyper_parameters"]["spec"])


def _complete_normalisers(weights: dict[str, Any]) -> None:
    """The range that was seen is not known. A fixed clip does not need it."""
    for prefix in [key.removesuffix("squares") for key in weights if key.endswith(".squares")]:
        if not all(prefix + name in weights for name in ("count", "mean", "shift", "scale")):
            continue
        count, mean, shift = (weights[prefix + name] for name in ("count", "mean", "shift"))
        weights[prefix + "epsilon"] = count.double().new_full(count.shape, EPSILON)
        weights[prefix + "least"], weights[prefix + "most"] = mean.clone(), mean.clone()
        weights[prefix + "low"], weights[prefix + "high"] = (shift.new_full(shift.shape, x) for x in (-5.0, 5.0))


def _complete_online_state(state: dict[str, Any], spec: dict[str, Any]) -> None:
    state.setdefault("warm_up", None)
    state["catches_up_at_once"] = True
    envs = (state["acting"] or {}).get("envs", {})
    if "steps" in envs:  # a batched simulator
        envs["checksums"] = None
    for index, episode in enumerate(envs.get("episodes", ())):
        steps = len(episode["actions"][0]) if episode["actions"] else 0
        episode["checksums"] = _checksums(state["buffer"]["replay"], index, steps, spec)


def _checksums(replay: dict[str, Any], env: int, steps: int, spec: dict[str, Any]) -> Any:
    """Those that `envs/history.py` would have noted, from the episode's rows in replay, where it has them all."""
    import torch

    from lightsac.core.spec import Spec

    task = Spec.from_dict(spec)
    if not steps or any(part.kind != "box" for part in task.observations) or replay["open_rows"][env] < 0:
        return None
    table, preceding = replay["table"].numpy(), replay["preceding"].numpy()
    rows = [replay["open_rows"][env] % len(table)]
    while preceding[rows[-1]] >= 0:
        rows.append(preceding[rows[-1]])
    if len(rows) != steps:
        return None
    size = task.vector_size
    reward = size + sum(task.branches) * task.masked + task.action_size  # its column, which the next vector follows
    first = zlib.crc32(table[rows[-1], :size].tobytes())
    return torch.tensor([first, *(zlib.crc32(table[row, reward : reward + 1 + size].tobytes()) for row in rows[::-1])])
