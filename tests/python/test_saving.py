"""A full disk, or a kill in the middle of writing, for every kind of file.

A limit on the size of files gives both: a write past it fails, or by default ends the process.
"""

import multiprocessing
import os
import resource
import signal
from pathlib import Path

import pytest

import qairn
from lora_models import Lora, linear
from qairn import _native
from qairn.appbuilder import QNNConfig, QNNContext, Runtime
from small_models import IMAGE, noise

X = noise(*IMAGE)


def saving(model, *arguments):
    return lambda: model.save(*arguments)


def for_htp(model, chips):
    return qairn.compile(model, config={"backend": "HTP", "soc_details": chips})


def lora():
    os.mkdir("lora")
    os.chdir("lora")
    Lora(linear).write()
    return lambda: qairn.convert("net.onnx", lora_importer_config="lora.yaml")


def profile(model):
    report = model(X, profiling_level="detailed").profile
    return lambda: report.dump("profile.html")


def comparison(model):
    report = qairn.compare("net.onnx", model, [X])
    return lambda: report.save_html("comparison.html")


def results(_):
    def run():
        if _native.main(["qairn", "run", "small.dlc", "x.npy", "x.npy", "-o", "results"]):
            raise qairn.SerializationError("File too large")

    return run


WRITERS = {
    "dlc": lambda model: saving(model, "out.dlc"),
    "bin": lambda model: saving(qairn.compile(model), "out.bin"),
    "vendor's bin": lambda model: saving(for_htp(model, "QCS6490"), "out.bin"),
    "vendor's dlc": lambda model: saving(for_htp(model, "QCS6490"), "out.dlc"),
    "vendor's bins": lambda model: saving(for_htp(model, "QCS6490|SM8750"), "out", "CTX_BIN"),
    "patches": lambda _: saving(qairn.compile(lora()()), "base.bin"),
    "adapters": lambda _: lora(),
    "encodings": lambda model: lambda: model.save_encodings("out.encodings"),
    "config": lambda _: lambda: qairn.ConverterConfig().dump_json("out.json"),
    "profile": profile,
    "comparison": comparison,
    "results": results,
}


def files():
    """Each name, with what changes if a file is replaced or written."""
    return {
        path: path.is_file() and (path.stat().st_ino, path.read_bytes())
        for path in Path().rglob("*")
    }


def exit_code(write, limit, on_overflow):
    """How a fork ends that writes with this limit on the size of a file."""

    def limited():
        signal.signal(signal.SIGXFSZ, on_overflow)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            write()
        except qairn.QairnError as error:
            os._exit(3 if "File too large" in str(error) else 4)

    process = multiprocessing.get_context("fork").Process(target=limited)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.parametrize("kind", WRITERS)
def test_an_interrupted_save_leaves_the_old_files_and_no_litter(small, kind):
    write, before = WRITERS[kind](small), files()
    write()
    old = files()
    # Only the last byte of the largest file fails, so any others are written by then.
    limit = max(len(it[1]) for path, it in old.items() if it and it != before.get(path)) - 1
    assert exit_code(write, limit, signal.SIG_IGN) == 3
    assert files() == old
    assert exit_code(write, limit, signal.SIG_DFL) == -signal.SIGXFSZ
    if kind == "results":
        # Their hidden folder stays until the next run.
        assert old.items() < files().items()
        write()
        assert files().keys() == old.keys()
    else:
        assert files() == old


def test_a_cache_that_cannot_be_written_leaves_nothing(small):
    def load():
        QNNConfig.Config(Runtime.HTP)
        QNNContext("small", "small.dlc").Inference([X])

    old = files()
    assert exit_code(load, 1000, signal.SIG_IGN) == 0
    assert exit_code(load, 1000, signal.SIG_DFL) == -signal.SIGXFSZ
    assert files() == old
