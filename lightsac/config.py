"""The schema of a run's config: unknown keys, types, ranges and combinations that cannot work."""

import hashlib
import inspect
import json
import typing
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from lightsac.algos import support
from lightsac.algos.base import Algorithm
from lightsac.core.errors import UserError
from lightsac.core.keys import current_name, flatten, is_under
from lightsac.core.paths import config_options
from lightsac.data.apex import ApexSettings
from lightsac.envs.make import Task
from lightsac.replay.sampler import ReplaySettings
from lightsac.settings.options import Count, Number, Options, Target, Whole, locate, parse
from lightsac.settings.run import Checkpointing, Evaluation, Logging, Wandb

# Keys that never change the weights: they may differ on resume, and between the seeds of a group.
RHYTHM = (
    "run_dir",
    "eval",
    "log",
    "logger",
    "wandb",
    "checkpoint",
    "apex.address",
    "apex.timeout",
    "apex.remote",
)


class Env(Task):
    id: str | None = None  # type: ignore[assignment]


class DataUse(Options):
    mix: Annotated[Number, Field(gt=0, lt=1)] | None = None  # the log's share of each online batch
    holdout: Annotated[Number, Field(ge=0, lt=1)] | None = None  # None: 0.1 without an environment, else 0


class Config(Options):
    algo: Target = Field(default={})
    net: dict[str, Any] = Field(default={})
    rewards: dict[str, Any] = Field(default={})
    env: Env = Env()
    data: Target | None = None
    replay: ReplaySettings = ReplaySettings()
    steps: Count = 1_000_000
    learning_starts: Whole | None = None
    seed: Whole = 0
    seeds: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    init_from: str | None = None
    run_dir: str = "runs"
    eval: Evaluation = Evaluation()
    log: Logging = Logging()
    checkpoint: Checkpointing = Checkpointing()
    logger: Literal["csv", "wandb", "tensorboard"] = "csv"
    wandb: Wandb = Wandb()
    trainer: dict[str, Any] = Field(default={"accelerator": "auto", "devices": 1, "precision": "32-true"})
    compile: bool = False
    workers: Whole = 0
    apex: ApexSettings = ApexSettings()

    @property
    def algorithm(self) -> type[Algorithm]:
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
        return self.model_dump(mode="json")

    def fingerprint(self) -> str:
        """The same for all seeds of a config."""
        keys = essentials(self.plain(), "seed", "seeds", "steps")
        return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:8]


def resolve(raw: dict[str, Any]) -> Config:
    """Checks everything that needs neither the data nor the environment, and writes out every default."""
    raw = dict(raw)
    env = dict(_section(raw, "env"))
    suggested = env.pop("suggested", {})
    config = parse(Config, raw | {"env": env})
    if "_target_" not in config.algo:
        raise UserError(f"Pick an algorithm: add algo=NAME, one of {', '.join(config_options()['algo'])}.")
    _check_support(config)
    settings = parse(config.algorithm.Settings, config.settings, "algo").model_dump(mode="json")
    name = {"name": config.algo.get("name") or config.algorithm.__name__, "_target_": config.algo["_target_"]}
    filled = {
        "net": settings.pop("net"),
        "rewards": settings.pop("rewards"),
        "data": _resolve_data(config.data),
    }
    config = config.model_copy(update=filled | {"algo": name | settings})
    if config.acts and config.learning_starts is None and "rollout" not in settings:
        starts = 0 if config.init_from else suggested.get("learning_starts")
        config = config.model_copy(update={"learning_starts": starts})
    _check_combinations(config)
    return config


def source_arguments(source: Any) -> type[BaseModel]:
    """A data source's signature as a schema. `spaces` comes from the environment, not from the config."""
    hints, parameters = (
        typing.get_type_hints(source, include_extras=True),
        inspect.signature(source).parameters,
    )
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in parameters.items()
        if name != "spaces" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    return create_model("Arguments", __base__=DataUse, **fields)


def essentials(config: dict[str, Any], *also_without: str) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if not is_under(key, RHYTHM + also_without)}


def require_resumable(stored: Config, wanted: Config) -> None:
    before, now = essentials(stored.plain()), essentials(wanted.plain())
    if wanted.steps > stored.steps:
        before["steps"] = wanted.steps
    changes = [
        f"  {key}: {before.get(key)} -> {now.get(key)}" for key in before | now if before.get(key) != now.get(key)
    ]
    if changes:
        raise UserError(
            f"{wanted.run_dir} holds a run with other settings:\n" + "\n".join(changes) + "\n"
            "Only eval, log, logger, wandb and checkpoint may change, and steps may rise. Use a new run_dir, "
            "with init_from to keep the weights."
        )


def _section(raw: dict[str, Any], name: str) -> dict[str, Any]:
    section = raw.get(name) or {}
    if not isinstance(section, dict):
        raise UserError(f"{name}={section!r} should be a group's option or a mapping. See lightsac --help.")
    return section


def _resolve_data(data: Target | None) -> Target | None:
    given = [key for key, value in (data or {}).items() if value is not None]
    if data is None or not given:
        return None
    if "_target_" not in data:
        fix = {"path": "data=file", "id": "data=minari"}.get(given[0], "data=NAME")
        raise UserError(f"data.{given[0]} is set (algo=rlpd sets data.mix), but there is no data. Add {fix}.")
    source, arguments = locate(data, "data")
    arguments = {key: value for key, value in arguments.items() if value != "???"}
    return {
        "_target_": current_name(data["_target_"]),
        **parse(source_arguments(source), arguments, "data").model_dump(mode="json"),
    }


def _check_support(config: Config) -> None:
    """Early, because the missing feature is a better reason than the unknown key that it leads to."""
    wanted = {
        "online": not config.data and config.env.id is not None,
        "n_step": config.algo.get("n_step", 1) != 1,
        "rewards": config.rewards.get("curiosity") or config.rewards.get("gail"),
    }
    kind = config.algorithm
    support.check(kind.__name__, kind.supports, [feature for feature, in_use in wanted.items() if in_use])


def _check_combinations(config: Config) -> None:
    data, env = config.data, config.env
    problems = {
        "Give a task: env=NAME or env.id=ID to act, or data=NAME to learn from a log.": data is None and env.id is None,
        f"algo={config.algo['name']} learns from a log. Add data=..., or init_from=RUN to go on online.": (
            config.algorithm.needs_data and data is None and config.init_from is None
        ),
        "learning_starts and env.count have no effect offline. Leave them out, or go online with data.mix=0.5.": (
            not config.acts and (config.learning_starts is not None or env.count != 1)
        ),
        "data.holdout has no effect on a run that acts. Leave it out.": config.acts and data and data["holdout"],
        "Give seed or seeds, not both.": config.seeds and config.changed("seed"),
        "seeds holds a seed twice. List each once.": config.seeds and len(set(config.seeds)) < len(config.seeds),
        "wandb.* has no effect without logger=wandb.": config.logger != "wandb" and config.wandb.changed(),
        "Workers need the environment by name. Add env=... or env.id=...": config.workers
        and config.acts
        and not env.id,
        "apex.* has no effect without workers=N.": not config.workers and config.apex.changed(),
        "apex.remote counts some of the workers, so it cannot exceed workers.": config.apex.remote > config.workers,
    }
    for message, applies in problems.items():
        if applies:
            raise UserError(message)
