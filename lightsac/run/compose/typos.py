"""Mistyped keys are answered before PyTorch is imported, which takes seconds. The full check follows."""

import re
from typing import Any

from lightsac.core.errors import UserError, did_you_mean
from lightsac.run.compose.defaults import algorithm_files
from lightsac.run.config import resolve_data, unresolved
from lightsac.settings.net import Net
from lightsac.settings.options import unknown_key
from lightsac.settings.rewards import Rewards
from lightsac.settings.trainer import INSTEAD, TRAINER_KEYS


def refuse_typos(raw: dict[str, Any]) -> None:
    config = unresolved(raw)
    for key in config.trainer.keys() - {*TRAINER_KEYS, *INSTEAD}:
        if hint := did_you_mean(key, TRAINER_KEYS, cutoff=0.8):
            raise UserError(f"Unknown key trainer.{key}.{hint}")
    if str((config.data or {}).get("_target_")).startswith("lightsac.datasets.sources."):
        resolve_data(config.data)
    files = {f"lightsac.{name}": file.read_text("utf-8") for name, file in algorithm_files().items()}
    if (own := files.get(str(config.algo.get("_target_")))) is None:
        return  # only a user's class knows its keys
    # Another algorithm's key is no typo, and the full check can say why this one lacks it.
    anywhere = {key for text in files.values() for key in re.findall(r"(?m)^  (\w+):", text)} | {"name"}
    for section, shared in {"algo": {}, "net": Net.model_fields, "rewards": Rewards.model_fields}.items():
        for key in getattr(config, section).keys() - anywhere - shared.keys():
            listed = re.search(rf"(?m)^{section}:\n((?:  .*\n)*)", own)
            known = [*shared, *re.findall(r"(?m)^  ([a-z]\w*):", listed[1] if listed else "")]
            raise UserError(unknown_key(f"{section}.{key}", list(dict.fromkeys(known))))
