"""A log in the cache is the log in memory, and a run cannot tell where its data lies."""

import errno
import os
import shutil
import signal
import threading
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pyarrow as pa
import pytest
import torch
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from pyarrow import parquet

import lightsac
from lightsac.core import lazy, tree
from lightsac.core.batch import each
from lightsac.core.errors import UserError
from lightsac.datasets import cache, dataset, log_file
from lightsac.datasets.audit.facts import audit
from lightsac.datasets.audit.survey import survey, survey_facts
from lightsac.datasets.dataset import Dataset
from lightsac.datasets.log_storage import LogStorage
from lightsac.datasets.readers.pipeline import LogReader
from lightsac.datasets.sources import file, load_log
from lightsac.settings.data import FileSettings
from lightsac.settings.replay import ReplaySettings
from lightsac.tables.column_names import Undecided
from tests.helpers import GPU

CPU = torch.device("cpu")
EPISODES, LENGTH = 6, 10
PARTS = {"observation": {"camera": "camera", "state": "state"}, "next_observation": None}
BOTH = PARTS | {"next_observation": {"camera": "next_camera", "state": "next_state"}}


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIGHTSAC_CACHE", "cache")
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 20_000)


@pytest.fixture
def no_memory(monkeypatch):
    def from_now_on():
        monkeypatch.setattr(cache, "is_too_large", lambda size: True)
        monkeypatch.setattr(dataset, "free_bytes", lambda device: 0)

    return from_now_on


def steps(seed=0, side=20, episodes=EPISODES):
    rng, rows = np.random.default_rng(seed), episodes * LENGTH
    seen = {
        "camera": rng.integers(0, 256, (episodes, LENGTH + 1, side, side, 3), np.uint8),
        "state": rng.normal(size=(episodes, LENGTH + 1, 3)),
    }
    arrays = {name: x[:, :-1].reshape(rows, *x.shape[2:]) for name, x in seen.items()}
    arrays |= {f"next_{name}": x[:, 1:].reshape(rows, *x.shape[2:]) for name, x in seen.items()}
    episode = np.arange(rows) // LENGTH
    ends = (np.arange(rows) % LENGTH == LENGTH - 1) & (episode % 2 == 0)
    rest = {"actions": rng.uniform(-1, 1, (rows, 2)), "rewards": rng.normal(size=rows)}
    return arrays | rest | {"terminated": ends, "episode": episode}


def saved(kind, arrays):
    if kind == "memory":
        return arrays
    if kind == "npz":
        np.savez_compressed("log.npz", **arrays)
    elif kind == "hdf5":
        with h5py.File("log.hdf5", "w") as hdf:
            for name, values in arrays.items():
                hdf.create_dataset(name, data=values, compression="gzip")
    elif kind == "parquet":
        columns = {
            name: pa.FixedShapeTensorArray.from_numpy_ndarray(x) if x.ndim > 2 else x for name, x in arrays.items()
        }
        columns = {name: list(x) if getattr(x, "ndim", 1) == 2 else x for name, x in columns.items()}
        parquet.write_table(pa.table(columns), "log.parquet", row_group_size=25)
    elif kind == "h5":  # robomimic's
        with h5py.File("log.h5", "w") as hdf:
            for episode in range(EPISODES):
                for name in arrays.keys() - {"episode"}:
                    hdf[f"data/demo_{episode}/{name}"] = arrays[name][arrays["episode"] == episode]
    else:
        seen = {"camera": spaces.Box(0, 255, (20, 20, 3), np.uint8), "state": spaces.Box(-9, 9, (3,), np.float64)}
        Path("log.minari").mkdir()
        storage = MinariStorage.new(Path("log.minari/data").absolute(), spaces.Dict(seen), spaces.Box(-1, 1, (2,)))
        for episode in range(EPISODES):
            one = {name: x[arrays["episode"] == episode] for name, x in arrays.items()}
            observations = {name: np.concatenate([one[name], one[f"next_{name}"][-1:]]) for name in seen}
            flags = {"terminations": one["terminated"], "truncations": np.zeros(LENGTH, bool)}
            buffer = EpisodeBuffer(observations=observations, actions=one["actions"], rewards=one["rewards"], **flags)
            storage.update_episodes([buffer])
        storage.update_metadata({"minari_version": "0.5.3"})
    return f"log.{kind}"


