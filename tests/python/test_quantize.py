"""Calibrating and quantizing."""

import itertools
import platform
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import qairn
from onnx_oracle import on_onnxruntime
from small_models import IMAGE, convnet, decibels, noise

ROWS = noise(6, *IMAGE[1:])
ISAS = {"x86_64": ["portable", "avx2", "avxvnni", "avx512"]}.get(platform.machine(), ["portable"])


def quantized(path, dataset, batch=None, **options):
    calibration = qairn.CalibrationConfig(dataset=dataset, **options)
    return qairn.convert(path, calibration_config=calibration, batch=batch)


def stored(model):
    return Path(model.save("stored.dlc")).read_bytes()


def test_more_bits_come_closer_to_float(net):
    x = ROWS[:1]
    expected = on_onnxruntime(convnet(), {"x": x})["features"]
    eight, sixteen = (quantized(net, ROWS, act_precision=bits) for bits in (8, 16))
    assert eight.quantized and qairn.compile(eight).quantized and not qairn.convert(net).quantized
    assert [m.graphs_info[0].inputs[0].data_type for m in (eight, sixteen)] == ["uint8", "uint16"]
    assert (
        35 < decibels(eight(x)["features"], expected) < decibels(sixteen(x)["features"], expected)
    )


def test_every_form_of_dataset_gives_the_same_model(net):
    Path("data").mkdir()
    for index, row in enumerate(ROWS):
        row.tofile(f"data/{index}.raw")
    Path("list.txt").write_text("".join(f"x:=data/{index}.raw\n" for index in range(len(ROWS))))
    np.save("all.npy", ROWS)
    expected = stored(quantized(net, ROWS))
    for dataset in (
        [row[None] for row in ROWS],
        ({"x": row[None].astype(np.float64)} for row in ROWS),
        [[ROWS[:4]], [ROWS[4:]]],
        {"x": ROWS},
        "list.txt",
        Path("data"),
        ["all.npy"],
    ):
        assert stored(quantized(net, dataset)) == expected
    assert stored(qairn.convert(net).quantize({"dataset": ROWS})) == expected


def test_num_of_samples_stops_an_endless_dataset(net):
    endless = itertools.cycle([ROWS[:2], ROWS[2:]])
    assert stored(quantized(net, endless, num_of_samples=3)) == stored(quantized(net, ROWS[:3]))


def test_samples_are_grouped_into_the_models_batches(net, caplog):
    rows = [row[None] + 3 for row in ROWS]
    one, four = (quantized(net, rows, batch=batch, batch_size=4) for batch in (1, 4))
    notes = [message for message in caplog.messages if "batch" in message]
    assert notes == ["note: batch size 4 has no effect: the model takes batches of 1"]
    for ours, theirs in zip(one.graphs_info[0].outputs, four.graphs_info[0].outputs, strict=True):
        assert ours.quant_param.scale == pytest.approx(theirs.quant_param.scale, rel=1e-5)


@pytest.mark.parametrize(
    "option", ["per_channel_quantization", "widen_activations", "bias_correction"]
)
def test_each_switch_has_an_effect(net, option):
    assert stored(quantized(net, ROWS, **{option: False})) != stored(quantized(net, ROWS))


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ([], {}, "calibration data is empty"),
        ([ROWS[:1], ROWS[:1] * np.nan], {}, r"dataset\[1\]: input 'x' has NaN"),
        ([ROWS[0]], {}, r"dataset\[0\]: input 'x' must have shape"),
        ("missing.txt", {}, "missing.txt"),
        (3, {}, "a path or an iterable"),
        (ROWS, {"act_precision": 4}, "8 or 16 bits, not 4"),
        (ROWS, {"act_calibration_method": "kl"}, "'kl' is no calibration method; use min-max"),
        (ROWS, {"percentile_calibration_value": 99}, "needs the calibration method 'percentile'"),
        (ROWS, {"param_quantizer_schema": "signed"}, "'signed' is no schema"),
        (ROWS, {"restrict_quantization_steps": "0x7F"}, "two hexadecimal codes"),
        (ROWS, {"mixed_precision": "yes"}, "'auto' or a number of dB"),
        (ROWS, {"precision_overrides": {"x": 12}}, "'12' is no precision"),
        (ROWS, {"lpbq": True}, "needs a block_size"),
    ],
)
def test_bad_calibration_is_refused(net, dataset, options, message):
    with pytest.raises(qairn.QairnError, match=message):
        quantized(net, dataset, **options)


