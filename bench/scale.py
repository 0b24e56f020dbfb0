"""How the time and memory of each command grow with ten times the weights, nodes and samples."""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple


class Size(NamedTuple):
    """A stack of residual blocks, each of six nodes with two square matrices, and its data."""

    blocks: int
    width: int
    samples: int


PAIRS = {
    "Weights: 10 and 100 million": (Size(12, 640, 32), Size(12, 2048, 32)),
    "Nodes: 1,200 and 12,000": (Size(200, 64, 32), Size(2000, 64, 32)),
    "Samples: 100 and 1,000": (Size(12, 256, 100), Size(12, 256, 1000)),
}
COMMANDS = {
    "convert": "model.onnx -o float.dlc",
    "quantize": "float.dlc samples -o model.dlc",
    "compile": "model.dlc -o model.bin",
    "run": "model.bin samples -o results",
}
TOKENS = 64


def write(size: Size, folder: Path) -> None:
    """Runs in a process of its own, since a command's peak memory starts at its parent's."""
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    nodes, weights = [], {"ones": np.ones(size.width, np.float32)}
    for block in range(size.blocks):
        x, y, own = f"x{block}", f"x{block + 1}", f"block{block}"
        for name in ("up", "down"):
            matrix = rng.standard_normal((size.width, size.width), np.float32)
            weights[f"{own}.{name}"] = matrix * np.float32(size.width**-0.5)
        nodes += [
            helper.make_node("LayerNormalization", [x, "ones"], [f"{own}.normal"]),
            helper.make_node("MatMul", [f"{own}.normal", f"{own}.up"], [f"{own}.hidden"]),
            helper.make_node("Gelu", [f"{own}.hidden"], [f"{own}.active"]),
            helper.make_node("MatMul", [f"{own}.active", f"{own}.down"], [f"{own}.change"]),
            helper.make_node("Tanh", [f"{own}.change"], [f"{own}.bounded"]),
            helper.make_node("Add", [x, f"{own}.bounded"], [y]),
        ]
    shape = (1, TOKENS, size.width)
    first, last = (
        [helper.make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, shape)]
        for at in (0, size.blocks)
    )
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "stack", first, last, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, folder / "model.onnx")
    (folder / "samples").mkdir()
    for index in range(size.samples):
        np.save(folder / "samples" / f"{index}.npy", rng.standard_normal(shape, np.float32))


def measure(program: str, size: Size) -> list[tuple[float, float]]:
    """The processor seconds and the peak resident megabytes of each command."""
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        writer = multiprocessing.Process(target=write, args=(size, Path(folder)))
        writer.start()
        writer.join()
        for command, arguments in COMMANDS.items():
            call = [program, command, *arguments.split()]
            child = subprocess.Popen(call, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                raise SystemExit(f"{' '.join(call)} failed")
            costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--program", default="qairn", help="the command, or its absolute path")
    program = parser.parse_args().program
    # On one core no thread spins, so processor time is work.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Tenfold | Command | Seconds | Growth | Peak MB | Growth |\n|" + "---|" * 6)
    for title, sizes in PAIRS.items():
        usual, large = (measure(program, size) for size in sizes)
        for command, before, after in zip(COMMANDS, usual, large, strict=True):
            seconds = f"{before[0]:.2f}, {after[0]:.2f} | {after[0] / before[0]:.1f}"
            megabytes = f"{before[1]:.0f}, {after[1]:.0f} | {after[1] / before[1]:.1f}"
            print(f"| {title} | `{command}` | {seconds} | {megabytes} |", flush=True)
            title = ""


if __name__ == "__main__":
    main()
