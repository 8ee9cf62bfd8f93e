import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from lightsac.core.errors import UserError
from lightsac.core.messages import Activity
from lightsac.datasets.sources import d4rl, download, ogbench

NAME, FILE = "hopper-medium-replay-v2", "hopper_medium_replay-v2.hdf5"
CACHED = Path("cache/d4rl") / FILE


@pytest.fixture
def servers(serve, monkeypatch, empty_caches):
    """The official server and the mirror, each of which behaves as this dict says."""
    observations = np.array([[0.0], [1], [2], [100], [101], [102]])
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.update(observations=observations, next_observations=observations + 1, rewards=np.ones((6, 1)))
        file.update(actions=np.full((6, 3), 0.5), terminals=np.eye(6)[2], timeouts=np.zeros(6))
        file.update({"infos/qpos": np.zeros((6, 2)), "metadata/algorithm": "SAC"})
    body = buffer.getvalue()
    state = {"official": "works", "mirror": "works", "requests": []}

    def respond(request):
        _, server, name = request.path.split("/")
        state["requests"].append(server)
        if state[server] == "refuses" or name != FILE:
            return request.reply(403)
        request.reply(200, body[::-1] if state[server] == "lies" else body, cut=state[server] == "breaks")

    address = serve(respond)
    monkeypatch.setattr(d4rl, "SERVERS", (f"{address}/official", f"{address}/mirror"))
    monkeypatch.setitem(d4rl.CHECKSUMS, NAME, hashlib.sha256(body).hexdigest())
    return state


def test_a_file_is_downloaded_once_and_read_as_d4rl(servers):
    with ThreadPoolExecutor(3) as pool:
        log, *_ = pool.map(d4rl.load, [NAME] * 3)
    assert servers["requests"] == ["official"]
    assert (log.id, log.source, log.env) == (f"d4rl/{NAME}", "d4rl", "Hopper-v4")
    assert log.reference == (-20.272305, 3234.3)
    assert log.action_space == spaces.Box(-1, 1, (3,))
    assert log.next_observation[log.usable()].ravel().tolist() == [1, 2, 3, 101, 102, 103]
    assert log.notes == ["The last 3 rows have no end flag, and are kept as a truncated episode."]


@pytest.mark.parametrize("fault", ["refuses", "breaks", "lies"])
def test_the_mirror_follows_a_fault(servers, fault):
    servers["official"] = fault
    assert len(d4rl.load(NAME)) == 6
    assert servers["requests"] == ["official", "official", "mirror"]


def test_nothing_is_kept_and_nothing_stands_in_when_both_fail(servers):
    servers.update(official="refuses", mirror="lies")
    with pytest.raises(UserError, match=rf"(?s)403.*SHA256.*put it at .*{FILE}"):
        d4rl.load(NAME)
    assert [path.suffix for path in CACHED.parent.iterdir()] in ([], [".lock"])


def test_a_damaged_cache_is_refused(servers):
    d4rl.load(NAME)
    CACHED.write_bytes(CACHED.read_bytes() + b"\0")
    with pytest.raises(UserError, match="SHA-256 differs"):
        d4rl.load(NAME)


def test_a_download_tells_how_far_it_is():
    work = Activity("Downloading")
    download.reporting_to(work)(total=200, unit="B", mininterval=0).update(50)
    assert work.done == 0.25


def test_an_ogbench_file_that_was_cut_short_is_fetched_again(serve, monkeypatch):
    package = pytest.importorskip("ogbench")
    np.savez(buffer := io.BytesIO(), observations=np.zeros(100))
    whole, cut = buffer.getvalue(), [True]
    monkeypatch.setattr(package.utils, "DATASET_URL", serve(lambda request: request.reply(200, whole, cut=cut[0])))
    archive = Path("cube-single-play-v0.npz")
    archive.write_bytes(whole[:99])  # as the package's own download leaves it
    with pytest.raises(UserError, match="cannot be downloaded"):
        ogbench.load(ogbench.EXAMPLE, ".")
    assert archive.read_bytes() == whole[:99]
    cut[0] = False
    with pytest.raises(UserError, match=r"cannot be read.*actions"):
        ogbench.load(ogbench.EXAMPLE, ".")
    assert archive.read_bytes() == whole


def test_an_unknown_name_gets_a_suggestion(servers):
    with pytest.raises(UserError, match="Did you mean hopper-medium-v2"):
        d4rl.load("hopper-medium-v0")
