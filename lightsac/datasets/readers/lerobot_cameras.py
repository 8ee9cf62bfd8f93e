"""A LeRobot dataset's cameras as columns of its Parquet files: videos beside them, and pictures within them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pyarrow import parquet

from lightsac.core.errors import UserError
from lightsac.core.lazy import BLOCK_BYTES
from lightsac.datasets.frames import millimetres
from lightsac.tables.arrays import ParquetTable
from lightsac.tables.table import Cells, reading
from lightsac.tables.video import frames_at, video_seconds

DESCRIPTION = "meta/info.json"
_DEPTH_CODES = 4095  # a video of depth holds 12 bits
_TOLERANCE = 0.25  # of the time between two frames


@dataclass(frozen=True)
class Clip:
    """One episode in one camera's video, in seconds."""

    video: Path
    start: float
    end: float


class Recording:
    """What meta/ says of the cameras. In v2, each episode has a video. In v3, a table says where it lies in one."""

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self.folder, self.description = folder, description
        features = description.get("features", {})
        self.cameras = {name: about for name, about in features.items() if about.get("dtype") in ("video", "image")}
        self.episode_tables = sorted(folder.glob("meta/episodes/**/*.parquet"))
        self._lengths: dict[Path, float] = {}

    @property
    def period(self) -> float:
        return 1 / float(self.description["fps"])

    def clip(self, camera: str, episode: int) -> Clip:
        try:
            template, start, end = self.description["video_path"], 0.0, np.inf
            if "episode_index" in template:
                place = {"episode_index": episode, "episode_chunk": episode // self.description["chunks_size"]}
            else:
                row, key = self._episodes[episode], f"videos/{camera}/"
                place = {name: row[key + name] for name in ("chunk_index", "file_index")}
                start, end = float(row[key + "from_timestamp"]), float(row[key + "to_timestamp"])
            name = template.format(video_key=camera, **place)
        except UserError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.folder / 'meta'} does not say where the video of {camera} in episode {episode} is. If the "
                "recording was stopped before finalize(), it is incomplete. Otherwise copy the folder again."
            ) from error
        return Clip(self.inside(name), start, end)

    def require(self, clip: Clip, camera: str, episode: int, last_time: float) -> None:
        fix = "Copy it again, or name the other cameras in data.cameras."
        if not clip.video.is_file():
            raise UserError(f"{clip.video} is missing. It holds {camera} for episode {episode}. {fix}")
        if clip.video not in self._lengths:
            self._lengths[clip.video] = video_seconds(clip.video)
        held = min(self._lengths[clip.video], clip.end) - clip.start
        if held < last_time + _TOLERANCE * self.period:
            raise UserError(
                f"{clip.video} is too short. It has {max(round(held / self.period), 0):,} frames of {camera} for "
                f"episode {episode}, which needs {round(last_time / self.period) + 1:,}. {fix}"
            )

    def inside(self, name: str) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise UserError(f"{self.folder} names the file {name}, which lies outside it and is not read.")
        return self.folder / name

    @cached_property
    def _episodes(self) -> dict[int, dict[str, Any]]:
        rows = []
        for path in self.episode_tables:
            with reading(path), parquet.ParquetFile(path) as file:
                names = [name for name in file.schema_arrow.names if name.startswith(("videos/", "episode_index"))]
                rows += file.read(names).to_pylist()
        return {row["episode_index"]: row for row in rows}


