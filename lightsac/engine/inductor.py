"""From a traced graph to machine code, with a cache that is never shared between unlike processors."""

import hashlib
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

CPU_INFO = Path("/proc/cpuinfo")
OPTIONS = {
    "fallback_random": True,  # the same random numbers as an eager update
    "size_asserts": False,  # the caller has checked them
}


def has_compiler(device: torch.device) -> bool:
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++", "cl"]
    return any(map(shutil.which, names)) and (device.type == "cpu" or find_spec("triton") is not None)


def cache_folder() -> Path:
    """Inductor's own key ignores the vector width, and code for another one computes half of each vector."""
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), platform.processor())
    processor = f"{torch.backends.cpu.get_cpu_capability()}-{hashlib.sha256(flags.encode()).hexdigest()[:8]}"
    return Path(os.environ.get("LIGHTSAC_CACHE") or "~/.cache/lightsac").expanduser() / "compiled" / processor


def compiled(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
    import torch._inductor

    with patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(cache_folder())), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the compiler's own deprecations
        # Unlike torch._inductor.compile, this caches the whole graph and not only its kernels.
        return torch._inductor.standalone_compile(
            graph, list(inputs), dynamic_shapes="from_example_inputs", options={"config_patches": OPTIONS}
        )
