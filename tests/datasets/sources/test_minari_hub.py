"""Downloads from a loopback mock of the hub."""

import hashlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from threading import Barrier, Event
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from lightsac.core.errors import UserError
from lightsac.datasets.sources import file, local, minari_hub
from lightsac.datasets.sources.minari import load
from lightsac.datasets.sources.minari_cache import folder_of, is_cached
from lightsac.datasets.sources.minari_write import write

ID = "mujoco/hopper/medium-v0"
COMMIT = "c" * 40


@pytest.fixture
def hub(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "published"))
    Path("log.csv").write_text("obs,action,reward,done\n0,0.5,1,0\n1,0.25,2,1\n")
    for id in (ID, "mujoco/hopper/expert-v0"):
        write(file.load("log.csv"), id, "Published")
    root = tmp_path / "published/mujoco"
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.*")}
    state = SimpleNamespace(sent=[], intercept=lambda request: False, release=Event())

    def respond(request):
        path = unquote(urlsplit(request.path).path)
        if state.intercept(request):
            return
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
                for name, body in files.items()
            ]
            return request.reply(200, json.dumps(listing).encode())
        if path.startswith("/api/datasets/farama-minari/mujoco"):
            info = {
                "id": "farama-minari/mujoco",
                "sha": COMMIT,
                "siblings": [{"rfilename": n} for n in files],
            }
            return request.reply(200, json.dumps(info).encode())
        name = path.partition("/datasets/farama-minari/mujoco/resolve/")[2].partition("/")[2]
        if name not in files:
            return request.reply(404)
        state.sent += [name] * (request.command == "GET")
        request.reply(200, files[name], {"ETag": hashlib.sha1(files[name]).hexdigest(), "X-Repo-Commit": COMMIT})

    address = serve(respond)
    settings = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
    settings |= {"HF_HOME": str(tmp_path / "hf"), "MINARI_DATASETS_PATH": str(tmp_path / "minari")}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MINARI_REMOTE", raising=False)
    # The library read its settings when it was imported.
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    yield state
    state.release.set()


@pytest.fixture
def stand_in(monkeypatch):
    """Generating the real one takes a minute."""
    monkeypatch.setattr(local, "load", lambda name: f"local {name}")


def start_job():
    script = f"from lightsac.datasets.sources.minari import load; print(load({ID!r}, 'published').returns())"
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, env=os.environ)


def test_parallel_jobs_download_one_dataset_once(hub):
    both_asked = Barrier(2)

    def hold_first_questions(request):
        if "/resolve/main/" in request.path:
            both_asked.wait(60)

    hub.intercept = hold_first_questions
    jobs = [start_job(), start_job()]
    assert [job.communicate()[0] for job in jobs] == ["[3.]\n"] * 2
    assert sorted(hub.sent) == [f"hopper/medium-v0/data/{name}" for name in ("main_data.hdf5", "metadata.json")]

    hub.intercept = lambda request: request.reply(500) or True
    assert load(ID).id == ID


def test_a_killed_download_leaves_no_dataset_and_the_next_succeeds(hub):
    halfway = Event()

    def stall(request):
        if stalls := request.command == "GET" and request.path.endswith(".hdf5"):
            request.reply(200, bytes(1000), cut=True)
            halfway.set()
            hub.release.wait(60)
        return stalls

    hub.intercept = stall
    with start_job() as job:
        reached = halfway.wait(60)
        job.kill()
    assert reached
    assert not folder_of(ID).exists()

    hub.intercept = lambda request: False
    (folder_of(ID) / "data").mkdir(parents=True)  # as Minari's own broken download leaves it
    (folder_of(ID) / "data/metadata.json").write_text("{")
    assert load(ID).returns().tolist() == [3]
    assert [kept.read_text() for kept in folder_of(ID).glob("incomplete-*/*")] == ["{"]


def test_a_download_that_breaks_off_is_no_reason_for_a_stand_in(hub, stand_in):
    hub.intercept = lambda request: request.path.startswith("/api") and not request.reply(403)
    with pytest.raises(UserError, match="broke off"):
        load(ID)
    assert not is_cached(ID)


@pytest.mark.parametrize("fault", [403, 404, 429, 503, "silence", "login page"])
def test_a_hub_that_answers_badly_is_no_reason_for_a_stand_in(hub, stand_in, monkeypatch, fault):
    def fail(request):
        if fault == "silence":
            hub.release.wait(60)
        else:
            request.reply(200 if fault == "login page" else fault, b"<html>")
        return True

    hub.intercept = fail
    if fault == "silence":
        monkeypatch.setattr(minari_hub, "PATIENCE", 0.4)
    with pytest.raises(UserError, match=r"cannot be downloaded.*Try again later"):
        load(ID)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(hub, stand_in, status):
    faults = [status] * 2
    hub.intercept = lambda request: bool(faults) and not request.reply(faults.pop())
    assert load(ID).returns().tolist() == [3]


@pytest.mark.parametrize("fault", ["offline", "refused"])
def test_without_a_network_only_hopper_medium_has_a_stand_in(hub, stand_in, monkeypatch, capsys, fault):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", fault == "offline")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{revision}/{filename}")
        assert load(ID) == "local hopper-medium"
        assert "LOCAL STAND-IN: lightsac/hopper-medium-v0" in capsys.readouterr().err
        with pytest.raises(UserError, match=r"cannot be downloaded.*allows no stand-in"):
            load(ID, source="published")
        with pytest.raises(UserError, match=r"expert-v0 is not in .* cannot be downloaded"):
            load("mujoco/hopper/expert-v0")


def test_a_run_can_stay_on_the_stand_in_once_the_hub_is_back(hub, stand_in):
    assert load(ID).id == ID
    assert load(ID, source="stand-in") == "local hopper-medium"
    with pytest.raises(UserError, match="stand-in does not apply"):
        load("mujoco/hopper/expert-v0", source="stand-in")


def test_an_id_that_the_hub_lacks_is_refused(hub):
    with pytest.raises(UserError, match="HTTP 404: the id is wrong"):
        load("mujoco/hopper/medum-v0")