class CameraTable(ParquetTable):
    def __init__(self, path: Path, recording: Recording) -> None:
        super().__init__(path)
        self._recording, self._first_frames = recording, dict[str, np.ndarray]()
        stored = {f"{name}.{field}" for name in recording.cameras for field in ("bytes", "path", "timestamp")}
        self.names = list(dict.fromkeys([*(name for name in self.names if name not in stored), *recording.cameras]))

    def videos_of(self, camera: str) -> list[Path]:
        """Each is there, and long enough."""
        if self._recording.cameras[camera]["dtype"] != "video":
            return []
        videos = []
        for episode, times in self._episodes:
            clip = self._recording.clip(camera, episode)
            self._recording.require(clip, camera, episode, float(times.max()))
            videos.append(clip.video)
        return videos

    def read(self, wanted: list[str]) -> dict[str, Cells]:
        cameras = [name for name in wanted if name in self._recording.cameras]
        cells = super().read([name for name in wanted if name not in cameras])
        return cells | {name: np.concatenate(list(self.blocks(name))) for name in cameras}

    def blocks(self, name: str) -> Iterator[Any]:
        if name not in self._recording.cameras:
            yield from super().blocks(name)
            return
        frames, first = self._frames(name), self.sample(name)
        while block := list(islice(frames, max(BLOCK_BYTES // first.nbytes, 1))):
            if sizes := {frame.shape for frame in block} - {first.shape[1:]}:
                raise UserError(f"{self.path}: the frames of {name} have shape {first.shape[1:]}, then {min(sizes)}.")
            yield np.stack(block)
        yield first[:0]

    def sample(self, name: str) -> Any:
        if name not in self._recording.cameras:
            return super().sample(name)
        if name not in self._first_frames:
            with reading(self.path):
                self._first_frames[name] = np.stack(list(islice(self._frames(name), 1)))
        return self._first_frames[name]

    def row_bytes(self, name: str) -> int:
        return self.sample(name).nbytes if name in self._recording.cameras else super().row_bytes(name)

    @cached_property
    def _episodes(self) -> list[tuple[int, np.ndarray]]:
        """Each run of rows of one episode, with their times in it."""
        clock = "timestamp" if "timestamp" in self.names else "frame_index"
        if not {"episode_index", clock} <= set(self.names):
            raise UserError(f"{self.path} lacks episode_index or timestamp, which say what frame belongs to a row.")
        with reading(self.path):
            episode, times = (np.asarray(cells) for cells in super().read(["episode_index", clock]).values())
            times = times.astype(np.float64) * (1 if clock == "timestamp" else self._recording.period)
        if not np.isfinite(times + episode).all():
            raise UserError(f"{self.path} has a row without an episode_index or a {clock}. Mend or remove it.")
        starts = np.flatnonzero(np.diff(episode, prepend=np.nan))
        return list(zip(episode[starts].tolist(), np.split(times, starts[1:]), strict=False))

    def _frames(self, name: str) -> Iterator[np.ndarray]:
        about = self._recording.cameras[name]
        info = (about.get("video_info") or {}) | (about.get("info") or {})
        is_depth = bool(info.get("is_depth_map") or info.get("video.is_depth_map"))
        has_codes = is_depth and "video.depth_max" in info
        if about["dtype"] == "video":
            frames = self._video_frames(name, "gray12le" if has_codes else "rgb24")
        else:
            frames = self._stored_pictures(name)
        for frame in frames:
            if frame.ndim == 2:
                frame = _depth(frame, name, info, has_codes and about["dtype"] == "video")
                frame = frame if len(about.get("shape", ())) == 2 else frame[..., None]
            yield frame

    def _video_frames(self, name: str, pixel_format: str) -> Iterator[np.ndarray]:
        by_video: list[tuple[Path, list[np.ndarray]]] = []
        for episode, times in self._episodes:
            clip = self._recording.clip(name, episode)
            if not by_video or by_video[-1][0] != clip.video:
                by_video.append((clip.video, []))
            by_video[-1][1].append(clip.start + times)
        for video, parts in by_video:
            yield from frames_at(video, np.concatenate(parts), _TOLERANCE * self._recording.period, pixel_format)

    def _stored_pictures(self, name: str) -> Iterator[np.ndarray]:
        with parquet.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
            if name not in file.schema_arrow.names:
                raise UserError(f"{self.path} lacks the pictures of {name}. Name the other cameras in data.cameras.")
            cells = (cell for batch in file.iter_batches(16, columns=[name]) for cell in batch[0].to_pylist())
            for row, cell in enumerate(cells):
                try:
                    content = cell["bytes"] or self._recording.inside(cell["path"]).read_bytes()
                    picture = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "TIFF"))
                    yield np.asarray(picture if picture.mode[0] in "IF" else picture.convert("RGB"))
                except (OSError, TypeError, Image.DecompressionBombError) as error:
                    raise UserError(
                        f"{self.path}, {self.locate(row)}: the picture of {name} is missing or damaged."
                    ) from error


def _depth(frame: np.ndarray, name: str, info: dict[str, Any], is_coded: bool) -> np.ndarray:
    """In the camera's own unit, in which a policy will get it. 0 is no reading, as it is from the camera."""
    in_metres = info.get("depth_unit", "m" if frame.dtype.kind == "f" else "mm") == "m"
    if is_coded:
        near, far, shift = (info[f"video.{key}"] for key in ("depth_min", "depth_max", "shift"))
        if info["video.use_log"]:
            levels = np.geomspace(near + shift, far + shift, _DEPTH_CODES + 1) - shift
        else:
            levels = np.linspace(near, far, _DEPTH_CODES + 1)
        metres = np.where(frame > 0, levels[frame], 0)
    else:
        metres = np.nan_to_num(frame.astype(np.float64), posinf=0, neginf=0) / (1 if in_metres else 1000)
    if in_metres and "depth" in name.lower():  # only its key can say that fractions are an image
        return metres.astype(np.float32)
    return millimetres(metres)
