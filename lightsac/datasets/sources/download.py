"""Fetching a published file, and telling how long that will take."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm.asyncio import tqdm

from lightsac.core.errors import UserError, notice
from lightsac.core.messages import Activity, activity

PATIENCE = 15.0  # seconds of silence after which a try is given up
RETRIES = 2


def fetch(path: Path, servers: Sequence[str], sha256: str | None) -> None:
    """From the first server that has the file's name. `path` changes only once the whole of it has arrived."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    failures = []
    for server in servers:
        notice(f"Downloading {server}/{path.name}")
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch, activity(f"Downloading {path.name}") as work:
                files = pooch.Pooch(Path(scratch), f"{server}/", {path.name: sha256}, retry_if_failed=RETRIES)
                downloader = pooch.HTTPDownloader(reporting_to(work)(total=1, unit="B"), 1 << 16, timeout=PATIENCE)
                arrived = Path(files.fetch(path.name, downloader=downloader))
                arrived.chmod(path.parent.stat().st_mode & 0o666)  # a temporary file is private, and a cache may not be
                arrived.replace(path)
            return
        except (OSError, ValueError) as error:
            failures.append(f"\n  {server}: {error}")
    raise UserError(
        f"{path.name} cannot be downloaded.{''.join(failures)}\n"
        f"Check the name and the network, or fetch it elsewhere and put it at {path}."
    )


def reporting_to(work: Activity) -> type[tqdm]:
    """The progress bar that pooch and the hub take, which draws nothing."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["file"] = io.StringIO()
            super().__init__(*args, **kwargs)

        def display(self, *args: Any, **kwargs: Any) -> None:
            if self.unit == "B" and self.total:
                work.done = min(self.n / self.total, 1.0)

    return Bar
