"""Makes environments from whatever a user has: an id, settings, a function, an Env or a VectorEnv."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from lightsac.core import randomness
from lightsac.core.arrays import Array
from lightsac.core.codec import Codec
from lightsac.core.errors import UserError, notice
from lightsac.core.messages import activity
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import MASK_KEY, Spec
from lightsac.core.targets import construct, name_of
from lightsac.envs import copies, registry, wrappers
from lightsac.envs.batched import BatchedEnvs, declared_mode, resets_as_declared
from lightsac.envs.boundary import Boundary, call
from lightsac.envs.goals import GoalRules
from lightsac.envs.interface import Environments
from lightsac.envs.separate import SeparateEnvs
from lightsac.envs.trial import Trial, try_out
from lightsac.settings.env import EnvSettings
from lightsac.settings.options import parse

EnvSource = str | Mapping[str, Any] | EnvSettings | Callable[..., Any] | gym.Env | gym.vector.VectorEnv
WRAPPER_KEYS = ("wrappers", "train_wrappers")
TRIAL_STEPS = 32  # of a batched simulator at most, in the hope of seeing how it resets
EVALUATION_COPIES = 16  # of a batched simulator at most, since all of them step until the last episode has ended


class EnvFactory:
    def __init__(self, source: EnvSource) -> None:
        given: dict[str, Any] = dict(source) if isinstance(source, Mapping | EnvSettings) else {"id": source}
        self.source: Any = given.pop("id", None)
        self.wrappers = {key: tuple(given.get(key) or ()) for key in WRAPPER_KEYS}
        named = {key: [x for x in self.wrappers[key] if not callable(x)] for key in WRAPPER_KEYS}
        self.settings = parse(EnvSettings, given | named | {"id": self.source if self.is_named else None}, "env")
        # Not only VectorEnv, because some batched simulators merely look like one.
        is_vector = hasattr(self.source, "num_envs") and not isinstance(self.source, type)
        self.is_instance = isinstance(self.source, gym.Env) or is_vector
        if not (self.is_named or self.is_instance or callable(self.source)):
            raise UserError(f"Give the environment as an id, a function, an Env or a VectorEnv, not {self.source!r}.")
        if self.is_instance and (changed := self.settings.changed("kwargs", "count")):
            raise UserError(f"env.{changed[0]} needs new environments. Give a function that makes one.")
        if self.settings.batched and not self.is_named:
            raise UserError("env.batched needs an id. Otherwise give a VectorEnv, or a function that makes one.")
        self.count, self.is_batched = self.settings.count, False
        self.repeats = True  # until it answers the same seed and actions differently, as a real machine does
        self._spare: Any = None
        self._inspected: list[Any] = []  # the objects that held the first environment's state
        self._has_guarded_wrappers = self._is_users_simulator = self._holds_single_envs = False
        self._goal_task: Any = None  # the inspected environment, whose rules are plain functions
        self._apart_from: EnvFactory | None = None
        self._first_reading: list[Array] = []

    @property
    def is_named(self) -> bool:
        return isinstance(self.source, str)

    @property
    def name(self) -> str:
        if self.is_named:
            return registry.name_of(self.source)
        if self.is_instance:
            return getattr(getattr(self.source, "spec", None), "id", type(self.source.unwrapped).__name__)
        name = getattr(self.source, "__name__", "")
        return name if name.isidentifier() else "the environment"

    def description(self) -> dict[str, Any] | None:
        """From which the environment can be made again, if there is one."""
        plain = self.is_named and not any(map(callable, self.wrappers["wrappers"]))
        return self.settings.model_dump(mode="json") if plain else None

    def changed(self, keys: Mapping[str, Any]) -> "EnvFactory":
        """To play in, with other `env.` keys. Arguments go on top of this task's, unless an id is given."""
        own: dict[str, Any] = dict(self.settings)
        own |= {"id": self.source, "wrappers": self.wrappers["wrappers"], "train_wrappers": ()}
        given = {key: x for key, x in keys.items() if x is not None}
        if "id" in given:
            own["kwargs"] = {}
        if not given.get("batched", self.settings.batched):
            own["count"] = 1
        return EnvFactory(own | given | {"kwargs": own["kwargs"] | dict(given.get("kwargs", {}))})

    @property
    def spec(self) -> Spec:
        return self._inspection[0]

    @property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        return self._inspection[1]

    def goal_rules(self) -> GoalRules:
        spec = self.spec
        rules = GoalRules(self._goal_task, spec, next(iter(self._first_reading), None), self.name)
        rules.try_on(self._trial)
        return rules

    def check(self, runs: int = 1) -> None:
        """Refuses now what would otherwise show only when acting starts."""
        is_vector = self._inspection[2]
        if runs > 1 and (self.is_instance or is_vector):
            given = "env.batched=true" if self.settings.batched else "a VectorEnv" if is_vector else "one Env object"
            raise UserError(
                f"Several seeds in one process need new single environments, which {given} does not give. Run the "
                "seeds as a sweep with -m seed=0,1, or use env.count with an id or a function that makes an Env."
            )
        if self._has_guarded_wrappers or self._is_users_simulator:
            _ = self._trial

    def require_apart_from(self, training: "EnvFactory") -> None:
        """Of the task that evaluates. An `Env` object that is given for both is lent, and all else must be new."""
        if self.is_named or training.is_named or (self.lends and self.source is training.source):
            return
        if self._apart_from is training:  # a simulator may be slow to start
            return
        with self.opening_a_second():
            env = self._make(0, 0, self.spec.normalize, training=False)
        objects = [*training._inspected, *copies.cores(env)]
        copies.require_distinct(objects, "both the training task and the evaluation task")
        self._apart_from = training
        if not self.lends:
            env.close()

    @contextmanager
    def opening_a_second(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # each environment fails in its own way
            raise UserError(
                f"Evaluation opens a second {self.name}, and that failed ({type(error).__name__}: {error}). "
                "If only one can be open at a time, turn evaluation off with eval.episodes=0."
            ) from error

    def training(self, spec: Spec, seeds: Sequence[int], process: int) -> Environments:
        """Ordered by copy, then by run: environment `i` belongs to run `i % runs`."""
        places = [(seed, process, index) for index in range(self.count) for seed in seeds]
        wanted = places[:1] if self._inspection[2] else places  # a VectorEnv holds them all
        made = [self._make(seed, index, spec.normalize, training=True) for seed, _, index in wanted]
        copies.require_distinct([core for env in made for core in copies.cores(env)], "several copies")
        return self._stepped(made, spec, [_seeds(seed, Use.ENVIRONMENT, *place) for seed, *place in places])

    def playing(self, trained: Spec, seed: int, use: Use, every_copy: bool = False, **extra: Any) -> Environments:
        """The task itself, without `train_wrappers`, read as a policy was trained. An `Env` object is lent.

        Episode `n` gets the same seed, whichever copy of a SyncVectorEnv plays it.
        """
        spec = self.spec.read_as(trained)
        env = self._make(seed, 0, spec.normalize, training=False, **extra)
        players = copies.chains(env) if every_copy and self.copies_may_differ else copies.chains(env)[:1]

        def seeds(index: int) -> Callable[[int], int]:
            return lambda episode: derive(seed, use, episode * len(players) + index)

        return self._stepped(players, spec, [seeds(index) for index in range(len(players))], env)

    @property
    def copies_may_differ(self) -> bool:
        """Only those that come from one id and one set of arguments are known to be the same task."""
        is_vector = self._inspection[2]
        if not self.is_named:
            return is_vector
        return self._holds_single_envs and registry.makes_its_own_batch(self.source)

    @property
    def lends(self) -> bool:
        return self.is_instance and not self.is_batched

    def _stepped(
        self, made: list[Any], spec: Spec, seeds: list[Callable[[int], int]], whole: Any = None
    ) -> Environments:
        def close() -> None:
            for env in [whole] if whole else made:
                if not self.is_instance or (whole and self.is_batched):
                    env.close()

        if type(made[0]) is SyncVectorEnv:
            return SeparateEnvs(made[0].envs, spec, seeds, self.name, close)
        if hasattr(made[0], "num_envs"):
            return BatchedEnvs(made[0], spec, seeds[0], self.name, close)
        return SeparateEnvs(made, spec, seeds, self.name, close)

    def _make(self, seed: int, index: int, normalize: bool | None, training: bool, **extra: Any) -> Any:
        if training and self._spare is not None:
            env, self._spare = self._spare, None
        else:
            with randomness.isolated(derive(seed, Use.CONSTRUCTION, index)), activity(f"Starting {self.name}"):
                env = self._task(training, extra)
                self._has_guarded_wrappers = sum(map(wrappers.guard_the_score, copies.chains(env))) > 0
                if training and self.wrappers["train_wrappers"]:
                    env = self._wrapped(wrappers.with_task_reward(env), "train_wrappers")
        for inner in copies.chains(env):
            self.aids = wrappers.set_aids_aside(inner)
            wrappers.score_whole_games(inner, training)
            if normalize:
                wrappers.leave_normalising_to_the_policy(inner)
        return env

    def _task(self, training: bool, extra: dict[str, Any]) -> Any:
        settings = self.settings
        if self.is_named:
            count = settings.count if training else min(settings.count, EVALUATION_COPIES)
            env = registry.make(self.source, settings.kwargs | extra, count if settings.batched else None)
        elif self.is_instance:
            env = copies.second(self.source) if self.is_batched and not training else self.source
        else:
            _require_arguments(self.source, settings.kwargs)
            env = self.source(**settings.kwargs | extra)
        if not isinstance(env, gym.Env) and not hasattr(env, "num_envs"):
            raise UserError(f"{self.name} gives {env!r}, which is no gymnasium.Env and no VectorEnv.")
        for layer in wrappers.layers(env):  # a dataset that is recorded here names them
            name_of(type(layer))
        env = self._wrapped(env, "wrappers")
        if settings.action_repeat > 1 and hasattr(env, "num_envs"):
            raise UserError("env.action_repeat needs single environments. Use the batched simulator's own setting.")
        return env if settings.action_repeat == 1 else wrappers.ActionRepeat(env, settings.action_repeat)

    def _wrapped(self, env: Any, key: str) -> Any:
        base = gym.vector.VectorEnv if isinstance(env, gym.vector.VectorEnv) else gym.Env
        for wrapper in self.wrappers[key]:
            before = wrappers.spaces_of(env)
            try:
                env = wrapper(env) if callable(wrapper) else construct(_target(wrapper), f"env.{key}", base, env)
            except (AssertionError, gym.error.Error) as error:  # how Gymnasium's own wrappers refuse
                raise UserError(f"env.{key}: {wrapper} cannot wrap {self.name}: {error!r}") from error
            differs = key == "train_wrappers" and wrappers.spaces_of(env) != before
            if differs and not isinstance(env, wrappers.NORMALISES_OBSERVATION):
                raise UserError(
                    f"{type(env).__name__} changes the observation or action space, and the policy must fit the task "
                    "without env.train_wrappers. Move it to env.wrappers."
                )
        return env

    @cached_property
    def _inspection(self) -> tuple[Spec, tuple[gym.Space, gym.Space], bool]:
        """The spec, the spaces, and whether one object holds all the copies."""
        env = self._make(0, 0, None, training=True)
        chains, is_vector = copies.chains(env), hasattr(env, "num_envs")
        try:
            self._inspected = copies.cores(env)
            copies.require_distinct(self._inspected, "several copies")
            normalize = any(map(wrappers.normalises_observations, chains))
            if normalize:
                for inner in chains:
                    wrappers.leave_normalising_to_the_policy(inner)
            self._holds_single_envs = isinstance(getattr(env, "unwrapped", env), SyncVectorEnv | AsyncVectorEnv)
            self.is_batched = is_vector and type(env) is not SyncVectorEnv
            if self.is_batched:
                wrappers.refuse_aids_inside(env)
                self._is_users_simulator = not resets_as_declared(env)
                if declared_mode(env) is None:
                    notice(
                        f"{self.name} does not say when it resets, so Gymnasium's default is assumed: on the step "
                        'after an ending. If it resets at once, set its metadata["autoreset_mode"] to SAME_STEP.'
                    )
            if wrappers.records_video(chains[0]):
                notice(
                    "Training and evaluation each make their own RecordVideo, and overwrite each other's files. "
                    "For a film of the policy, use lightsac evaluate --video, or wandb.video."
                )
            if is_vector and self.count not in (1, env.num_envs):
                raise UserError(f"env.count={self.count}, and the VectorEnv has {env.num_envs} copies. Leave it out.")
            self.count = env.num_envs if is_vector else self.count
            spaces = wrappers.spaces_of(chains[0])
            spec = replace(Spec.from_spaces(*spaces), normalize=normalize)  # refused before any of the environment runs
            is_goal_task = ("desired_goal",) in [part.path for part in spec.observations]
            if self.settings.resume == "replay" or spec.branches or is_goal_task:
                has_mask = self._first_resets(chains[0], spec)
                spec = replace(spec, masked=spec.masked or (has_mask and bool(spec.branches)))
        except BaseException:
            self._put_away(env, keep=False)
            raise
        self._goal_task = chains[0] if is_goal_task else None
        self._put_away(env, keep=is_vector)  # a batched simulator is slow to start, and some start only once
        return spec, spaces, is_vector

    @cached_property
    def _trial(self) -> Trial:
        """It leaves the wrappers' statistics as they were. What may be a real machine takes no step that nobody
        asked for: its own first steps then show the same faults."""
        spec, _, is_vector = self._inspection
        if self.settings.resume == "restart" or not self.repeats or self.lends:
            leaves = self._first_reading
            return Trial(torch.as_tensor(Codec(spec).pack(leaves, None).vector) if leaves else torch.empty(0), None)
        env = self._make(0, 0, spec.normalize, training=True)
        stateful = [layer for inner in copies.chains(env) for layer in wrappers.stateful(inner)]
        before = wrappers.states_of(stateful)
        try:
            envs = self._stepped([env], spec, [lambda _: 0] * len(copies.chains(env)))
            return try_out(envs, TRIAL_STEPS if self._is_users_simulator else 1)
        finally:
            wrappers.restore(stateful, before)
            self._put_away(env, keep=is_vector)

    def _put_away(self, env: Any, keep: bool) -> None:
        if keep:
            self._spare = env
        elif not self.is_instance:
            env.close()

    def _first_resets(self, env: Any, spec: Spec) -> bool:
        """Whether there is a mask in `info`."""
        rows, readings = (env.num_envs,) if self.is_batched else (), []
        boundary = Boundary(spec, wrappers.spaces_of(env)[0])
        for _ in range(1 if self.settings.resume == "restart" else 2):
            copies.seed_processes(env, 0)
            with randomness.isolated(0):
                observation, info = call(env.reset, 2, seed=0)
            readings.append(boundary.copy(observation, None, rows, lambda: f"{self.name}, at its first reset").leaves)
        self._first_reading = readings[0]
        if any(((a != b) & (a == a)).any() for a, b in zip(readings[0], readings[-1], strict=True)):
            self.repeats = False
            notice(
                f"{self.name} starts differently from the same seed, so its runs cannot be repeated or resumed "
                "exactly. Call super().reset(seed=seed), and draw from self.np_random. For a real machine, set "
                "env.resume=restart."
            )
        return MASK_KEY in (info[0] if isinstance(info, list) else info)


def _require_arguments(make: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    try:
        inspect.signature(make).bind_partial(**arguments)
    except TypeError as error:
        raise UserError(
            f"env.kwargs go to the function that makes the environment, which {error}. Let it take them, or give "
            "another environment."
        ) from None


def _seeds(seed: int, use: Use, *place: int) -> Callable[[int], int]:
    return lambda episode: derive(seed, use, *place, episode)


def _target(wrapper: Mapping[str, Any]) -> dict[str, Any]:
    return parse(EnvSettings, {"wrappers": [wrapper]}, "env").wrappers[0]
