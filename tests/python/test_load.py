"""Long use, many threads and forks. `QAIRN_LOAD=50` gives 100,000 inferences and 1,000 cycles."""

import ctypes
import gc
import multiprocessing
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import qairn
from small_models import IMAGE, build_library, noise

LOAD = int(os.environ.get("QAIRN_LOAD", "1"))
X = noise(*IMAGE)
BACKENDS = pytest.mark.parametrize("backend", ["CPU", "HTP"])


class HeapFigures(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def holdings():
    gc.collect()
    # It keeps the names of up to 4,096 attributes that were looked up.
    sys._clear_type_cache()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapFigures
    heap, own = mallinfo(), Path("/proc/self")
    return {
        "bytes": heap.mapped + heap.allocated,
        "objects": sys.getallocatedblocks(),
        "descriptors": len(os.listdir(own / "fd")),
        "mapped files": (own / "maps").read_text().count(os.getcwd()),
        "children": len(children()),
    }


def children():
    return [
        pid for it in Path("/proc/self/task").glob("*/children") for pid in it.read_text().split()
    ]


def assert_no_growth(step, count):
    for _ in range(min(count, 20)):
        step()
    before = holdings()
    for _ in range(count):
        step()
    growth = {name: now - before[name] for name, now in holdings().items()}
    print(count, growth)
    # The allocator counts what its threads keep for reuse, which varies by up to 20 kB.
    assert growth.pop("bytes") < 32_768 and growth.pop("objects") < 100
    assert max(growth.values()) <= 0


@pytest.mark.parametrize(("backend", "count"), [("CPU", 2000), ("HTP", 20)])
def test_inferences_take_no_more_memory(small, backend, count):
    assert_no_growth(lambda: small(X, backend=backend), count * LOAD)


@pytest.mark.parametrize(("backend", "count"), [("CPU", 20), ("HTP", 2)])
def test_loading_and_destroying_takes_no_more_memory(small, backend, count):
    binary = qairn.compile(small, backend=backend).save("small.bin")

    def cycle():
        for path in [binary, "small.dlc"] if backend == "CPU" else [binary]:
            model = qairn.load(path)
            model.initialize()
            model(X)
            model.destroy()

    assert_no_growth(cycle, count * LOAD)


@BACKENDS
def test_eight_threads_share_a_model_from_its_first_call(small, backend):
    inputs, start = [noise(*IMAGE, seed=seed) for seed in range(8)], threading.Barrier(8)

    def calls(x):
        start.wait()
        return {small(x, backend=backend)[1].tobytes() for _ in range(5 * LOAD)}

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(calls, inputs))
    assert together == [{small(x, backend=backend)[1].tobytes()} for x in inputs]


@BACKENDS
def test_destroy_during_calls_is_safe(small, backend):
    model = qairn.compile(small, backend=backend)
    expected = model(X)[0]
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(model, X) for _ in range((100 if backend == "CPU" else 6) * LOAD)]
        while not calls[-1].done():
            model.destroy()
            model.initialize()
    assert all(np.array_equal(call.result()[0], expected) for call in calls)


def in_fork(work):
    """What `work` gives in a fork, which uses the parent's objects and not pickled copies."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=lambda: theirs.send(work()))
    process.start()
    theirs.close()
    try:
        assert ours.poll(60)
        return ours.recv()
    finally:
        process.kill()
        process.join()


@BACKENDS
def test_a_fork_uses_a_model_and_leaves_it_to_its_parent(small, backend):
    small.initialize(backend)
    expected = small(X, synchronous=False)[1]

    def work():
        results = [small(X)[1], small(X, synchronous=False)[1]]
        small.destroy()
        return results

    for _ in range(LOAD):
        np.testing.assert_array_equal([*in_fork(work), small(X)[1]], [expected] * 3)


def test_a_fork_computes_on_threads_of_its_own(classifier):
    model, x = qairn.load(classifier), noise(1, 3, 224, 224)
    expected = model(x)[0]
    np.testing.assert_array_equal(in_fork(lambda: model(x)[0]), expected)


def test_a_fork_loads_anew_on_an_npu_and_frees_only_its_own(small, here):
    build_library("stand_in.c", "libQnnLpai.so", "-DBACKEND_ID=12", f'-DRECORD="{here}/calls"')
    shutil.copy("libQnnLpai.so", "libQnnSystem.so")
    model = qairn.compile(small, config={"backend": "LPAI", "library": here})
    Path("libQnnLpaiStub.so").touch()
    assert model(X).backend == "LPAI"
    Path("calls").unlink()
    in_fork(lambda: (model(X), model.destroy()))
    calls = Path("calls").read_text()
    assert calls.count("contextCreateFromBinary") == calls.count("contextFree") > 0
