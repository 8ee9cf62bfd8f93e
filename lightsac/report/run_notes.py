"""What a reader should know about the runs behind a figure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from lightsac.core.keys import flatten
from lightsac.core.results import CodeRecord
from lightsac.report.groups import SeedGroup
from lightsac.report.hyperparameters import varying_keys
from lightsac.report.runs import LoggedRun
from lightsac.report.text_output import first_few


def notes_on_runs(groups: Sequence[SeedGroup]) -> list[str]:
    """Each remark once, with the groups that it concerns, or with their task if it concerns all on it."""
    concerned: dict[tuple[str, str], dict[SeedGroup, None]] = defaultdict(dict)
    notes = []
    for group in groups:
        versions = [{package: str(number) for package, number in run.results.versions.items()} for run in group.runs]
        if mixed := varying_keys(versions):
            notes.append(f"{group.label} on {group.task_name} mixes versions of {', '.join(mixed)}.")
        for run in group.runs:
            for remark in remarks(run):
                concerned[remark][group] = None
    on_task = Counter(group.task for group in groups)
    for (what, why), some in concerned.items():
        spared = on_task - Counter(group.task for group in some)
        names = dict.fromkeys(f"{g.label} on {g.task_name}" if spared[g.task] else g.task_name for g in some)
        notes.append(f"{what} ({first_few(list(names))}): {why.removesuffix('.')}.")
    return notes + list(notes_on_code(groups))


def notes_on_code(groups: Sequence[SeedGroup]) -> Iterator[str]:
    """Where nothing but the user's own code keeps runs apart."""
    alike = defaultdict(list)
    for group in groups:
        settings = tuple(item for item in group.settings.items() if item[0] != "code")
        alike[group.task_name, group.algo, group.step_unit, settings].append(group)
    for (task, algo, *_), versions in alike.items():
        if len(versions) > 1:
            records = [group.runs[0].results.code or CodeRecord() for group in versions]
            changed = varying_keys([record.modules for record in records])
            where = f" ({first_few(changed)})" if changed else ""
            yield (
                f"{algo} on {task} was trained with {len(versions)} versions of your own code{where}, which are kept "
                "apart. If the change does not matter, pool them with --ignore code."
            )


def remarks(run: LoggedRun) -> Iterator[tuple[str, str]]:
    results = run.results
    if data := results.dataset:
        for requirement in data.unmet_requirements:
            yield "A requirement of the data is not met", requirement
        asked = flatten(run.config).get("data.id")
        if data.source == "local" and asked not in (None, data.id):
            yield f"Not trained on {asked}", "generated data stood in, so these scores say nothing about that dataset"
    if aids := run.config.get("scored_after"):
        yield "Scored apart", f"that version of lightsac scored the rewards after {aids[0]}, and not the task's own"
    if results.normalized_score_note not in (None, "no reference returns"):  # most tasks have none
        yield "No normalised score", str(results.normalized_score_note)
    if run.ended_early:
        yield "Some seeds ended early", f"{results.ended_by} ended them, and their last evaluation counts"
    if run.finished and results.env and results.return_mean is None:
        yield "No return", "some seeds were never evaluated. --metric train/return shows an online run's training"
