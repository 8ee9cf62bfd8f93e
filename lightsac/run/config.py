"""The schema of a run's config: unknown keys, types, ranges and combinations that cannot work."""

import hashlib
import inspect
import json
import typing
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, create_model
from pydantic_core import PydanticSerializationError

from lightsac.algos import support
from lightsac.core import secrets
from lightsac.core.errors import UserError
from lightsac.core.keys import flatten, is_under
from lightsac.core.migration import current_name
from lightsac.core.paths import config_options
from lightsac.core.targets import locate
from lightsac.settings.data import CameraSettings, FileSettings, PartSettings
from lightsac.settings.described import Key, keys_of
from lightsac.settings.env import EnvSettings
from lightsac.settings.harmless import HARMLESS_KEYS
from lightsac.settings.net import Net
from lightsac.settings.options import Count, Number, Options, Target, Whole, parse
from lightsac.settings.replay import ApexSettings, ReplaySettings
from lightsac.settings.rewards import Rewards
from lightsac.settings.run import CheckpointSettings, EvalSettings, LogSettings, WandbSettings

if TYPE_CHECKING:
    from lightsac.algos.base import Algorithm
    from lightsac.core.spec import Spec
    from lightsac.run.following import Request

LoggerChoice = Literal["csv", "wandb", "tensorboard"] | Target


class DataUse(Options):
    mix: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """The log's share of each online batch. Setting it makes the run act."""
    holdout: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """The share of episodes that are only scored on. By default it is 0.1 without an environment, and else 0."""


