"""The package's shape: imports point one way, and everything that exists gets installed."""

import ast
import pkgutil
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import latentcube as lc

ROOT = Path(__file__).parents[1]
LAYERS = ("kernels", "panels", "models", "conditions", "pipeline", "report", "cli")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_are_relative_and_point_to_earlier_layers(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    for path in (ROOT / layer).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module] if getattr(node, "module", "") else [n.name for n in node.names]
                )
                refused = {0: ("latentcube",), depth: later}.get(getattr(node, "level", 0), ())
                assert not {name.split(".")[0] for name in names} & set(refused), path


def test_every_package_is_listed():
    found = [path.parent for layer in LAYERS for path in (ROOT / layer).rglob("__init__.py")]
    names = [".".join(["latentcube", *path.relative_to(ROOT).parts]) for path in found]
    names += ["latentcube", "latentcube.slurm"]
    assert sorted(PROJECT["tool"]["setuptools"]["packages"]) == sorted(names)


def test_no_folder_holds_too_many_modules():
    folders = Counter(path.parent for layer in LAYERS for path in (ROOT / layer).rglob("[!_]*.py"))
    assert {folder: count for folder, count in folders.items() if count > 15} == {}


def test_the_conda_environment_has_every_dependency():
    conda = re.sub(r"-(core|base)\b", "", (ROOT / "environment.yml").read_text())
    for requirement in PROJECT["project"]["dependencies"]:
        assert "- " + re.sub(r"\[.*\]", "", requirement) + "\n" in conda


@pytest.mark.parametrize("name", lc.__all__)
def test_every_public_name_loads(name):
    assert getattr(lc, name).__name__ == name


@pytest.mark.parametrize("path", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda p: p.stem)
def test_what_a_benchmark_imports_from_the_package_exists(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("latentcube"):
            for name in node.names:
                assert pkgutil.resolve_name(f"{node.module}.{name.name}") is not None
