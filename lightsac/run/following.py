"""Which keys of a new run are left to the rules in settings/job.py, and the values that they then get."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lightsac.core.paths import CONF
from lightsac.core.spec import Spec
from lightsac.core.targets import is_built_in
from lightsac.settings import job as rules
from lightsac.settings.options import parse

if TYPE_CHECKING:
    from lightsac.run.config import Config

PUBLISHED_SOURCES = ("lightsac.datasets.sources.d4rl.load", "lightsac.datasets.sources.ogbench.load")
PUBLISHED_ON_MINARI = ("D4RL/", "mujoco/", "atari/", "minigrid/", "metaworld/")


@dataclass(frozen=True)
class Request:
    """A new run before any rule is applied."""

    config: "Config"
    typed: frozenset[str]
    suggested_warm_up: int | None  # by the task, or by the algorithm's paper

    def chosen(self, spec: Spec | None, rows: int | None) -> dict[str, Any]:
        """By their dotted keys. `spec` and the log's `rows` are None until the task and the log have been opened."""
        config, is_recipe = self.config, _is_recipe(self.config)
        chosen: dict[str, Any] = {}
        has_own_log = not config.acts and not _is_published(config.data or {})
        if has_own_log and self._is_open("steps") and not is_recipe:
            chosen["steps"] = rules.updates_on_own_log(rows or 0, clones_first="bc_steps" in config.algo)
        steps = chosen.get("steps", config.steps)
        has_replay = config.acts and "rollout" not in config.algo
        if has_replay and config.learning_starts is None:
            suggested = self.suggested_warm_up
            if suggested is None and is_recipe:
                suggested = rules.PAPERS_WARM_UP
            chosen["learning_starts"] = 0 if config.init_from else rules.warm_up(steps, suggested)
        if is_recipe:
            return chosen
        if has_replay and spec and "replay.capacity" not in self.typed:
            capacity = rules.replay_capacity(spec, config.replay.capacity)
            if capacity < config.replay.capacity:
                chosen["replay.capacity"] = capacity
        if config.init_from and "algo" not in config.choices:  # it has inherited the algorithm's settings
            return chosen
        settings = parse(config.algorithm.Settings, config.settings, "algo")
        fixed = [key.split(".")[1] for key in self.typed if key.startswith("algo.")]
        actions = steps / config.env.action_repeat if config.acts else steps
        is_own = not _is_shipped(config, "env") if config.acts else has_own_log
        job = rules.Job(actions, config.acts, spec, config.env.count, _is_plain(config), is_own)
        chosen |= {f"algo.{key}": x for key, x in rules.algorithm_settings(settings, fixed, job).items()}
        if spec and not config.init_from:
            fixed = [key.split(".")[1] for key in self.typed if key.startswith("net.")] + settings.net.changed()
            chosen |= {f"net.{key}": x for key, x in rules.net_for_spaces(settings, fixed, spec).items()}
        return chosen

    def _is_open(self, key: str) -> bool:
        return key not in self.typed and not self.config.changed(key)


def _is_recipe(config: "Config") -> bool:
    """A shipped experiment, or a paper's preset, which unlike an algorithm's own file names no class."""
    algo = CONF / "algo" / f"{config.algo['name']}.yaml"
    return _is_shipped(config, "experiment") or (algo.is_file() and "\n  _target_:" not in algo.read_text("utf-8"))


def _is_shipped(config: "Config", group: str) -> bool:
    return (CONF / group / f"{config.choices.get(group)}.yaml").is_file()


def _is_plain(config: "Config") -> bool:
    mixes_a_log = config.data and config.acts
    return is_built_in(config.algorithm) and not (mixes_a_log or config.init_from or config.replay.hindsight)


def _is_published(data: dict[str, Any]) -> bool:
    return data["_target_"] in PUBLISHED_SOURCES or str(data.get("id")).startswith(PUBLISHED_ON_MINARI)