class Config(Options):
    model_config = ConfigDict(frozen=False)  # for `follow_the_job` alone

    algo: Target = Field(default={})
    """The algorithm: `algo=NAME`, or a class by `algo._target_`. `lightsac help NAME` explains its settings."""
    net: dict[str, Any] = Field(default={})
    rewards: dict[str, Any] = Field(default={})
    env: EnvSettings = EnvSettings()
    data: Target | None = None
    """The log: `data=NAME`, `data=file data.path=FILE`, or a function by `data._target_`."""
    replay: ReplaySettings = ReplaySettings()
    steps: Count = 1_000_000
    """The length of the run: environment steps, or updates offline. On a log of your own, the default is one update
    for every five rows, and at least 20,000."""
    learning_starts: Whole | None = None
    """The random steps before the first update. By default 100, 1,000 or 10,000 as `steps` allows, what the task
    suggests, or 0 with `init_from`. Updates also wait until replay holds one batch, and then catch up at four times
    the usual rate."""
    seed: Whole = 0
    """All randomness derives from this."""
    seeds: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    """Trains several seeds together in one process."""
    init_from: str | None = None
    """A run or a checkpoint whose weights this run starts from."""
    run_dir: str = "runs"
    """The run's folder, by default a new one inside `runs`. Repeat a command with the same one to resume it."""
    eval: EvalSettings = EvalSettings()
    log: LogSettings = LogSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    callbacks: dict[str, Target | None] = Field(default={})
    """Lightning callbacks by name, each a `_target_` with its arguments."""
    logger: LoggerChoice | tuple[LoggerChoice, ...] = "csv"
    """`csv`, `wandb`, `tensorboard`, a Lightning logger by `_target_`, or a list. metrics.csv is always written."""
    wandb: WandbSettings = WandbSettings()
    trainer: dict[str, Any] = Field(default={"accelerator": "auto", "devices": 1, "precision": "32-true"})
    """Arguments of Lightning's Trainer: accelerator, devices, num_nodes, strategy, precision, deterministic,
    benchmark, profiler, detect_anomaly, max_time, fast_dev_run and enable_model_summary."""
    compile: bool | Literal["auto"] = "auto"
    """Compiles each update as one graph. `auto` does so for 9,000 updates or more, if there is a compiler and
    the update runs only lightsac's code or classes with `compile_safe = True`. `true` opts your own code in."""
    workers: Whole = 0
    """The Ape-X processes that act for the learner."""
    apex: ApexSettings = ApexSettings()
    # lightsac fills these in.
    choices: dict[str, str] = Field(default={})  # the option that was picked from each group
    objects: dict[str, str] = Field(default={})  # what stood for `env` or `eval_env` in Python, in words
    _secrets: secrets.Secrets = PrivateAttr(default_factory=list)
    _typed: set[str] = PrivateAttr(default_factory=set)
    _kept: dict[str, Any] = PrivateAttr(default_factory=dict)
    _chosen: dict[str, Any] = PrivateAttr(default_factory=dict)
    _request: "Request | None" = PrivateAttr(default=None)  # a run that has begun has none

    @property
    def typed(self) -> set[str]:
        """The keys that the user chose, for a run that starts from another."""
        return self._typed

    @property
    def kept(self) -> dict[str, Any]:
        """The stored values that a resumed run keeps, though its command alone would give others."""
        return self._kept

    @property
    def chosen(self) -> dict[str, Any]:
        """The values that followed the job."""
        return self._chosen

    def follow_the_job(self, spec: "Spec | None" = None, rows: int | None = None) -> None:
        """Settles a new run's open keys. Call it again once the task and the log, with its `rows`, have been opened."""
        if self._request is None:
            return
        self._chosen = self._request.chosen(spec, rows)
        asked = self._request.config
        self.steps = self._chosen.get("steps", asked.steps)
        self.learning_starts = self._chosen.get("learning_starts", asked.learning_starts)
        self.replay = asked.replay.model_copy(update=self._chosen_under("replay."))
        self.algo = asked.algo | self._chosen_under("algo.")
        self.net = asked.net | self._chosen_under("net.")

    def settle_images(self, spec: "Spec") -> None:
        """For a new run. One that has begun takes these keys from its checkpoint."""
        net = parse(self.algorithm.Settings, self.settings, "algo").net
        self.net = self.net | net.for_images(spec, on_policy="rollout" in self.algo)

    def _chosen_under(self, prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in self._chosen.items() if key.startswith(prefix)}

    @property
    def has_env(self) -> bool:
        return self.env.id is not None or "env" in self.objects

    @property
    def loggers(self) -> tuple[Any, ...]:
        return self.logger if isinstance(self.logger, tuple) else (self.logger,)

    @property
    def algorithm(self) -> type["Algorithm"]:
        from lightsac.algos.base import Algorithm  # with PyTorch, which a mistyped key need not wait for

        return locate(self.algo, "algo", Algorithm)[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The algorithm's arguments."""
        own = {key: value for key, value in self.algo.items() if key not in ("_target_", "name")}
        return own | {"net": self.net, "rewards": self.rewards}

    @property
    def acts(self) -> bool:
        return self.data is None or self.data["mix"] is not None or self.rewards.get("gail") is not None

    def plain(self) -> dict[str, Any]:
        """As it is stored and shown, without secrets."""
        try:
            return self.concealed(self.model_dump(mode="json"))
        except PydanticSerializationError as error:
            raise UserError(
                f"A run stores its settings, so they hold only numbers, text, lists and classes ({error}). "
                "For an environment that needs more, pass a function that makes it as env=."
            ) from error

    def concealed(self, settings: Any) -> Any:
        return secrets.concealed(settings, self._secrets)

    def fingerprint(self) -> str:
        """The same for all seeds of a config."""
        keys = essentials(self.plain(), "seed", "seeds", "steps")
        return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:8]


def documented_keys() -> list[Key]:
    """All but an algorithm's own, and those of data sources other than a file."""
    data = [*keys_of(FileSettings, "data."), *keys_of(PartSettings, "data."), *keys_of(DataUse, "data.")]
    return [*keys_of(Config), *keys_of(Net, "net."), *keys_of(Rewards, "rewards."), *data]


def unresolved(raw: dict[str, Any]) -> Config:
    return parse(Config, raw | {"env": {key: x for key, x in _section(raw, "env").items() if key != "suggested"}})


def resolve(raw: dict[str, Any], needs_task: bool = True) -> Config:
    """Checks everything that needs neither the data nor the environment, and writes out every default."""
    found: secrets.Secrets = []
    config = unresolved(secrets.revealed(raw, found))
    config._secrets = found
    if "_target_" not in config.algo:
        raise UserError(f"Pick an algorithm: add algo=NAME, one of {', '.join(config_options()['algo'])}.")
    _check_support(config)
    settings = parse(config.algorithm.Settings, config.settings, "algo").model_dump(mode="json")
    name = {"name": config.algo.get("name") or config.algorithm.__name__, "_target_": config.algo["_target_"]}
    filled = {
        "net": settings.pop("net"),
        "rewards": settings.pop("rewards"),
        "data": resolve_data(config.data),
    }
    config = config.model_copy(update=filled | {"algo": name | settings})
    if needs_task or config.data or config.has_env:
        _check_combinations(config)
    return config


