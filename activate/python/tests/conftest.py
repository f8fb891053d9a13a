"""TestPythonPackage in testdata/e2e starts pytest, with gpuenv on PATH and an index of stand-ins in GPUENV_INDEX."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1]


class Project:
    """A project with a virtualenv. Loading cannot be undone, so each piece of code gets a Python of its own."""

    def __init__(self, root, base):
        self.root, self.python = root, root / ".venv/bin/python"
        self.env = {**os.environ, "PYTHONPATH": str(SOURCE), "LD_LIBRARY_PATH": os.environ["HOST_LIBRARIES"]}
        subprocess.run([base, "-m", "venv", "--without-pip", root / ".venv"], check=True)
        self.ask_for("9.10.2")

    def ask_for(self, cudnn, more=""):
        (self.root / "gpuenv.toml").write_text(f'[libraries]\ncuda = "12.4"\ncudnn = "{cudnn}"\n{more}')

    def install_cudnn(self, venv):
        (site,) = (self.root / venv).glob("lib/python3*/site-packages")
        shutil.copytree(os.environ["CUDNN_WHEEL"], site, dirs_exist_ok=True)

    def call(self, *argv, cwd=None):
        return subprocess.run(argv, check=False, cwd=cwd or self.root, env=self.env, capture_output=True, text=True)

    def gpuenv(self, *args):
        done = self.call("gpuenv", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, code, *, before=(), cwd=None):
        code = "import ctypes, gpuenv, json, os, sys\n" + textwrap.dedent(code)
        done = self.call(*before, self.python, "-c", code, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(params=os.environ.get("PYTHONS", "").split(":"))
def project(request, tmp_path):
    if not request.param:
        pytest.skip("run these through `go test ./testdata/e2e -run PythonPackage`, which makes the stand-ins")
    return Project(tmp_path.resolve(), request.param)
