"""A shell in which `envsetup.sh` has been sourced, as a user of the vendor's SDK has."""

import atexit
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qairn

AWKWARD = """my "sdk's" $HOME `x` {root} é"""


def environment():
    """With the tests' own `python` and `qairn`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "PYTHONPATH": str(Path(qairn.__file__).parents[1])}


@functools.cache
def sdk():
    """A folder that `qairn sdk` has laid out."""
    parent = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, parent)
    command = [sys.executable, "-m", "qairn", "sdk", Path(parent, AWKWARD)]
    subprocess.run(command, cwd=parent, env=environment(), check=True, capture_output=True)
    return Path(parent, AWKWARD)


def sh(script, code=0):
    """Runs a script in the working folder, up to its first failure, and checks its exit code."""
    setup = shlex.quote(str(sdk() / "bin" / "envsetup.sh"))
    command = ["bash", "-euo", "pipefail", "-c", f"source {setup}\n{script}"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    assert "panicked" not in done.stderr
    return done


def write_list(samples, name="list.txt"):
    """Saves each sample as a raw file, and lists them."""
    files = [f"{Path(name).stem}_{index}.raw" for index in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        sample.tofile(file)
    Path(name).write_text("\n".join(files) + "\n")


def results(file, folder="output", dtype=np.float32):
    """That file of each `Result_<i>`, as the rows of an array."""
    count = len(list(Path(folder).glob("Result_*")))
    return np.stack([np.fromfile(f"{folder}/Result_{i}/{file}", dtype) for i in range(count)])