def resolve_new(raw: dict[str, Any], typed: frozenset[str], needs_task: bool = True) -> Config:
    """For a run that has not begun, whose defaults follow the job. `typed` are the dotted keys that the user chose."""
    config = resolve(raw, needs_task)
    from lightsac.run.following import Request  # with PyTorch

    suggested = _section(raw, "env").get("suggested", {}).get("learning_starts")
    config.typed.update(typed)
    config._request = Request(config.model_copy(), typed, suggested)
    config.follow_the_job()
    return config


def source_arguments(source: Any) -> type[BaseModel]:
    """A data source's signature as a schema. `spaces` comes from the environment, not from the config."""
    if hasattr(source, "Settings"):  # a built-in source's own model
        return create_model("Arguments", __base__=(source.Settings, PartSettings, DataUse))
    hints = typing.get_type_hints(source, include_extras=True)
    parameters = inspect.signature(source).parameters
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in parameters.items()
        if name != "spaces" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    return create_model("Arguments", __base__=(CameraSettings, PartSettings, DataUse), **fields)


def essentials(config: dict[str, Any], *also_without: str) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not is_under(key, HARMLESS_KEYS + also_without)}


def _section(raw: dict[str, Any], name: str) -> dict[str, Any]:
    section = raw.get(name) or {}
    if not isinstance(section, dict):
        raise UserError(f"{name}={section!r} should be a group's option or a mapping. See lightsac --help.")
    return section


def resolve_data(data: Target | None) -> Target | None:
    given = [key for key, value in (data or {}).items() if value is not None]
    if data is None or not given:
        return None
    if "_target_" not in data:
        fix = {"path": "data=file", "id": "data=minari"}.get(given[0], "data=NAME")
        raise UserError(f"data.{given[0]} is set (algo=rlpd sets data.mix), but there is no data. Add {fix}.")
    data = data | {"_target_": current_name(str(data["_target_"]))}
    source, arguments = locate(data, "data")
    arguments = {key: value for key, value in arguments.items() if value != "???"}
    return {
        "_target_": data["_target_"],
        **parse(source_arguments(source), arguments, "data").model_dump(mode="json"),
    }


def _check_support(config: Config) -> None:
    """Early, because the missing feature is a better reason than the unknown key that it leads to."""
    wanted = {
        "online": not config.data and config.has_env,
        "n_step": config.algo.get("n_step", 1) != 1,
        "rewards": config.rewards.get("curiosity") or config.rewards.get("gail"),
    }
    kind = config.algorithm
    support.check(kind.__name__, kind.supports, [feature for feature, in_use in wanted.items() if in_use])


def _check_combinations(config: Config) -> None:
    data, env = config.data, config.env
    problems = {
        "Give a task: env=NAME or env.id=ID to act, or data=NAME to learn from a log.": data is None
        and not config.has_env,
        f"algo={config.algo['name']} learns from a log. Add data=..., or init_from=RUN to go on online.": (
            config.algorithm.needs_data and data is None and config.init_from is None
        ),
        "learning_starts and env.count have no effect offline. Leave them out, or go online with data.mix=0.5.": (
            not config.acts and (config.learning_starts is not None or env.count != 1)
        ),
        "env.train_wrappers and env.resume have no effect offline. Leave them out.": (
            not config.acts and env.changed("train_wrappers", "resume")
        ),
        "algo.tether has no effect without init_from. Leave it out.": (
            config.algo.get("tether") and not config.init_from
        ),
        "data.holdout has no effect on a run that acts. Leave it out.": config.acts and data and data["holdout"],
        "Give seed or seeds, not both.": config.seeds and config.changed("seed"),
        "seeds holds a seed twice. List each once.": config.seeds and len(set(config.seeds)) < len(config.seeds),
        "wandb.* has no effect without logger=wandb.": "wandb" not in config.loggers and config.wandb.changed(),
        "Workers need the environment by name. Add env=... or env.id=...": config.workers
        and config.acts
        and not env.id,
        "apex.* has no effect without workers=N.": not config.workers and config.apex.changed(),
        "apex.remote counts some of the workers, so it cannot exceed workers.": config.apex.remote > config.workers,
    }
    for message, applies in problems.items():
        if applies:
            raise UserError(message)
