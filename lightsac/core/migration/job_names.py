"""Up to format 2, a harmless key became part of a job's name if Hydra spelled its value otherwise than it was typed."""

from collections.abc import Iterator
from itertools import combinations

import yaml

MOST_AT_ONCE = 4
YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def once_in_names(config_text: str, typed_now: dict[str, str]) -> Iterator[dict[str, str]]:
    """The sets of such keys and values that the folder of this config may be named after."""
    config = yaml.load(config_text, YAML_LOADER)
    if not isinstance(config, dict) or "choices" in config:
        return
    stored = {
        "compile": str(config.get("compile")),
        "callbacks": f"[{','.join(config.get('callbacks') or {})}]",
        "trainer.max_time": str((config.get("trainer") or {}).get("max_time")).replace(":", "\\:"),
    }
    if str((config.get("data") or {}).get("_target_")).endswith("d4rl.load"):
        stored["data.source"] = "published"  # which sweep=cql-d4rl set
    candidates = {*stored.items(), *typed_now.items()}
    for count in range(1, MOST_AT_ONCE + 1):
        for chosen in combinations(candidates, count):
            yield dict(chosen)
