"""Everything that an environment returns passes here: it is copied, and held to the environment's spaces."""

from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import numpy as np
from gymnasium import Space
from torch import Tensor

from lightsac.core.arrays import HOST, Array, copied, like, namespace
from lightsac.core.codec import Codec
from lightsac.core.errors import BadReading, UserError, notice
from lightsac.core.spec import LARGEST, MASK_KEY, Part, Spec, observation_leaves
from lightsac.envs.interface import Reading

Where = Callable[[int], str]  # describes an environment and its step, for a message
OLD_API = "follows the old Gym API. Gymnasium's {} returns {}; shimmy can convert an old environment"
STEP_FORM = "step(action)", "(observation, reward, terminated, truncated, info)"
RESET_FORM = "reset(seed=..., options=...)", "(observation, info)"
SUCCESS_KEYS = ("success", "is_success")


def call(method: Callable[..., Any], size: int, *arguments: Any, **options: Any) -> tuple[Any, ...]:
    """An environment's `step` (five results) or `reset` (two)."""
    try:
        results = method(*arguments, **options)
    except (ValueError, TypeError) as error:  # from a wrapper that unpacks the results, or passes the seed on
        old = ("(expected 5, got 4)", "unexpected keyword argument 'seed'", "unexpected keyword argument 'options'")
        if not str(error).endswith(old):
            raise
        results = None
    if not isinstance(results, tuple | list) or len(results) != size or not isinstance(results[-1], Mapping | list):
        raise UserError(f"The environment {OLD_API.format(*(STEP_FORM if size == 5 else RESET_FORM))}.")
    return tuple(results)


def is_waiting(frame: FrameType | None) -> bool:
    """Whether a signal arrived inside an environment. lightsac's own state is then whole."""
    while frame is not None and frame.f_code is not call.__code__:
        frame = frame.f_back
    return frame is not None


class Boundary:
    def __init__(self, spec: Spec, space: Space) -> None:
        self.spec, self.codec = spec, Codec(spec)
        leaves = zip(spec.observations, observation_leaves(space), strict=True)
        self.limits: list[Any] = [_limits(part, leaf) for part, (_, leaf) in leaves]

    def copy(self, observation: Any, mask: Any, rows: tuple[int, ...], where: Callable[[], str]) -> Reading:
        """One environment's observation or, with `rows`, a batch."""
        try:
            leaves, mask = self.codec.split(observation, mask if self.spec.masked else None)
        except ValueError as error:
            raise BadReading(f"{where()}: {error}") from error
        for index, (part, leaf) in enumerate(zip(self.spec.observations, leaves, strict=True)):
            shape = (*rows, *part.shape)
            numeric = isinstance(leaf, Tensor) or leaf.dtype.kind in "biuf"
            if not numeric or (leaf.shape != shape and _squeezed(leaf.shape) != _squeezed(shape)):
                found = f"shape {tuple(leaf.shape)}" if numeric else f"the value {leaf}"
                raise BadReading(
                    f"{where()}: the {part.name('observation')} has {found}, and observation_space says {shape}. "
                    "Make the two agree."
                )
            leaves[index] = copied(leaf).reshape(shape)
        return Reading(leaves, mask)

    def check(self, leaves: list[Array], where: Where) -> None:
        for index, leaf in enumerate(leaves):
            if self.spec.observations[index].metre:  # a depth may be any number, and NaN where there is no reading
                continue
            low, high = self.limits[index]
            if isinstance(leaf, Tensor) and not isinstance(low, Tensor):
                low, high = self.limits[index] = like(low, leaf), like(high, leaf)
            if not ((leaf >= low) & (leaf <= high)).all():  # NaN fails both
                self._explain(index, like(leaf, HOST), where)

    def legal(self, mask: Array | None, terminated: bool) -> Array | None:
        """Of one environment."""
        if not self.spec.masked:
            return None
        if terminated and (mask is None or not mask.any()):  # never used, as nothing follows a true ending
            return np.ones(sum(self.spec.branches), bool)
        if mask is None:
            raise BadReading(
                f"The environment gave info['{MASK_KEY}'] at first and then left it out. Give it on every step."
            )
        if not terminated:
            self.codec.require_a_legal_action(mask)
        return mask

    def _explain(self, index: int, leaf: np.ndarray, where: Where) -> None:
        part, (low, high) = self.spec.observations[index], (like(x, leaf) for x in self.limits[index])
        finite = np.abs(leaf.astype(np.float64)) <= LARGEST
        wrong = ~finite if not finite.all() else (leaf < low) | (leaf > high)
        env, *entry = map(int, np.argwhere(wrong)[0])
        found = f"{where(env)}: {part.name('observation')}{entry or ''} is {leaf[(env, *entry)]}"
        if not finite.all():
            raise BadReading(f"{found}. Nothing of this step was stored. Mend the environment, or wrap it.")
        if part.kind != "box":
            raise BadReading(f"{found}, which its space does not allow. Mend observation_space.")
        notice(f"{found}, outside its space's bounds. Such values are used as they are.")
        self.limits[index] = np.array(-LARGEST), np.array(LARGEST)


def number(value: Any, name: str, where: Callable[[], str]) -> float:
    """One environment's reward or flag."""
    try:
        found = float(value.item() if hasattr(value, "item") else None if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        raise BadReading(f"{where()}: the {name} is {value!r}. It must be one number.") from None
    if not abs(found) <= LARGEST:
        raise BadReading(f"{where()}: the {name} is {found}. Nothing of this step was stored. Mend the environment.")
    return found


def numbers(values: Any, name: str, count: int, where: Where) -> Array:
    """A batch of rewards or flags."""
    values = copied(values)
    if _squeezed(values.shape) != _squeezed((count,)):
        raise BadReading(f"{where(0)}: the {name} has shape {tuple(values.shape)}. It must be one for each of {count}.")
    values = values.reshape(count)
    if values.dtype != namespace(values).bool and not (finite := abs(values) <= LARGEST).all():
        env = finite.tolist().index(False)
        number(values[env], name, lambda: where(env))
    return values


def _limits(part: Part, space: Any) -> tuple[np.ndarray, np.ndarray]:
    if part.sizes:
        first = np.reshape(part.low, part.shape)
        return first, first + np.reshape(part.sizes, part.shape) - 1
    if part.kind == "image":
        return np.array(0, np.uint8), np.array(255, np.uint8)
    low, high = (np.asarray(getattr(space, end, x), np.float64) for end, x in (("low", 0), ("high", 1)))
    slack = 1e-5 * np.maximum(1, np.maximum(np.abs(low), np.abs(high)))  # rounding is no violation
    return (low - slack).clip(-LARGEST, LARGEST), (high + slack).clip(-LARGEST, LARGEST)


def _squeezed(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]