def assert_same(log, other):
    ours, theirs = log_file.arrays_of(log), log_file.arrays_of(other)
    assert list(ours) == list(theirs)
    for place in ours:
        np.testing.assert_array_equal(np.asarray(ours[place]), np.asarray(theirs[place]), str(place), strict=True)
    assert audit(log) == audit(other) and log.names == other.names
    assert (log.observation_space, log.action_space) == (other.observation_space, other.action_space)
    assert Dataset(log).hash == Dataset(other).hash and Dataset(log).spec.to_dict() == Dataset(other).spec.to_dict()


def entries():
    return sorted(path.name for path in Path("cache/logs").iterdir() if path.is_dir() and path.name != "facts")


@pytest.mark.parametrize("kind", ["npz", "hdf5", "parquet", "h5", "minari", "memory"])
def test_each_format_gives_the_same_log_from_the_cache_with_each_frame_once(kind, no_memory):
    arrays = steps()
    source, settings = saved(kind, arrays), {} if kind == "minari" else {"columns": BOTH}
    held = load_log(source, **settings)
    np.testing.assert_array_equal(held.next_observation["camera"], arrays["next_camera"])
    assert not Path("cache/logs").exists()
    no_memory()
    cached = load_log(source, **settings)
    assert_same(cached, held)
    assert all(isinstance(array, lazy.LazyArray) for _, array in tree.leaves(cached.observation))
    for log in (held, cached):
        cameras = [lazy.as_lazy(x["camera"]) for x in (log.observation, log.next_observation)]
        frames = {getattr(part, "path", id(part)): len(part) for camera in cameras for part in camera.parts}
        assert sum(frames.values()) == EPISODES * (LENGTH + 1)
    assert set(Path("cache").absolute().rglob("*.bin")) == {part.path for part in log_file.files_of(cached)}


@pytest.mark.parametrize("missing", ["previous", "cut"])
def test_a_shuffled_table_with_dead_cells_reads_the_same_from_the_cache(missing, no_memory):
    rng, rows = np.random.default_rng(0), 3000
    level, spectrum = rng.normal(size=rows), rng.normal(size=(rows, 5))
    level[[7, 900]], spectrum[40, 2], spectrum[2000, 1] = (np.nan, -9999), np.nan, -9999
    columns = {"step": np.arange(rows) % 100, "episode": np.arange(rows) // 100, "level": level, "flow": level * 2}
    columns |= {"spectrum": list(spectrum), "mode": rng.choice(["eco", "max"], rows), "valve": rng.uniform(size=rows)}
    parquet.write_table(pa.table(columns).take(rng.permutation(rows)), "log.parquet")
    roles = {"observation": ["level", "before", "spectrum", "mode"], "action": "valve"}
    settings = {"columns": roles, "missing": missing, "derive": {"before": "lag(flow)", "reward": "-abs(lead(level))"}}
    held = load_log("log.parquet", **settings)
    no_memory()
    assert_same(load_log("log.parquet", **settings), held)
    assert any("spectrum[1] holds -9999" in note for note in held.notes)


def test_lerobot_videos_are_decoded_once_at_any_size_and_belong_to_the_key(no_memory, monkeypatch):
    pytest.importorskip("av")
    folder = shutil.copytree(Path(__file__).parent / "lerobot/v2", "robot")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        decoded = load_log(folder, resize=24)
    assert not entries()
    held = load_log(folder, resize=24)
    assert len(entries()) == 1 and not log_file.files_of(held)
    assert_same(held, decoded)
    assert "observation.state[0]" in [column["name"] for column in audit(held)["ranges"]]
    no_memory()
    monkeypatch.setattr(LogReader, "_from_the_tables", None)
    assert_same(load_log(folder, resize=24), decoded)
    first = min(Path(folder).rglob("*.mp4"))
    first.write_bytes(b"")
    with pytest.raises(UserError, match=first.name):
        load_log(folder, resize=24)


def test_the_resized_frames_of_a_large_minari_dataset_are_cached_too(no_memory):
    source = saved("minari", steps())
    held = load_log(source, resize=10)
    no_memory()
    cached = load_log(source, resize=10)
    assert_same(cached, held)
    small = {part.path: part.shape for part in log_file.files_of(cached) if len(part.shape) > 2}
    assert list(small.values()) == [(EPISODES * (LENGTH + 1), 10, 10, 3)]


def test_a_first_look_at_a_large_log_leaves_out_its_arrays(no_memory):
    arrays = steps()
    no_memory()
    facts = survey_facts(survey(FileSettings(path=saved("hdf5", {"top": arrays["camera"], "load": arrays["rewards"]}))))
    assert [signal["name"] for signal in facts["signals"]] == ["load"]
    assert facts["warnings"] == ["top is not shown. It is too large for memory."]


def test_training_takes_the_cache_that_inspect_built_and_still_stops_at_a_doubt(no_memory):
    arrays = steps()
    arrays["state"][43, 1] = -9999
    settings = FileSettings(path=saved("npz", arrays), columns=PARTS)
    no_memory()
    assert "-9999" in file.read(settings, only_looking=True).warnings[0]
    with pytest.raises(Undecided, match=r"^log.npz, row 43 .* -9999"):
        file.read(settings)
    assert len(entries()) == 1


def test_a_faulty_cell_is_named_and_leaves_no_cache(no_memory):
    arrays = steps()
    arrays["state"][43, 1] = np.inf
    no_memory()
    with pytest.raises(UserError, match=r"row 43 .*column state\[1\]"):
        load_log(saved("npz", arrays), columns=PARTS)
    assert not entries()


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (lightsac.IQL, {"n_step": 3, "net": {"frames": 3}}),
        (lightsac.SAC, {"net": {"memory": "gru", "unroll": 3, "burn_in": 2}}),
        (lightsac.CalQL, {}),
        (lightsac.ReBRAC, {}),
    ],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
