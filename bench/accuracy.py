"""How often quantized classifiers give the float model's top class."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

import qairn

from . import samples
from .__main__ import folder, positive
from .cache import DEFAULT_FOLDER, Cache
from .measure import measure, outputs, signal_to_noise
from .models import MODELS, Model
from .report import table
from .runners import open_model, open_onnxruntime

CLASSIFIERS = {
    model.name: model
    for model in (
        *(model for model in MODELS.values() if model.family == "cnn"),
        Model("mobilenetv3", "MobileNetV3", "timm/mobilenetv3_large_100.ra_in1k", "cnn"),
        Model("efficientnet_b0", "EfficientNet-B0", "timm/efficientnet_b0.ra_in1k", "cnn"),
    )
}
RECIPES: dict[str, dict[str, Any]] = {
    "w8a8": {},
    "mixed": {"mixed_precision": "auto"},
    "w8a16": {"act_precision": 16},
}
HEADERS = ["Model", "Recipe", "Agreement", "dB", "Worst dB", "In 8 bits", "Run ms", "Quantize s"]
BURSTS, BURST_SECONDS = 7, 0.15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.accuracy",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("photos", type=folder, help="a folder of photos, 32 of which also calibrate")
    add("--count", type=positive, default=1000, metavar="N", help="photos to measure on")
    add("--models", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS), help="models")
    add("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES), help="ways to quantize")
    add("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="where exports are kept")
    return parser.parse_args()


def lines(model: Model, args: argparse.Namespace) -> Iterator[list[str]]:
    """One line of the table for each recipe."""
    cache = Cache(args.cache, model, args.photos)
    source, dataset = cache.file("onnx"), cache.samples("calibration")
    photos = samples.make(model, args.photos, args.count)
    expected = outputs(open_onnxruntime("onnx", cache, threads=1), photos)
    for recipe in args.recipes:
        config = qairn.CalibrationConfig(dataset=dataset, **RECIPES[recipe])
        start = time.perf_counter()
        quantized = qairn.convert(source, calibration_config=config)
        seconds = time.perf_counter() - start
        run = open_model(quantized, threads=1)
        found = outputs(run, photos)
        timing = measure({recipe: run}, photos[:1], expected[:1], BURSTS, BURST_SECONDS)[recipe]
        assert quantized.quantization is not None
        line = [
            model.title,
            recipe,
            f"{np.mean(found.argmax(-1) == expected.argmax(-1)):.1%}",
            f"{signal_to_noise(expected, found):.1f}",
            f"{min(map(signal_to_noise, expected, found)):.1f}",
            f"{quantized.quantization.eight_bit_share:.0%}",
            f"{timing.ms:.1f}",
            f"{seconds:.1f}",
        ]
        print(*line)
        yield line


def main() -> None:
    args = parse_arguments()
    # Standard output is for the table alone.
    with redirect_stdout(sys.stderr):
        found = [line for name in args.models for line in lines(CLASSIFIERS[name], args)]
    print(table(HEADERS, found))


if __name__ == "__main__":
    main()
