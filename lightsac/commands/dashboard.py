"""lightsac dashboard: a W&B workspace with a section for each algorithm."""

import argparse
from typing import Any

from lightsac.core.errors import UserError, require
from lightsac.run.loggers import has_wandb_key

_SOFT = ["critic/loss", "critic/q", "policy/loss", "policy/entropy"]
_VALUE = ["value/loss", "value/v"]
# Each section, with the algorithm whose runs log its metrics.
SECTIONS = {
    "Returns and speed": (
        "sac",
        ["eval/return_mean", "eval/return_std", "eval/success_rate", "train/return", "speed/steps_per_second"],
    ),
    "Offline scores": ("cql", ["eval/normalized_score", "holdout/td_error", "holdout/action_error"]),
    "SAC, RLPD, DroQ": ("sac", [*_SOFT, "temperature/alpha", "critic/td_error"]),
    "SAC with V": ("sac_v", [*_SOFT, *_VALUE, "temperature/alpha"]),
    "MME": ("mme", [*_SOFT, *_VALUE]),
    "DEMME-SAC": ("demme", [*_SOFT, *_VALUE, "entropy_critic/q", "entropy_value/v", "explorer/entropy"]),
    "CQL, Cal-QL": (
        "cql",
        [
            "critic/td_loss",
            "critic/penalty",
            "critic/gap",
            "critic/q",
            "lagrange/weight",
            "temperature/alpha",
        ],
    ),
    "PPO": ("ppo", ["policy/loss", "policy/entropy", "policy/clip_fraction", *_VALUE]),
    "BC": ("bc", ["policy/loss"]),
    "TD3+BC": ("td3_bc", ["critic/loss", "critic/q", "policy/cloning_error"]),
    "IQL": ("iql", ["critic/loss", "critic/q", "policy/loss", *_VALUE]),
}


def workspace(entity: str, project: str, name: str) -> Any:
    spaces = require("wandb_workspaces.workspaces", "wandb")
    panels = require("wandb_workspaces.reports.v2", "wandb")
    sections = [
        spaces.Section(
            name=title,
            is_open=index == 0,
            panels=[panels.LinePlot(title=m, x="step", y=[m]) for m in metrics],
        )
        for index, (title, (_, metrics)) in enumerate(SECTIONS.items())
    ]
    return spaces.Workspace(entity=entity, project=project, name=name, sections=sections)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac dashboard", description="Create a W&B workspace for lightsac's metrics.")
    parser.add_argument("--project", default="lightsac")
    parser.add_argument("--entity", help="default: your W&B account's")
    parser.add_argument("--name", default="lightsac", help="of the saved view")
    parser.add_argument("--dry-run", action="store_true", help="print the workspace, without contacting W&B")
    options = parser.parse_args(argv)

    if options.dry_run:
        built = workspace(options.entity or "(your entity)", options.project, options.name)
        print(f"Workspace {built.name} in {built.entity}/{built.project}, with step on every x-axis")
        for section in built.sections:
            print(f"  {section.name}: {', '.join(panel.title for panel in section.panels)}")
        return
    wandb = require("wandb", "wandb")
    if not has_wandb_key():
        raise UserError("Creating a workspace needs a W&B account. Run `wandb login`, or add --dry-run.")
    try:
        saved = workspace(options.entity or wandb.Api().default_entity, options.project, options.name).save()
    except wandb.errors.Error as error:
        raise UserError(
            f"W&B refused the workspace: {error}. Check --entity and --project, which must exist."
        ) from error
    print(saved.url)