def test_both_storages_give_the_same_batches(algorithm, settings, device, no_memory):
    source = saved("npz", steps())

    def batch():
        data = Dataset(load_log(source, columns=BOTH))
        model = algorithm(data.spec, **settings).to(device)
        sampler = data.sampler(model, [3], model.device, ReplaySettings(), ~data.held_out(0.3))
        return sampler.replay, sampler.sample(200), torch.cat([*sampler.replay.pieces("vector")])

    def same(ours, theirs):
        assert torch.equal(ours, theirs) and ours.stride() == theirs.stride()

    table, *expected = batch()
    no_memory()
    storage, *found = batch()
    assert isinstance(storage, LogStorage) and not isinstance(table, LogStorage)
    each(same, found[0], expected[0])
    same(found[1], expected[1])


def test_masks_and_wide_choices_come_from_the_log_as_from_a_table(no_memory):
    rng = np.random.default_rng(0)
    seen = spaces.Dict({"observation": spaces.Discrete(50), "action_mask": spaces.MultiBinary(40)})
    now, then = (
        {"observation": rng.integers(50, size=30), "action_mask": rng.integers(2, size=(30, 40))} for _ in "ab"
    )
    ends = np.arange(30) % 10 == 9
    log = lightsac.Log("x", "memory", seen, spaces.Discrete(40), now, np.arange(30), np.ones(30), then, ends, ends)
    rows, data = torch.tensor([[3, 29, 0, 3]]), Dataset(log)
    expected = data.replay(np.ones(3, bool), CPU).read(rows)
    no_memory()
    torch.testing.assert_close(data.replay(np.ones(3, bool), CPU).read(rows), expected, rtol=0, atol=0)


@pytest.mark.parametrize(("observed", "seeds"), [("{camera:camera,state:state}", "seed=0"), ("state", "seeds=[0,1]")])
def test_a_run_resumes_from_one_storage_to_the_other_with_the_same_bits(observed, seeds, monkeypatch):
    words = [f"data.path={saved('hdf5', steps())}", f"data.columns.observation={observed}", seeds]
    words += [
        "data=file",
        "data.columns.next_observation=null",
        "algo.batch_size=8",
        "net.hidden=[16]",
        "compile=false",
        "eval.every=2",
    ]

    def weights(folder, steps):
        lightsac.train("iql", *words, steps=steps, run_dir=folder)
        return torch.load(f"{folder}/checkpoints/last.ckpt", weights_only=True)["state_dict"]

    expected = weights("whole", 6)
    weights("parts", 2)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "is_too_large", lambda size: True)
        patch.setattr(dataset, "free_bytes", lambda device: 0)
        weights("parts", 4)
    assert len(entries()) == 1
    torch.testing.assert_close(weights("parts", 6), expected, rtol=0, atol=0)


