"""What a run folder already holds, and whether this command may go on with it."""

from typing import Any

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError
from lightsac.core.keys import flatten, is_under
from lightsac.core.results import Results
from lightsac.core.text import listed
from lightsac.run import build, code
from lightsac.run.config import Config, resolve
from lightsac.run.folder import RunFolder
from lightsac.run.launch import Launch
from lightsac.run.stored_settings import require_resumable
from lightsac.settings.harmless import SCORING_KEYS
from lightsac.settings.options import parse
from lightsac.settings.run import EvalSettings


class OtherCode(UserError):
    """A finished run was trained with other code than the user now has."""


def is_finished(config: Config, launch: Launch, folder: RunFolder, members: list[RunFolder]) -> bool:
    stored = folder.read_config()
    if stored is None:
        taken = [member for member in members if member.read_config()]
        if taken:
            raise UserError(f"{taken[0].path} already holds another run. Pick another run_dir.")
        return False
    if stored["seeds"] and folder.results.exists():
        raise UserError(f"{folder.path} is one of several seeds that train together. Go on with {folder.path.parent}.")
    results = [found for member in members if (found := member.read_results())]
    saved_step = max((found.saved_step for found in results), default=0)
    require_resumable(resolve(stored), config, saved_step)
    alive = [found for found in results if found.status != "failed"]
    finished = len(results) == len(members) and bool(alive) and all(found.status == "finished" for found in alive)
    ended_early = finished and alive[0].ended_by and config.steps <= stored["steps"]
    is_scored = not scores_are_void(stored, config.plain()) or not config.eval.episodes
    if finished and (ended_early or (is_scored and all(found.steps >= config.steps for found in alive))):
        _require_the_same_inputs(config, launch, folder, alive[0])
        return True
    if saved_step and not folder.last.exists():
        raise UserError(f"{folder.last} is gone, so this run cannot go on. Restore it, or pick another run_dir.")
    return False


def scores_are_void(before: dict[str, Any], now: dict[str, Any]) -> bool:
    """Scores are compared only under the same evaluation."""

    def evaluation(config: dict[str, Any]) -> dict[str, Any]:
        complete = config | {"eval": parse(EvalSettings, config["eval"], "eval").model_dump(mode="json")}
        keys = (*SCORING_KEYS, "eval.episodes", "eval.reference")
        return {key: value for key, value in flatten(complete).items() if is_under(key, keys)}

    return evaluation(before) != evaluation(now)


def saved_state(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.last.exists():
        return None
    saved = checkpoints.read(folder.last)
    about = {key: saved["lightsac"][key] for key in ("run", "updates", "threads")}
    return about | {"spec": saved["hyper_parameters"]["spec"]}


def require_same_data(folder: RunFolder, before: dict[str, Any] | None, now: dict[str, Any] | None) -> None:
    if before and now and before["hash"] != now["hash"]:
        raise UserError(
            f"{folder.path} was trained on {before['id']} (hash {before['hash']}), and the data is now {now['id']} "
            f"(hash {now['hash']}). Restore the data, or pick another run_dir."
        )


def _require_the_same_inputs(config: Config, launch: Launch, folder: RunFolder, results: Results) -> None:
    """Or the scores of a finished run would pass for those of other data, or of other code."""
    if config.data and results.dataset and {"path", "id"} & config.data.keys():
        saved = saved_state(folder)
        before = results.dataset.model_dump()
        now = build.dataset(config, None, before, build.spec_in(saved), launch.objects)
        require_same_data(folder, before, now.identity())
    if any(config.objects.values()) and not (launch.objects.given or launch.objects.callbacks):
        return  # its code is not at hand
    edited = code.changed_modules(results.code, code.code_of(config, launch.objects))
    if edited:
        raise OtherCode(
            f"{folder.path} finished before {listed(edited, 4)} changed, so its scores are not those of this code. "
            "Pick another run_dir to train anew."
        )