def test_the_datasets_own_exception_comes_through(net):
    def interrupted():
        yield ROWS
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        quantized(net, interrupted())


def test_ctrl_c_stops_an_endless_calibration(net):
    alarm = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        alarm.start()
        quantized(net, itertools.repeat(ROWS))


def test_quantizing_ends_with_the_error_of_each_output(net, cli, caplog):
    rows = noise(11, *IMAGE[1:])
    model = quantized(net, rows)
    report = model.quantization
    assert (report.samples, report.measured_samples) == (11, 8)
    runs = [on_onnxruntime(convnet(), {"x": row[None]}) for row in rows[:8]]
    for name, actual in model(rows[:8]):
        expected = np.concatenate([run[name] for run in runs])
        error = report.outputs[name]
        assert error.sqnr_db == pytest.approx(decibels(actual, expected), abs=0.01)
        assert error.largest_error == pytest.approx(np.abs(actual - expected).max(), abs=1e-4)
        assert (
            f"'{name}' against float, on 8 calibration samples: {error.sqnr_db:.1f} dB"
            in caplog.text
        )
    assert [error.top1_agreement for error in report.outputs.values()] == [1, None]
    assert qairn.load(model.save()).quantization is None
    np.save("rows.npy", rows)
    printed = cli("quantize", net, "rows.npy").stdout.splitlines()[-2:]
    assert [f"note: {line}" for line in printed] == caplog.messages[-2:]


def test_the_result_keeps_the_rules_of_its_backend_and_chip(net, cli):
    np.save("rows.npy", ROWS)
    config = {"dataset": ROWS}
    htp, cpu = (qairn.convert(net, None, config, backend) for backend in ("HTP", "CPU"))
    assert stored(htp) == stored(quantized(net, ROWS)) != stored(cpu)
    assert stored(qairn.convert(net, backend="CPU").quantize(config)) == stored(cpu)
    assert stored(qairn.convert(net).quantize(config, backend="CPU")) == stored(cpu)
    cli("quantize", qairn.convert(net).save(), "rows.npy", "--target-backend=CPU", "-o", "cpu.dlc")
    assert Path("cpu.dlc").read_bytes() == stored(cpu)

    assert "qairn quantize" in cli("convert", net, "--chip=QCS6490", code=1).stderr
    cli("quantize", net, "rows.npy", "--chip=QCS6490", "-o", "chip.dlc")
    model = qairn.convert(net).quantize(config, target_soc_model="qcs6490")
    assert Path("chip.dlc").read_bytes() == stored(model)
    for options, message in [
        ({"target_soc_model": "QCS1"}, "unknown chip 'QCS1'"),
        ({"target_soc_model": "QCS6490", "backend": "CPU"}, "backend HTP only"),
    ]:
        with pytest.raises(qairn.ValidationError, match=message):
            qairn.convert(net, **options)


def test_the_bits_are_the_same_on_every_isa_and_thread_count(classifier, monkeypatch):
    x, results = noise(1, 3, 224, 224) * 2, set()
    for isa in ISAS:
        monkeypatch.setenv("QAIRN_ISA", isa)
        model = qairn.load(classifier)
        results |= {model(x, num_threads=threads)[0].tobytes() for threads in (1, 2, 3)}
    assert len(results) == 1


def test_a_large_error_comes_with_the_ways_out(net, caplog):
    quantized(net, noise(4, *IMAGE[1:]))
    assert "qairn compare" not in caplog.text
    quantized(net, noise(4, *IMAGE[1:]), restrict_quantization_steps="-0x1 0x1", bias_precision=8)
    assert "`--mixed-precision auto`" in caplog.messages[-1]
