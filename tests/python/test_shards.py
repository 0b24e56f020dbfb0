"""Calibrating on shards gives what one process does."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qairn
from lora_models import Lora, linear
from qairn import CalibrationConfig, CalibrationStatistics
from small_models import ASSETS, IMAGE, convnet, noise

# Each has another size, so that histograms widen and sums lose bits.
SAMPLES = [noise(*IMAGE, seed=seed) * 3.0 ** (seed % 7 - 3) for seed in range(40)]


def sent(value):
    return pickle.loads(pickle.dumps(value))


def content(model):
    return Path(model.save("saved.dlc")).read_bytes()


def on_shards(model, shards, **options):
    parts = (sent(model).calibrate(CalibrationConfig(dataset=it, **options)) for it in shards)
    statistics = CalibrationStatistics.merge(map(sent, parts))
    return model.quantize(CalibrationConfig(**options), statistics=statistics)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"act_precision": 16, "weights_precision": 4},
        {"mixed_precision": 45},
        {"act_calibration_method": "entropy"},
        {"act_calibration_method": "percentile", "cross_layer_equalization": True},
    ],
    ids=str,
)
def test_any_shards_in_any_order_give_the_same_file(net, options):
    model = qairn.convert(net)
    whole = model.quantize(CalibrationConfig(dataset=SAMPLES, **options))
    in_order = on_shards(model, [SAMPLES[:3], [], SAMPLES[3:]], **options)
    assert in_order.quantization == whole.quantization
    dealt = on_shards(model, [SAMPLES[:0:-2], SAMPLES[::2]], **options)
    assert content(in_order) == content(whole) == content(dealt)


def test_use_cases_are_calibrated_on_shards(here):
    lora = Lora(linear).write()
    model = qairn.convert("net.onnx", lora_importer_config="lora.yaml")
    samples = [lora.sample(seed) for seed in range(6)]
    whole = model.quantize(CalibrationConfig(dataset=samples))
    assert content(on_shards(model, [samples[4:], samples[:4]])) == content(whole)


def test_statistics_serve_other_widths_and_do_not_grow(net):
    model = qairn.convert(net)
    few, many = (model.calibrate(CalibrationConfig(dataset=SAMPLES[:n])) for n in (10, 40))
    assert (few.samples, many.samples) == (10, 40)
    assert len(pickle.dumps(many)) < 1.01 * len(pickle.dumps(few))
    whole = model.quantize(CalibrationConfig(dataset=SAMPLES, act_precision=16))
    assert content(model.quantize({"act_precision": 16}, statistics=many)) == content(whole)


def test_statistics_that_do_not_fit_are_refused(net, write):
    model, other = qairn.convert(net), qairn.convert(write(convnet(seed=1)))
    own, foreign = (it.calibrate({"dataset": SAMPLES[:2]}) for it in (model, other))
    for options, statistics, message in [
        ({}, foreign, "another model"),
        ({"mixed_precision": "auto"}, own, "other options"),
        ({"act_calibration_method": "mse"}, own, "other options"),
        ({"dataset": SAMPLES}, own, "not both"),
        ({"num_of_samples": 1}, own, "cannot be cut to 1"),
        ({}, [own], "what Model.calibrate gives"),
    ]:
        with pytest.raises(qairn.ValidationError, match=message):
            model.quantize(options, statistics=statistics)
    for parts, message in [([own, foreign], "another model"), ([], "at least one")]:
        with pytest.raises(qairn.ValidationError, match=message):
            CalibrationStatistics.merge(parts)
    with pytest.raises(qairn.QuantizationError, match="empty"):
        model.quantize({}, statistics=model.calibrate({}))

    damaged = bytearray(pickle.dumps(own))
    damaged[len(damaged) // 2] ^= 1
    with pytest.raises(qairn.LoadAssetError, match="damaged"):
        pickle.loads(damaged)


def test_the_example_on_ray_gives_the_result_of_one_process(net):
    Path("samples").mkdir()
    for index, sample in enumerate(SAMPLES):
        np.save(f"samples/{index}.npy", sample)
    done = subprocess.run(
        [sys.executable, ASSETS.parent / "on_ray.py", net, "samples"],
        env=os.environ | {"PYTHONPATH": str(Path(qairn.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr

    model = qairn.convert(net)
    whole = model.quantize(CalibrationConfig(dataset="samples"))
    assert Path("quantized.dlc").read_bytes() == content(whole)
    same = sum(model(x)["logits"].argmax() == whole(x)["logits"].argmax() for x in SAMPLES)
    assert f"same top class on {same} of 40" in done.stdout
