"""The command line on its way to Hydra."""

import hashlib
import os
import re
import secrets
from datetime import datetime
from itertools import pairwise

import yaml

from lightsac.core.errors import UserError
from lightsac.core.secrets import WITHHELD, is_secret_name, without_secrets

NEW_RUN_DIR = "LIGHTSAC_NEW_RUN_DIR"  # the default of run_dir, which child processes inherit
PATH_KEYS = ("run_dir", "init_from", "data.path")
ONE_OPTION_EACH = ("algo", "env", "data", "net", "experiment")  # Hydra would merge a list, and the last would win


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def for_hydra(argv: list[str]) -> list[str]:
    sweeping = is_sweep(argv)
    words = [word for argument in argv for word in _with_several_logs(argument)]
    return [word if word.startswith("-") else _rewritten(word, sweeping) for word in words]


def names_in(text: str) -> list[str] | None:
    """Of a list such as [a.csv, My Logs/b.csv], unless a file has that very name."""
    if not re.fullmatch(r"\[.*\]", text) or os.path.exists(os.path.expanduser(text)):
        return None
    try:
        names = yaml.load(text, yaml.BaseLoader)  # which gives only texts, lists and mappings
    except yaml.YAMLError:
        return None
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def without_cfg_job(argv: list[str]) -> tuple[list[str], bool]:
    """Hydra would print the config unchecked, with values that the run then fills in or replaces."""
    words = [word for x in argv for word in (x.split("=") if x == "--cfg=job" else [x])]
    for index, pair in enumerate(pairwise(words)):
        if pair in (("--cfg", "job"), ("-c", "job")) and not is_sweep(argv) and not {"-p", "--package"} & set(argv):
            return [word for word in words[:index] + words[index + 2 :] if word != "--resolve"], True
    return argv, False


def is_sweep(argv: list[str]) -> bool:
    return bool({"-m", "--multirun"} & set(argv)) or "sweep" in map(key_of, argv)


def run_dir_in(argv: list[str]) -> str:
    given = [argument.partition("=")[2].strip("'\"") for argument in argv if key_of(argument) == "run_dir"]
    return given[-1] if given else os.environ[NEW_RUN_DIR]


def choose_new_run_dir(argv: list[str]) -> None:
    environment = os.environ
    if "LOCAL_RANK" in environment and NEW_RUN_DIR in environment:
        return  # started by Lightning, as one more rank of the same run
    if "SLURM_JOB_ID" in environment and environment.get("SLURM_JOB_NAME") not in ("bash", "interactive"):
        # The same on every node, and after a requeue.
        name = f"slurm-{environment['SLURM_JOB_ID']}-{hashlib.sha256(repr(argv).encode()).hexdigest()[:6]}"
    elif int(environment.get("WORLD_SIZE", 1)) > 1 and "run_dir" not in map(key_of, argv):
        raise UserError("Each process of this run would make up its own folder. Add run_dir=PATH.")
    else:
        name = new_run_name()
    environment[NEW_RUN_DIR] = f"runs/{name}"


def new_run_name() -> str:
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}"


def _with_several_logs(argument: str) -> list[str]:
    """`data.path` takes whatever names a log."""
    value = argument.partition("=")[2]
    if key_of(argument) != "data" or not re.search(r"\[[^\]]*,", value):
        return [argument]
    if names_in(value) is None:
        raise UserError(f"{argument} is not one list of logs. For a sweep, use -m data=file 'data.path=[A,B],[A,C]'.")
    return ["data=file", f"data.path={value}"]


def _quoted(path: str) -> str:
    """Spaces, brackets and accents in a path are not Hydra's syntax."""
    if os.path.exists(os.path.expanduser(path)):
        path = re.sub(r"(\\*)\$\{", r"\1\1\\${", path)  # the file's own name, and no interpolation
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + "\\" * len(m[2]) + m[2], path) + "'"


def _rewritten(argument: str, sweeping: bool) -> str:
    left, equals, value = argument.partition("=")
    key = key_of(argument)
    if not equals or left.startswith("~") or key.startswith("hydra"):
        return argument
    if key in ONE_OPTION_EACH and re.match(r"\s*\[[^\]]*,", value):
        raise UserError(f"{argument}: a run takes one {key}. For a run with each, use -m {key}={value.strip('[] ')}.")
    is_list = sweeping and key != "run_dir" and "," in value
    if key in ("data.path", "data.id") and (names := names_in(value)) is not None:
        value = f"[{','.join(map(_quoted, names))}]"
    elif key in PATH_KEYS and value != "null" and value[:1] not in ("'", '"') and not is_list:
        value = _quoted(value)
    if key == "callbacks" and value[:1] not in "[{" and not is_list:
        value = f"[{value}]"  # the group holds a list
    # The schema, not Hydra, decides which nested keys exist.
    return f"++{key}={value}" if "." in key and "@" not in key else f"{left}={value}"


def without_secret(argument: str) -> str:
    left, _, value = argument.partition("=")
    return f"{left}={WITHHELD}" if is_secret_name(key_of(argument)) and "${" not in value else without_secrets(argument)
