"""One camera or vector under several names: `top`, `pixels.top` and `observation.images.top`."""

from collections.abc import Collection
from dataclasses import replace

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.spec import Part, Spec
from lightsac.core.text import listed
from lightsac.core.tree import KeyPath
from lightsac.tables.column_names import plain

_FILLERS = {"observation", "observations", "obs", "image", "images", "pixels", "rgb", "camera", "cam"}
_SYNONYMS = {"agent_pos": "state", "env_state": "environment_state"}  # of the tasks that LeRobot ships


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def camera_named(wanted: str, cameras: Collection[str], where: str) -> str:
    found = _called(wanted, cameras)
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"data.cameras: {wanted} could be {' or '.join(found)}. Give its full name.")
    hint = did_you_mean(wanted, [_short(name) for name in cameras])
    raise UserError(f"data.cameras: {where} has no camera {wanted}.{hint} It has {listed([*cameras]) or 'none'}.")


def paired(vectors: list[str], cameras: list[str], task: Spec) -> dict[KeyPath, str]:
    """The log's name for each part of the task's observation that it has."""
    others = [part for part in task.observations if part not in task.images]
    pairs = {others[0].path: vectors[0]} if len(vectors) == len(others) == 1 else _by_name(vectors, others)
    # One camera is taken for another only if either has no name of its own.
    if len(cameras) == len(task.images) == 1 and not (_short(cameras[0]) and _short(dotted(task.images[0].path))):
        return pairs | {task.images[0].path: cameras[0]}
    return pairs | _by_name(cameras, task.images)


def named_as(trained: Spec, task: Spec) -> Spec:
    """A policy's spec under the task's keys, where only those differ and its networks' inputs keep their order."""
    images = [dotted(part.path) for part in trained.images]
    vectors = [dotted(part.path) for part in trained.observations if part not in trained.images]
    pairs = paired(vectors, images, task)
    is_complete = len(pairs) == len(task.observations) == len(trained.observations)
    if trained.names or not trained.images or not is_complete:
        return trained
    before = {dotted(part.path): part for part in trained.observations}
    parts = tuple(_in_terms_of(part, before[pairs[part.path]]) for part in task.observations)
    order = [pairs[part.path] for part in parts]
    if any([name for name in order if name in kind] != kind for kind in (images, vectors)):
        return trained
    return replace(trained, observations=parts, declared_order=trained.declared_order and task.declared_order)


def _in_terms_of(task: Part, trained: Part) -> Part:
    """Networks see the same depth in either unit."""
    return replace(trained, path=task.path, metre=trained.metre and (task.metre or trained.metre))


def _by_name(names: list[str], parts: Collection[Part]) -> dict[KeyPath, str]:
    pairs: dict[KeyPath, str] = {}
    for part in parts:
        found = _called(dotted(part.path), names)
        if len(found) == 1 and found[0] not in pairs.values():
            pairs[part.path] = found[0]
    return pairs


def _called(wanted: str, names: Collection[str]) -> list[str]:
    for key in (plain, _short):
        if found := [name for name in names if key(name) == key(wanted)]:
            return found
    return []


def _short(name: str) -> str:
    short = "_".join(word for word in plain(name).split("_") if word not in _FILLERS)
    return _SYNONYMS.get(short, short)
