"""Times a prepared file to its first result, and compiling, beside ONNX Runtime and OpenVINO."""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import onnxruntime
import openvino
import psutil

import qairn

from . import machine
from .__main__ import folder, positive
from .cache import DEFAULT_FOLDER, Cache
from .models import MODELS, Sample
from .report import table

THREADS = 2
# The threads that NumPy starts on import spin for a while, and would take a core.
SETTLE_SECONDS = 0.3
OPENVINO = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": THREADS,
}

# Does what is not to be timed, and returns what is. That in turn returns what must stay in memory.
Trial = Callable[[], Callable[[], object]]


@dataclass(frozen=True)
class Cost:
    ms: float
    megabytes: float


def start_qairn(path: Path, sample: Sample) -> Callable[[], object]:
    load = qairn.load  # The first name that is used imports the API. No library's import is timed.

    def start() -> object:
        model = load(path)
        return model, model(sample, num_threads=THREADS)

    return start


def start_onnxruntime(path: Path, mapped: bool, sample: Sample) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    if mapped:
        options.add_session_config_entry("session.use_memory_mapped_ort_model", "1")
        options.add_session_config_entry("session.use_ort_model_bytes_for_initializers", "1")

    def start() -> object:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return session, session.run(None, sample)

    return start


def start_openvino(path: Path, blobs: Path, sample: Sample) -> Callable[[], object]:
    core = openvino_core()

    def start() -> object:
        compiled = core.compile_model(path, "CPU", OPENVINO | {"CACHE_DIR": str(blobs)})
        request = compiled.create_infer_request()
        return request, request.infer(sample, share_inputs=True, share_outputs=True)

    return start


def compile_qairn(path: Path) -> Callable[[], object]:
    return partial(qairn.compile, qairn.load(path), backend="CPU")


def compile_openvino(path: Path) -> Callable[[], object]:
    core = openvino_core()
    return partial(core.compile_model, core.read_model(path), "CPU", OPENVINO)


def openvino_core() -> openvino.Core:
    """With its CPU plugin loaded, as the other runtimes' code is once they are imported."""
    core = openvino.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")
    return core


def cost_here(trial: Trial) -> Cost:
    timed, process = trial(), psutil.Process()
    time.sleep(SETTLE_SECONDS)
    memory, start = process.memory_info().rss, time.perf_counter()
    _kept = timed()
    seconds = time.perf_counter() - start
    return Cost(seconds * 1e3, (process.memory_info().rss - memory) / 1e6)


def costs(trials: Mapping[str, Trial], rounds: int) -> dict[str, Cost]:
    """The median of each trial, which always gets a new process. They take turns."""
    spawn = multiprocessing.get_context("spawn")
    found: dict[str, list[Cost]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            with ProcessPoolExecutor(1, spawn) as process:
                found[name].append(process.submit(cost_here, trial).result())
    return {
        name: Cost(median(cost.ms for cost in each), median(cost.megabytes for cost in each))
        for name, each in found.items()
    }


def prepare(cache: Cache, files: Path) -> dict[str, Trial]:
    """Writes each runtime's prepared w8a8 file, and returns the trials that open them."""
    sample = cache.samples("evaluation")[0]
    config = qairn.CalibrationConfig(dataset=cache.samples("calibration"))
    model = qairn.convert(cache.file("onnx"), calibration_config=config)
    model.save(files / "w8a8.dlc")
    qairn.compile(model, backend="CPU").save(files / "w8a8.bin")

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(files / "w8a8.ort")
    options.log_severity_level = 3  # It warns that the file suits only this machine.
    onnxruntime.InferenceSession(
        cache.file("qdq.onnx"),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],
    )
    trials: dict[str, Trial] = {
        "Qairn": partial(start_qairn, files / "w8a8.bin", sample),
        "ONNX Runtime": partial(start_onnxruntime, files / "w8a8.ort", False, sample),
        "ONNX Runtime mapped": partial(start_onnxruntime, files / "w8a8.ort", True, sample),
        "OpenVINO": partial(start_openvino, cache.file("nncf.xml"), files / "openvino", sample),
    }
    costs({"OpenVINO": trials["OpenVINO"]}, 1)  # Fills its cache.
    return trials


def start_row(found: Mapping[str, Cost]) -> list[str]:
    ours, *peers = found.values()
    return [
        *(f"{cost.ms:.1f} ({cost.megabytes:.0f})" for cost in found.values()),
        f"{min(peer.ms for peer in peers) / ours.ms:.1f}",
        f"{ours.megabytes / min(peer.megabytes for peer in peers):.2f}",
    ]


def compile_row(cache: Cache, files: Path, rounds: int) -> list[str]:
    trials: dict[str, Trial] = {
        "Qairn": partial(compile_qairn, files / "w8a8.dlc"),
        "OpenVINO": partial(compile_openvino, cache.file("nncf.xml")),
    }
    ours, peer = costs(trials, rounds).values()
    return [f"{ours.ms:.0f}", f"{peer.ms:.0f}", f"{ours.ms / peer.ms:.2f}"]


def threads_row(path: Path, sample: Sample) -> list[str]:
    """The time of a call on every core and on four times as many threads, then the idle CPU."""
    model, cores = qairn.load(path), psutil.cpu_count() or 1
    times: dict[int, list[float]] = {cores: [], 4 * cores: []}
    for _ in range(20):
        for threads, each in times.items():
            start = time.perf_counter()
            model(sample, num_threads=threads)
            each.append(time.perf_counter() - start)
    used = time.process_time()
    time.sleep(1)
    idle = time.process_time() - used
    return [f"{seconds * 1e3:.2f}" for seconds in (*map(median, times.values()), idle)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="models to time")
    add("--rounds", type=positive, default=5, metavar="N", help="processes for each figure")
    add("--photos", type=folder, metavar="DIR", help="photos to use in place of the examples' four")
    add("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="as for bench/run")
    args = parser.parse_args()
    machine.cap_amx()
    print("\n".join(f"- {label}: {fact}" for label, fact in machine.describe().items()))

    starts, compiles, threads = [], [], []
    for name in dict.fromkeys(args.models):
        cache = Cache(args.cache, MODELS[name], args.photos)
        title = cache.model.title
        with tempfile.TemporaryDirectory() as temporary, redirect_stdout(sys.stderr):
            print(f"timing {title}")
            files = Path(temporary)
            found = costs(prepare(cache, files), args.rounds)
            starts.append([title, *start_row(found)])
            compiles.append([title, *compile_row(cache, files, args.rounds)])
            sample = cache.samples("evaluation")[0]
            threads.append([title, *threads_row(files / "w8a8.bin", sample)])

    print("\n## From opening a w8a8 file to the first result: ms (MB added)\n")
    print(table(["Model", *found, "Times faster", "Share of the least memory"], starts))
    print("\n## Compiling w8a8: ms\n")
    print(table(["Model", "Qairn", "OpenVINO", "Share"], compiles))
    print("\n## Qairn's threads: ms\n")
    print(table(["Model", "One a core", "Four a core", "CPU time in an idle second"], threads))


if __name__ == "__main__":
    main()
