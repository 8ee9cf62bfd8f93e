"""Everything that lightsac imports is declared. experiments/check_versions.py tries the declared versions."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
# These are parts of the package that is declared, or come with its declared extra.
KNOWN = {"pydantic_core": "pydantic", "imageio_ffmpeg": "imageio", "mujoco": "gymnasium"}


def names(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def imports(node, late=False):
    """Each module, with the extra that `require` names, "any" if it is imported late, or else None."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, "any" if late else None) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.module, "any" if late else None
    elif isinstance(node, ast.Call) and (found := re.fullmatch(r"require\('(.+)', '(.+)'\)", ast.unparse(node))):
        yield found.groups()
    for child in ast.iter_child_nodes(node):
        yield from imports(child, late or isinstance(node, ast.FunctionDef | ast.If))


def test_every_import_is_declared_and_those_of_extras_come_late():
    base, providers = names(PROJECT["dependencies"]), packages_distributions()
    declared = {extra: base | names(texts) for extra, texts in EXTRAS.items() if extra not in ("test", "dev")}
    declared |= {None: base, "any": set().union(*declared.values())}
    undeclared, seen = [], set()
    for file in (ROOT / "lightsac").rglob("*.py"):
        for module, extra in imports(ast.parse(file.read_text(encoding="utf-8"))):
            if (top := module.partition(".")[0]) not in {*sys.stdlib_module_names, "lightsac"}:
                seen.add(top)
                if not names([*providers.get(top, []), KNOWN.get(top, top)]) & declared[extra]:
                    undeclared.append(f"{file.name}: {module}")
    assert not undeclared
    assert {"torch", "h5py", "onnxruntime"} <= seen
