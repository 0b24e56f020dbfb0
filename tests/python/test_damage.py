"""Cuts and bit flips of each kind of file. With QAIRN_TEST_ROUNDS=25 there are 1,000 of each."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import damage
import qairn
import samples
from onnx_oracle import normal
from small_models import IMAGE, noise, quantize
from tflite_cases import QUANTIZED, loop, names

COUNT = math.ceil(40 * float(os.environ.get("QAIRN_TEST_ROUNDS", 1)))


def survives(*files):
    done = subprocess.run(
        [sys.executable, damage.__file__, str(COUNT), *files],
        env=os.environ | {"PYTHONPATH": str(Path(qairn.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-100:]
    refused = [int(count) for count in re.findall(r"(\d+) of \d+ refused", done.stdout)]
    assert len(refused) == len(files) and all(refused)


def test_source_models(net):
    convolution = next(graph for graph in QUANTIZED if names(graph) == ["CONV_2D"])
    Path("convolution.tflite").write_bytes(bytes(convolution))
    Path("loop.tflite").write_bytes(bytes(loop(3)))
    torch = [samples.DATA / "torch" / name for name in ("weights.pt2", "weights.pt")]
    survives(net, "convolution.tflite", "loop.tflite", *torch)


def test_our_own_files_never_give_another_answer(net):
    for name, model in ("float", qairn.convert(net)), ("fixed", quantize(net, [noise(*IMAGE)])):
        model.save(f"{name}.dlc")
        qairn.compile(model).save(f"{name}.bin")
    survives("float.dlc", "fixed.dlc", "float.bin", "fixed.bin")


def test_settings_and_inputs(here):
    x = normal(1, 4, 4, 4)
    x.tofile("x.raw")
    np.save("x.npy", x)
    np.savez_compressed("x.npz", x=x)
    texts = {"list.txt": samples.INPUT_LIST, **samples.CONFIGS}
    for name, text in texts.items():
        Path(name).write_text(text)
    encodings = ["w8a8-0.6.1", "w4a16-1.0.0", "lpbq-2.0.0"]
    encodings = [samples.DATA / "aimet" / f"{name}.encodings" for name in encodings]
    survives("x.npy", "x.npz", "list.txt", "htp.json", "io.yaml", *encodings)
