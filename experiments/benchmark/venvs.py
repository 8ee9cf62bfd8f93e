"""The peers' virtual environments, and the source of lightsac's earlier releases."""

import site
import subprocess
import sysconfig
import venv
from pathlib import Path

from lightsac.core.errors import UserError, notice

REQUIREMENTS = {
    "sb3": ["stable-baselines3==2.9.2"],
    "sb3_contrib": ["sb3-contrib==2.9.2"],
    "sbx": ["sbx-rl==0.28.0"],
    "d3rlpy": ["d3rlpy==2.8.1"],  # it pins an older Gymnasium than lightsac's
    "rltools": ["rltools[mkl]==2.2.1"],  # its MKL cannot share a process with PyTorch's
}
RELEASES = {"first release": "726ebde", "second release": "d1d501a"}


def source_of(release: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASES[release]], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive, check=True)
    return folder


def peer_python(library: str, venvs: Path, device: str) -> Path:
    """Made at first use. It sees this Python's packages, so all share one PyTorch and one MuJoCo."""
    folder = venvs.absolute() / library
    python, record = folder / "bin" / "python", folder / "installed.txt"
    requirements = REQUIREMENTS[library] + (["jax[cuda12]"] if (library, device) == ("sbx", "cuda") else [])
    if record.exists() and record.read_text().split() == requirements:
        return python
    notice(f"Installing {' '.join(requirements)} in {folder}.")
    venv.create(folder, with_pip=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "shared.pth").write_text("\n".join(site.getsitepackages()) + "\n")
    install = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *requirements]
    if subprocess.run(install).returncode:
        raise UserError(f"pip could not install {library}. Give a Python that has it with --{library}-python.")
    record.write_text("\n".join(requirements) + "\n")
    return python
