"""What a run folder already holds, and whether this command may go on with it."""

from typing import Any

from lightsac.core import checkpoint as checkpoints
from lightsac.core.errors import UserError
from lightsac.run import build
from lightsac.run.config import Config, require_resumable, resolve
from lightsac.run.folder import RunFolder


def is_finished(config: Config, folder: RunFolder, members: list[RunFolder]) -> bool:
    if (stored := folder.read_config()) is None:
        if config.seeds and (taken := [member for member in members if member.read_config()]):
            raise UserError(f"{taken[0].path} already holds another run. Pick another run_dir.")
        return False
    results = [member.read_results() for member in members]
    saved_step = max(map(_saved_step, results))
    require_resumable(resolve(stored), config, saved_step)
    alive = [found for found in results if found.get("status") != "failed"]
    finished = bool(alive) and all(found.get("status") == "finished" for found in alive)
    ended_early = finished and alive[0].get("ended_by") and config.steps <= stored["steps"]
    if finished and (ended_early or all(found["steps"] >= config.steps for found in alive)):
        if config.data and {"path", "id"} & config.data.keys():
            before = alive[0]["dataset"]
            require_same_data(folder, before, build.dataset(config, began_with=before).identity())
        return True
    if saved_step and not folder.last.exists():
        raise UserError(f"{folder.last} is gone, so this run cannot go on. Restore it, or pick another run_dir.")
    return False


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


def _saved_step(results: dict[str, Any]) -> int:
    """Format 1 does not say, but counted steps only as it saved."""
    return results.get("saved_step", 0 if results.get("status") == "failed" else results.get("steps", 0))
