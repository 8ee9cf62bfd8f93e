"""A VectorEnv, stepped as one batch. Tensors stay on their device, and no Python loop runs over the environments."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from lightsac.core.arrays import HOST, Array, cast, copied, like, namespace, on_host_if_cpu
from lightsac.core.codec import nest
from lightsac.core.errors import BadReading, UserError
from lightsac.core.randomness import PrivateGlobals
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.envs import copies, wrappers
from lightsac.envs.boundary import SUCCESS_KEYS, Boundary, call, numbers
from lightsac.envs.history import History, total
from lightsac.envs.interface import Outcome, Reading
from lightsac.envs.pool import SeededPool

HISTORY_BYTES = 1 << 26  # of actions. A simulator's own resets take no seed, so resuming replays it from its start
FINAL_KEYS = ("final_obs", "final_observation")
CHECKED_RESETS = 8  # steps that should only reset, which show whether a simulator really resets on the next step


class BatchedEnvs:
    reading: Reading | None
    resetting: Array | None  # those whose next step only resets

    def __init__(
        self, env: Any, spec: Spec, seed_of: Callable[[int], int], name: str, close: Callable[[], None]
    ) -> None:
        self.env, self.count, self.seed_of, self.name, self.close = env, env.num_envs, seed_of, name, close
        self.spec, self.boundary = spec, Boundary(spec, env.single_observation_space)
        self.mode = declared_mode(env) or AutoresetMode.NEXT_STEP
        self.globals, self.task_reward, self.stateful = (
            PrivateGlobals(),
            wrappers.task_reward(env),
            wrappers.stateful(env),
        )
        self.simulator = [*wrappers.layers(env)][-1]
        self.resets_to_check = 0 if resets_as_declared(env) else CHECKED_RESETS
        self.rewind()

    def observe(self) -> Reading:
        if self.reading is None:
            self.globals.seed(seed := self.seed_of(self.starts))
            copies.seed_processes(self.env, seed)
            with self.globals:
                self.reading = self._read(*call(self.env.reset, 2, seed=seed))
            self.checksum = self.first_checksum = total(self.reading.leaves)
        return self.reading

    def step(self, actions: list[Array]) -> Outcome:
        example = self.observe().leaves[0]
        actions = [like(x, example) for x in actions]
        if self.task_reward:
            self.task_reward.paid = 0.0
        given = nest(self.boundary.spec.actions, [self._as_given(x) for x in actions])
        step = self._checked_reset if self.resets_to_check and self.resetting is not None else self._step
        observation, reward, *flags, info = step(given)
        reward = self._numbers(reward, "reward", example)
        paid = self._numbers(self.task_reward.paid, "reward", example) if self.task_reward else reward
        terminated, truncated = (cast(self._numbers(x, "flag", example), "bool") for x in flags)
        real = None if self.resetting is None else ~self.resetting
        terminated, truncated = (x if real is None else x & real for x in (terminated, truncated))
        last, info = terminated | truncated, self._as_dict(info)
        final = following = self._read(observation, info, terminated)
        success, lost, resetting = self._success(info, example), None, None
        if self.mode is AutoresetMode.SAME_STEP or any(key in info for key in FINAL_KEYS):
            if last.any():
                final, lost = self._before_reset(following, info, last, terminated)
                earlier = self._success(info.get("final_info", {}), example)
                success = success if earlier is None else earlier
        elif self.mode is AutoresetMode.NEXT_STEP:
            resetting = last if last.any() else None
        elif last.any():
            with self.globals:
                following = self._read(*call(self.env.reset, 2, options={"reset_mask": self._as_given(last)}))
        self.reading, self.resetting = following, resetting
        self._remember(actions, [*following.leaves, reward])
        return Outcome(final, reward, paid, terminated, last, success, real, lost)

    def state_dict(self) -> dict[str, Any]:
        state = {"starts": self.starts, "steps": self.steps, "wrappers": self.before_reset, "actions": None}
        if self.history is None:
            return state | {"wrappers": wrappers.states_of(self.stateful)}
        if not self.steps or self.reading is None:
            return state
        *actions, checksums = self.history.columns()
        return state | {
            "actions": actions,
            "checksums": torch.cat([torch.as_tensor(self.first_checksum)[None], checksums]),
            "seen": [torch.as_tensor(leaf) for leaf in self.reading.leaves],
        }

    def load_state_dict(self, state: dict[str, Any], replay: bool) -> list[int]:
        wrappers.restore(self.stateful, state["wrappers"])
        self.starts = state["starts"] - 1
        self.end_episodes()
        if not state["steps"]:
            return []
        if replay and state["actions"] is not None and self._replays(state):
            return []
        self.end_episodes()
        return list(range(self.count))

    def rewind(self) -> None:
        self.starts = -1
        self.end_episodes()

    def end_episodes(self) -> None:
        self.starts, self.steps = self.starts + 1, 0
        self.history: History | None = History()  # each step's actions, and then the checksum of what they led to
        self.reading = self.resetting = None
        self.before_reset = wrappers.states_of(self.stateful)

    def _replays(self, state: dict[str, Any]) -> bool:
        """Actions are repeated only while every reading so far has been the same."""
        expected = state["checksums"]
        self.observe()
        for step, actions in enumerate(zip(*state["actions"], strict=True)):
            if expected is not None and self.checksum.item() != expected[step].item():
                return False
            self.step(list(actions))
        pairs = zip(self.observe().leaves, state["seen"], strict=True)
        return all(np.array_equal(like(a, HOST), like(b, HOST), equal_nan=True) for a, b in pairs)  # a depth may be NaN

    def _step(self, actions: Any) -> tuple[Any, ...]:
        with self.globals:
            return call(self.env.step, 5, actions)

    def _checked_reset(self, actions: Any) -> tuple[Any, ...]:
        """A step that only resets flags no ending and pays nothing, though a wrapper may add to its reward."""
        with wrappers.metered(self.simulator) as meter:
            results = self._step(actions)
        own, outer = (self._numbers(x, "reward", self.resetting) != 0 for x in (meter.paid, results[1]))
        terminated, truncated = (self._numbers(x, "flag", self.resetting) != 0 for x in results[2:4])
        if (((own & outer) | terminated | truncated) & self.resetting).any():
            raise UserError(
                f"{self.name} pays a reward or flags an ending on the step after an ending, which under NEXT_STEP "
                'only resets, so real steps would be dropped. If it resets at once, set metadata["autoreset_mode"] '
                'to SAME_STEP and give info["final_obs"]. Otherwise let that step pay 0 and flag nothing. Then start '
                "a new run."
            )
        self.resets_to_check -= 1
        return results

    def _remember(self, actions: list[Array], answers: list[Array]) -> None:
        self.steps += 1
        if self.history is not None:
            self.checksum = total(answers)
            self.history.append([*actions, self.checksum])
            if self.history.bytes > HISTORY_BYTES:
                self.history = None

    def _where(self, index: int = 0) -> str:
        return f"{self.name} (copy {index}), step {self.steps + (self.reading is not None):,} of the batch"

    def _as_given(self, x: Array) -> Array:
        """A copy, as the kind of array that the simulator returns."""
        return like(copied(x), self.given)

    def _numbers(self, values: Any, name: str, example: Array) -> Array:
        return numbers(like(values, example), name, self.count, self._where)

    def _read(self, observation: Any, info: Any, terminated: Array | None = None) -> Reading:
        leaves, mask = self.boundary.copy(observation, self._as_dict(info).get(MASK_KEY), (self.count,), self._where)
        self.given: Array = leaves[0]
        leaves = [on_host_if_cpu(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.boundary.check(leaves, self._where)
        if not self.boundary.spec.masked:
            return Reading(leaves, None)
        if mask is None:
            raise BadReading(f"{self._where()}: info['{MASK_KEY}'] is missing. Give it on every step.")
        mask = like(mask, leaves[0])
        mask = mask if terminated is None else mask | (terminated & ~mask.any(-1))[:, None]
        self.boundary.codec.require_a_legal_action(mask if terminated is None else mask | terminated[:, None])
        return Reading(leaves, mask)

    def _before_reset(self, after: Reading, info: Any, last: Array, terminated: Array) -> tuple[Reading, Array | None]:
        """The final observations of a simulator that has already reset, and where they are lost."""
        key = next((key for key in FINAL_KEYS if key in info), None)
        if (final := info.get(key)) is None:
            return after, last & ~terminated  # a true ending needs none
        masks = info.get("final_info", {}).get(MASK_KEY)
        leaves, mask = [copied(leaf) for leaf in after.leaves], None if after.mask is None else copied(after.mask)
        one_by_one = isinstance(final, list) or (isinstance(final, np.ndarray) and final.dtype == object)
        where = lambda index=0: f"{self._where(index)}, in info['{key}'], which needs a row for every copy"  # noqa: E731
        if one_by_one and len(final) != self.count:
            raise BadReading(f"{where()}: there are {len(final)} for {self.count}. Give None where nothing ended.")
        for rows in np.flatnonzero(last.tolist()) if one_by_one else [last]:
            if one_by_one:
                found = self.boundary.copy(final[rows], None if masks is None else masks[rows], (), where)
            else:
                whole = self.boundary.copy(final, masks, (self.count,), where)
                found = Reading(
                    [x[like(rows, x)] for x in whole.leaves], None if whole.mask is None else whole.mask[rows]
                )
            for leaf, part in zip(leaves, found.leaves, strict=True):
                leaf[rows] = like(part, leaf)
            if mask is not None and found.mask is not None:
                mask[rows] = like(found.mask | ~found.mask.any(-1)[..., None], mask)
        self.boundary.check(leaves, self._where)
        return Reading(leaves, mask), None

    def _success(self, info: Any, example: Array) -> Array | None:
        if (key := next((key for key in SUCCESS_KEYS if key in info), None)) is None:
            return None
        flags = info[key] if isinstance(info[key], Tensor) else np.asarray(info[key]).astype(bool)
        success = cast(like(flags, example).reshape(self.count) != 0, "float32")
        return (
            namespace(success).where(like(info[f"_{key}"], example), success, np.nan) if f"_{key}" in info else success
        )

    def _as_dict(self, info: Any) -> Any:
        """DictInfoToList gives each environment its own."""
        if not isinstance(info, list):
            return info
        merged: dict[str, Any] = {}
        for key in {MASK_KEY, "final_info", *SUCCESS_KEYS, *FINAL_KEYS} & {key for own in info for key in own}:
            values, given = [own.get(key) for own in info], np.array([key in own for own in info])
            if key == "final_info":
                merged[key] = self._as_dict([own or {} for own in values])
            elif key in FINAL_KEYS:
                merged[key] = values
            else:
                blank = np.zeros_like(values[given.argmax()])
                merged |= {key: np.array([blank if x is None else x for x in values]), f"_{key}": given}
        return merged


def resets_as_declared(env: Any) -> bool:
    """Known of EnvPool and of Gymnasium's own simulators, which therefore are not checked."""
    simulator = [*wrappers.layers(env)][-1]
    return isinstance(simulator, SeededPool) or wrappers.is_gymnasiums(simulator)


def declared_mode(env: Any) -> AutoresetMode | None:
    # The attribute comes first, because vector environments of one task can share one metadata dict.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    modes = {spelling: known for known in AutoresetMode for spelling in (known, known.name, known.value)}
    if mode and mode not in modes:
        names = ", ".join(AutoresetMode.__members__)
        raise UserError(f"The autoreset_mode is {mode!r}. Use one of gymnasium.vector.AutoresetMode: {names}.")
    return modes[mode] if mode else None
