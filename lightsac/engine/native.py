"""Builds one of lightsac's C++ files for this processor, and keeps it beside the compiled updates."""

import ctypes
import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

from lightsac.core.messages import activity
from lightsac.core.paths import atomic_write
from lightsac.engine.inductor import cache_folder

FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")
AVX2 = ("-mavx2", "-mfma", "-mbmi", "-mpopcnt")
INSTRUCTIONS = {"AVX2": AVX2, "AVX512": (*AVX2, "-mavx512f")}
DIGEST = hashlib.sha256().digest_size


def compiler() -> str | None:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++"]
    return next(filter(None, map(shutil.which, names)), None)


def instructions() -> tuple[str, ...] | None:
    """The compiler's flags for this processor, if it is one that the C++ files are written for."""
    return INSTRUCTIONS.get(torch.backends.cpu.get_cpu_capability()) if os.name == "posix" else None


def library(source: Path) -> ctypes.CDLL:
    """A cache that is damaged, full or not writable costs only time. Raises OSError if it cannot be built."""
    flags = [*FLAGS, *(instructions() or ())]
    key = hashlib.sha256(source.read_bytes() + " ".join(flags).encode()).hexdigest()[:16]
    cached = cache_folder() / f"{source.stem}-{key}.so"
    with suppress(OSError):
        content = cached.read_bytes()
        if hashlib.sha256(content[:-DIGEST]).digest() == content[-DIGEST:]:  # loading a cut one can end the process
            return ctypes.CDLL(str(cached))
    if (program := compiler()) is None:
        raise OSError("a C++ compiler is not installed")
    with tempfile.TemporaryDirectory(prefix="lightsac-") as folder, activity(f"Compiling {source.name}"):
        built = Path(folder, cached.name)
        # In a session of its own, since a terminal's Ctrl-C asks the run to stop, and must not change its path.
        command = [program, *flags, str(source), "-o", str(built)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", start_new_session=True)
        if result.returncode:
            errors = [line for line in result.stderr.splitlines() if "error" in line]
            raise OSError(f"{program} failed ({errors[0] if errors else f'status {result.returncode}'})")
        content = built.read_bytes()
        with suppress(OSError):
            cached.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(cached) as file:
                file.write(content + hashlib.sha256(content).digest())
        with suppress(OSError):  # no other job writes to this copy, but some systems run nothing from there
            return ctypes.CDLL(str(built))
        return ctypes.CDLL(str(cached))
