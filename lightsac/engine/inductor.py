"""From a traced graph to machine code, with a cache that is never shared between unlike processors."""

import atexit
import hashlib
import json
import os
import platform
import shutil
import signal
import struct
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from lightsac.core.paths import atomic_write, cache_root

CPU_INFO = Path("/proc/cpuinfo")
SIZES = "sizes.json"  # of the cache's files, after the last compilation
ELF_HEADER = 64  # bytes
OPTIONS = {
    "fallback_random": True,  # the same random numbers as an eager update
    "size_asserts": False,  # the caller has checked them
}
# Nothing that affects rounding is chosen by timing it, or a run that resumes with a cold cache could differ.
GPU_OPTIONS = {
    "deterministic": True,
    "shape_padding": False,
    "dynamic_scale_rblock": False,
    "triton.autotune_pointwise": False,
}


def missing_tool(device: torch.device) -> str | None:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    if not any(map(shutil.which, names)):
        return "a C++ compiler"
    return "Triton" if device.type == "cuda" and find_spec("triton") is None else None


def cache_folder() -> Path:
    """Inductor's own key ignores the vector width, and code for another one computes half of each vector."""
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), platform.processor())
    processor = f"{torch.backends.cpu.get_cpu_capability()}-{hashlib.sha256(flags.encode()).hexdigest()[:8]}"
    return cache_root() / "compiled" / processor


def compiled(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
    """A cache that is damaged, full or not writable costs only time."""
    folder = cache_folder()
    try:
        _remove_cut_files(folder)
        run = _compiled_in(folder, graph, inputs)
        with suppress(OSError), atomic_write(folder / SIZES) as file:
            file.write(json.dumps(_sizes(folder)).encode())
        return run
    except Exception:
        from torch._inductor.utils import clear_caches

        clear_caches()  # those in memory, which remember the failure
        spare = tempfile.mkdtemp(prefix="lightsac-")
        atexit.register(shutil.rmtree, spare, ignore_errors=True)
        run = _compiled_in(Path(spare), graph, inputs)
    shutil.rmtree(folder, ignore_errors=True)  # it was at fault, and the next run builds it anew
    return run


def _compiled_in(folder: Path, graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
    with patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(folder)), warnings.catch_warnings(), _sparing_compilers():
        warnings.simplefilter("ignore")  # the compiler's own deprecations
        from torch._inductor import config, standalone_compile

        from lightsac.engine.repeats import SharedProducts

        options = OPTIONS | {"post_grad_custom_pre_pass": SharedProducts()}
        if torch.backends.cpu.get_cpu_capability() == "AVX2":
            options["cpp.vec_isa_ok"] = True  # every compiler has it, and trying that takes seconds
        if any(x.is_cuda for x in inputs):
            options |= {key: x for key, x in GPU_OPTIONS.items() if hasattr(config, key.partition(".")[0])}
        # Unlike torch._inductor.compile, this caches the whole graph and not only its kernels.
        return standalone_compile(
            graph, list(inputs), dynamic_shapes="from_example_inputs", options={"config_patches": options}
        )


@contextmanager
def _sparing_compilers() -> Iterator[None]:
    """A terminal sends Ctrl-C to the compilers too. They inherit this mask, while another thread takes it for us."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for path in folder.glob("*/**/*"):
        with suppress(FileNotFoundError):  # other jobs share the folder
            if path.is_file():
                sizes[str(path.relative_to(folder))] = path.stat().st_size
    return sizes


def _remove_cut_files(folder: Path) -> None:
    """Inductor does not always fail on one. A library can end the process, and if its probe of the processor is
    damaged, it makes code that rounds otherwise."""
    try:
        whole = json.loads((folder / SIZES).read_bytes())
    except FileNotFoundError:
        whole = {}
    except ValueError:
        shutil.rmtree(folder)
        return
    for name, size in _sizes(folder).items():
        with suppress(FileNotFoundError):
            if size < whole.get(name, 0) or (name.endswith(".so") and size < _library_size(folder / name)):
                (folder / name).unlink()


def _library_size(path: Path) -> int:
    """What its header promises. A linker that was killed leaves less."""
    with path.open("rb") as file:
        header = file.read(ELF_HEADER)
    if len(header) < ELF_HEADER or not header.startswith(b"\x7fELF\x02\x01"):
        return ELF_HEADER
    sections_start, section_size, sections = struct.unpack_from("<Q10xHH", header, 40)
    return sections_start + section_size * sections
