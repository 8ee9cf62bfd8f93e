"""lightsac dashboard: a W&B workspace with the scores first, and then whatever the runs log."""

import argparse
from typing import Any

from lightsac.core.errors import UserError, require
from lightsac.run.loggers import has_wandb_key

# What every algorithm logs. W&B makes the panels of each algorithm's own metrics, a user's too.
SECTIONS = {
    "Returns and speed": [
        "eval/return_mean",
        "eval/return_std",
        "eval/success_rate",
        "train/return",
        "speed/steps_per_second",
    ],
    "Offline scores": ["eval/normalized_score", "holdout/td_error", "holdout/action_error"],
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
        for index, (title, metrics) in enumerate(SECTIONS.items())
    ]
    settings = spaces.WorkspaceSettings(x_axis="step")
    return spaces.Workspace(
        entity=entity, project=project, name=name, sections=sections, settings=settings, auto_generate_panels=True
    )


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
        print("  Then a panel for every other metric that a run logs, in sections such as critic and policy.")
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
