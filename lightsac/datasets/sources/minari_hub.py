"""Downloads from the Hugging Face hub, where Minari's datasets are published."""

import os
import shutil
import time

import huggingface_hub as hub
from minari.storage.remotes import DEFAULT_REMOTE

from lightsac.core.errors import UserError, notice
from lightsac.core.messages import activity
from lightsac.datasets.sources.download import reporting_to
from lightsac.datasets.sources.minari_cache import folder_of, install, is_cached, locked, scratch_of

PATIENCE = 15.0  # seconds for the hub's first answer
# By name, since the hub's HTTP client differs between its versions.
NOTHING_REACHED = ("ConnectError", "ConnectTimeout", "OfflineModeIsEnabled")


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
    commit = _latest_commit(id, hub.hf_hub_url(repository, f"{inside}/metadata.json", repo_type="dataset"))
    with locked(id):
        if is_cached(id):
            return
        notice(f"Downloading {id} to {folder_of(id)}")
        scratch = scratch_of(id)
        try:
            with activity(f"Downloading {id}") as work:
                hub.snapshot_download(
                    repository,
                    repo_type="dataset",
                    revision=commit,
                    allow_patterns=f"{inside}/*",
                    local_dir=scratch,
                    tqdm_class=reporting_to(work),
                )
        except Exception as error:
            raise UserError(f"The download of {id} broke off ({_reason(error)}). Run the command again.") from error
        if (incomplete := folder_of(id) / "data").exists():
            kept = incomplete.rename(incomplete.with_name(f"incomplete-{time.time():.0f}"))
            notice(f"{incomplete} held no whole dataset. What it held is now in {kept}.")
        install(id, scratch / inside)
        shutil.rmtree(scratch)


def _latest_commit(id: str, url: str) -> str:
    """`snapshot_download` would ask for it with no time-out and no second try."""
    try:
        with activity(f"Asking the hub for {id}"):
            try:
                commit = hub.get_hf_file_metadata(url, timeout=PATIENCE).commit_hash
            except hub.errors.HfHubHTTPError:  # a busy hub is worth waiting for, and a missing network is not
                commit = hub.get_hf_file_metadata(url, timeout=PATIENCE, retry_on_errors=True).commit_hash
        if commit is None:
            raise ValueError("something other than the hub answered, such as a login page")
    except Exception as error:
        problem = NotDownloadedError(f"{id} is not in {folder_of(id)} and cannot be downloaded ({_reason(error)}).")
        problem.no_network = type(error).__name__ in NOTHING_REACHED
        raise problem from error
    return commit


def _reason(error: Exception) -> str:
    if isinstance(error, hub.errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if isinstance(error, hub.errors.HfHubHTTPError):
        status = error.response.status_code
        meaning = ": the id is wrong, or a proxy hides the dataset" if status in (401, 403, 404) else ""
        return f"the hub answered HTTP {status}{meaning}"
    return str(error).partition("\n")[0] or type(error).__name__
