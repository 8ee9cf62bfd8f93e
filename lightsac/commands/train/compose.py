"""From the command line to one config per job."""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lightsac.commands.train import arguments, defaults, sweep
from lightsac.commands.train.typos import refuse_typos
from lightsac.core.errors import RunEnded, UserError, did_you_mean
from lightsac.core.migration import current_name
from lightsac.core.paths import CONF, config_options
from lightsac.run.config import Config, documented_keys, resolve
from lightsac.run.folder import RunFolder
from lightsac.settings.algo import EntropySettings

IDENTITIES = (("algo", "_target_"), ("env", "id"), ("data", "_target_"))


@dataclass
class Job:
    """What Hydra calls. An object, because launchers pickle it for other processes."""

    command: str
    only_show: bool = False

    def run(self, composed: DictConfig) -> float:
        hydra_config = HydraConfig.get()
        overrides = list(hydra_config.overrides.task)
        if hydra_config.mode != RunMode.MULTIRUN:
            try:
                if self.only_show:
                    return _show(composed, hydra_config, overrides)
                config = _config(composed, hydra_config, overrides)
                return _train(config, self._to_go_on(config.run_dir))
            except (UserError, RunEnded) as error:
                raise sweep.PastHydra(error) from None
        name = sweep.job_name(overrides, shlex.split(self.command))
        with sweep.as_job(name, hydra_config):
            config = _config(composed, hydra_config, overrides, name)
            in_folder = config.model_copy(update={"run_dir": os.path.join(config.run_dir, name)})
            return _train(in_folder, self._to_go_on(config.run_dir), in_sweep=True)

    def _to_go_on(self, run_dir: str) -> str:
        named = "run_dir" in map(arguments.key_of, shlex.split(self.command))
        return f"lightsac {self.command}" + ("" if named else f" {shlex.quote(f'run_dir={run_dir}')}")


def main(argv: list[str]) -> None:
    defaults.register()
    arguments.choose_new_run_dir(argv)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach this function
    argv, only_show = arguments.without_cfg_job(argv)
    task = Job(shlex.join(argv), only_show)
    before, sys.argv = sys.argv, [sys.argv[0], *arguments.for_hydra(argv)]
    try:
        with sweep.relaying_signals(argv):
            hydra.main(str(CONF), "config", version_base="1.3")(lambda config: task.run(config))()
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_explain(error)) from error
    except sweep.PastHydra as carried:
        raise carried.error from None
    finally:
        sys.argv = before
    if arguments.is_sweep(argv) and not {"--cfg", "-c", "--info", "-i"} & set(argv):
        sweep.print_ending(arguments.run_dir_in(argv))


def _train(config: Config, to_go_on: str, in_sweep: bool = False) -> float:
    from lightsac.run import job

    return job.run(config, to_go_on, in_sweep)


def _show(composed: DictConfig, hydra_config: Any, overrides: list[str]) -> float:
    if composed.get("algo") or composed.get("init_from"):
        composed = OmegaConf.create(_config(composed, hydra_config, overrides, needs_task=False).plain())
    else:
        refuse_typos(OmegaConf.to_container(composed, resolve=True))  # type: ignore[arg-type]
    print(OmegaConf.to_yaml(composed), end="")
    return 0.0


def _config(
    composed: DictConfig, hydra_config: Any, overrides: list[str], job_name: str = "", needs_task: bool = True
) -> Config:
    raw: Any = OmegaConf.to_container(composed, resolve=True)
    if isinstance(raw.get("algo"), dict) and hydra_config.runtime.choices.get("algo"):
        raw["algo"].setdefault("name", hydra_config.runtime.choices["algo"])
    refuse_typos(raw)
    _refuse_overruled_choices(raw, hydra_config, overrides)
    if raw.get("init_from"):
        from lightsac.commands.train.inherit import inherit

        raw = inherit(raw, overrides, RunFolder(os.path.join(str(raw.get("run_dir")), job_name)))
    return resolve(raw, needs_task)


def _refuse_overruled_choices(raw: dict[str, Any], hydra_config: Any, overrides: list[str]) -> None:
    """An experiment is merged after the groups. One that names its own class or task would undo a typed choice."""
    experiment, typed = hydra_config.runtime.choices.get("experiment"), set(map(arguments.key_of, overrides))
    for group, key in IDENTITIES if experiment else ():
        if group in typed and f"{group}.{key}" not in typed and (choice := hydra_config.runtime.choices.get(group)):
            wanted = hydra.compose(hydra_config.job.config_name, [f"{group}={choice}"])[group].get(key)
            if wanted is not None and (found := current_name(str(raw[group].get(key)))) != wanted:
                raise UserError(
                    f"experiment={experiment} sets {group}.{key}={found}, which would overrule {group}={choice}. Move "
                    f"its {group} section to a file {group}/NAME.yaml, and list `- override /{group}: NAME` under "
                    "its defaults."
                )


def _explain(error: Exception) -> str:
    text = str(error).partition("Config search path")[0].strip()
    groups = config_options()
    if found := re.search(r"Could not override '([^']+)'", text):
        known = [*Config.model_fields, *groups]
        nested = [f"algo.{key}" for key in EntropySettings.model_fields] + [key.name for key in documented_keys()]
        same = [key for key in nested if key.endswith(f".{found[1]}")]
        hint = f" Did you mean {' or '.join(same)}?" if same else did_you_mean(found[1], known)
        return f"Unknown key {found[1]}.{hint} Known keys: {', '.join(dict.fromkeys(known))}."
    if found := re.search(r"Could not find 'hydra/\w+/(joblib|submitit|optuna)", text):
        return f"That needs the '{found[1]}' extra. In the lightsac checkout, run: pip install \".[{found[1]}]\""
    if (found := re.search(r"Could not find '(\w+)/([^']+)'", text)) and found[1] in groups:
        group, option = found.groups()
        other = {
            "algo": " For a class of your own, use algo._target_=my_module.MyClass.",
            "env": " For any Gymnasium id, use env.id=ID.",
            "data": " Also: data=minari data.id=ID, data=file data.path=FILE.",
        }
        hint = did_you_mean(option, groups[group])
        return f"There is no {group}={option}.{hint} Options: {', '.join(groups[group])}.{other.get(group, '')}"
    return text.partition("\nSee https")[0]
