"""Downloads from the Hugging Face hub, where Minari's datasets are published."""

import os
import shutil
from concurrent.futures import Future
from threading import Thread

import huggingface_hub as hub
from minari.storage.remotes import DEFAULT_REMOTE

from lightsac.core.errors import UserError, notice
from lightsac.datasets.readers.minari_metadata import data_folder
from lightsac.datasets.sources.minari_cache import folder_of, install, is_cached, locked, scratch_of
from lightsac.datasets.sources.retries import http_status, is_unreachable, retrying

PATIENCE = 20.0  # seconds for the hub's first answer


class NotDownloadedError(UserError):
    """The hub gave no answer, or would not hand over the dataset."""

    no_network = False  # nothing at all could be reached


def download(id: str) -> None:
    """Minari's own download writes into the final folder, where an interruption leaves a broken dataset."""
    scheme, _, owner = os.environ.get("MINARI_REMOTE", DEFAULT_REMOTE).partition("://")
    if scheme != "hf":
        raise UserError(f"lightsac downloads only from an hf:// MINARI_REMOTE. Run: minari download {id}")
    group, _, inside = f"{id}/data".partition("/")
    repository = f"{owner}/{group}"
    # Asked before the lock, so that parallel jobs without a network do not time out one after another.
    _require_answer(id, hub.hf_hub_url(repository, f"{inside}/metadata.json", repo_type="dataset"))
    with locked(id):
        if is_cached(id):
            return
        notice(f"Downloading {id} to {folder_of(id)}")
        scratch = scratch_of(id)

        def fetch() -> None:
            hub.snapshot_download(repository, repo_type="dataset", allow_patterns=f"{inside}/*", local_dir=scratch)
            if data_folder(scratch / inside) is None:
                raise ConnectionError("the hub did not send all its files")

        try:
            retrying(fetch, _reason)
        except Exception as error:  # the types differ between the hub's HTTP clients
            raise UserError(f"The download of {id} broke off ({_reason(error)}). Run the command again.") from error
        shutil.rmtree(folder_of(id) / "data", ignore_errors=True)  # what another tool's broken download left
        install(id, scratch / inside)
        shutil.rmtree(scratch)


def _require_answer(id: str, url: str) -> None:
    failures: list[Exception] = []
    try:
        retrying(lambda: _ask(url), _reason, failures)
    except Exception as error:
        problem = NotDownloadedError(f"{id} is not in {folder_of(id)} and cannot be downloaded ({_reason(error)}).")
        problem.no_network = all(map(is_unreachable, failures))
        raise problem from error


def _ask(url: str) -> None:
    """In a thread: name look-ups obey no time-out."""
    answer: Future[None] = Future()

    def ask() -> None:
        try:
            # Shorter than the wait below, so that a connection that is never made is told from a slow answer.
            if not hub.get_hf_file_metadata(url, timeout=0.75 * PATIENCE).commit_hash:
                raise ValueError("something other than the hub answered, such as a login page")
            answer.set_result(None)
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    answer.result(PATIENCE)


def _reason(error: Exception) -> str:
    if isinstance(error, hub.errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, TimeoutError):
        return "no answer from the hub in time"
    if status := http_status(error):
        meaning = ": the id is wrong, or a proxy hides the dataset" if status in (401, 403, 404) else ""
        return f"the hub answered HTTP {status}{meaning}"
    return str(error).partition("\n")[0] or type(error).__name__
