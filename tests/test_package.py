"""The built wheel, used from a project that has a ``models`` folder of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "rnnscope_core": "rnnscope_core",
    "seprank": "seprank",
    "liegroup": "liegroup",
    "rnnscope": "rnnscope",
    "models": "rnnscope/models",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, unpacked. It is built from a copy, which leaves the checkout clean."""
    pytest.importorskip("setuptools", minversion="77")
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__*cache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    shutil.unpack_archive(wheel, site, "zip")
    return site


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in paths if path.suffix != ".pyc"}


def test_it_holds_every_source_file_and_no_top_level_models(installed):
    wanted = {f"{to}/{name}" for one, to in FOLDERS.items() for name in files_in(ROOT / one)}
    assert {f"{package}/py.typed" for package in FOLDERS.values()} <= wanted
    shipped = {name for name in files_in(installed) if ".dist-info/" not in name}
    assert shipped == wanted - {"rnnscope/models.pyi"}


def test_it_works_beside_a_projects_own_models(installed, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "net.py").write_text("OWN = True\n")
    program = f"""
import liegroup, models.net, rnnscope.models, seprank
from rnnscope.cli import main

assert models.net.OWN
for package in (liegroup, rnnscope.models, seprank):
    assert package.__file__.startswith({str(installed)!r}), package.__file__
main(["verify", "--only", "halting-rule,adaptive-gain", "--out", "report"])
"""
    environment = os.environ | {"PYTHONPATH": str(installed)}
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    page = (tmp_path / "report" / "claims.md").read_text(encoding="utf-8")
    assert "misprint" in page and "(experiment, stored, exploratory)" in page