def test_the_cache_follows_content_and_settings_and_mends_itself(no_memory, monkeypatch):
    no_memory()
    source, reads, read = saved("npz", steps()), [], LogReader._from_the_tables
    monkeypatch.setattr(LogReader, "_from_the_tables", lambda *given: reads.append(1) or read(*given))
    first = Dataset(load_log(source, columns=PARTS))
    Path("copy").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(Dataset, "_one_pass", None)
        assert Dataset(load_log(shutil.copy(source, "copy"), columns=PARTS)).hash == first.hash
    assert len(reads) == 1
    os.truncate(log_file.files_of(first.log)[0].path, 100)
    with pytest.raises(UserError, match="gone or cut short"):
        np.asarray(first.log.observation["camera"])
    assert Dataset(load_log(source, columns=PARTS)).hash == first.hash and len(reads) == 2
    assert len(load_log(source, columns=PARTS, time_limit=5).returns()) == 2 * EPISODES
    assert Dataset(load_log(saved("npz", steps(seed=1)), columns=PARTS)).hash != first.hash
    assert len(entries()) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_build_leaves_nothing_that_is_used(no_memory, monkeypatch):
    source = saved("npz", steps())
    expected = load_log(source, columns=PARTS)
    no_memory()
    child = os.fork()
    if not child:
        try:
            monkeypatch.setattr(log_file, "write", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            load_log(source, columns=PARTS)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL and entries() == ["partial"]
    assert_same(load_log(source, columns=PARTS), expected)
    assert len(entries()) == 1 and "partial" not in entries()


def test_a_second_reader_waits_for_the_first():
    arrays, builds, logs = steps(), [], []

    def read():
        builds.append(1)
        time.sleep(0.2)
        return load_log(arrays, columns=PARTS)

    def load():
        logs.append(cache.cached_log("log", [], lambda: "content", 0, read))

    threads = [threading.Thread(target=load) for _ in range(2)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert len(builds) == 1
    assert_same(*logs)


def test_a_full_disk_is_named_before_the_source_is_read_and_also_midway(no_memory, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = saved("npz", steps())
    no_memory()
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"no room .*0\.1 GB is free.*LIGHTSAC_CACHE"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
        patch.setattr(cache, "digest_of_files", None)
        load_log(source, columns=PARTS)
    monkeypatch.setattr(lazy.Collector, "add", full)
    with pytest.raises(UserError, match="no room"):
        load_log(source, columns=PARTS)
    assert not entries()


@pytest.mark.parametrize(("is_cached", "most"), [(False, 1.5), (True, 0.25)])
def test_reading_pictures_holds_one_copy_or_none(is_cached, most, no_memory, monkeypatch):
    arrays = steps(side=32, episodes=400)
    np.savez("log.npz", **arrays)
    monkeypatch.setattr(cache, "described", lambda spaces: [])
    if is_cached:
        no_memory()
    np.savez("first.npz", **steps(side=32))
    load_log("first.npz", columns=BOTH)  # what a process does only once, such as importing, is no copy of the pictures
    tracemalloc.start()
    load_log("log.npz", columns=BOTH)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most * arrays["camera"].nbytes


def test_logs_are_drawn_by_their_weights():
    arrays = steps() | {"rewards": np.repeat([0.0, 1, 1, 1, 1, 2], LENGTH)}
    log = load_log(arrays, columns={"observation": "state", "next_observation": "next_state"})
    data = Dataset(replace(log, origin=log.reward.astype(int), weights=[3, 1, 0]))
    sampler = data.sampler(lightsac.BC(data.spec), [0, 1], CPU, ReplaySettings())
    for rows in sampler.uniform_rows(4000):
        assert (rows < LENGTH).float().mean() == pytest.approx(0.75, abs=0.03)
        assert rows.unique().tolist() == list(range(5 * LENGTH))
    with pytest.raises(UserError, match="Log 1 of"):
        data.sampler(lightsac.BC(data.spec), [0], CPU, ReplaySettings(), np.arange(EPISODES) > 0)


def test_a_lazy_array_answers_as_numpy_does(tmp_path):
    values = np.random.default_rng(0).normal(size=(5000, 3))
    with lazy.on_disk(tmp_path):
        whole = lazy.collected(lazy.blocks(values))
    order = np.random.default_rng(1).permutation(10_000)
    view = lazy.take(lazy.concatenate([whole, values]), order)
    for array, expected in [(whole, values), (view, np.concatenate([values, values])[order])]:
        keys = [
            -1,
            slice(7, 2, -2),
            np.array([[4000, -3], [9, 9]]),
            expected[:, 0] > 1,
            (5, 1),
            (slice(9), 2),
            (..., 0),
        ]
        for key in [*keys, np.zeros(0, int)]:
            np.testing.assert_array_equal(array[key], expected[key], strict=True)
        assert (array.reshape(-1) == (expected * 1).reshape(-1)).all() and (array * 2).sum() == (expected * 2).sum()
    with pytest.raises(IndexError):
        whole[5000]
