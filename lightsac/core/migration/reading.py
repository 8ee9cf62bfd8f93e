"""How formats 1 and 2 read a log. A run resumes only while its log gives the same hash."""

from typing import Any

# The rules of reading that came after each format.
RULES_SINCE = {
    1: [
        "time_column", "false_step", "outages", "running_on", "masks", "narrow_patterns", "mixed_folders", "lerobot",
    ],
    2: [
        "sentinels", "fixed_step", "normalised_actions", "action_observed", "turns", "resets", "unfit_times",
        "rare_times", "rounded_clock", "joins", "padding", "hidden_sheets", "late_keys", "lerobot_done",
    ],
}  # fmt: skip


def migrate_config(config: dict[str, Any], version: int) -> None:
    data = config.get("data") or {}
    if data.get("_target_") == "lightsac.datasets.sources.d4rl.load":
        data.pop("source", None)  # it never had an effect
    if data.get("_target_") == "lightsac.datasets.sources.file.load":
        data["rules_off"] = [rule for since, rules in RULES_SINCE.items() if since >= version for rule in rules]
        data["cameras"] = []


def migrate_checkpoint(checkpoint: dict[str, Any], version: int) -> None:
    """The config within it says all that there is to say."""
