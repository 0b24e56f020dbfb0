"""Compiling for the HTP and running on its emulator."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

import qairn
from onnx_oracle import make_model, on_onnxruntime, single
from onnxruntime_qnn_files import context_binary
from small_models import (
    IMAGE,
    build_library,
    convnet,
    decibels,
    difference,
    noise,
    quantize,
    reports,
    values,
)

EMULATED = "HTP (emulated)"
X = {"x": noise(*IMAGE)}


def compile_for(chip, model):
    return qairn.compile(model, config=qairn.CompileConfig(backend="HTP", soc_details=chip))


def through_a_binary(model, inputs, chip="chipset:SM8550"):
    result = qairn.load(compile_for(chip, model).save("model.bin"))(inputs)
    assert result.backend == EMULATED
    return dict(result.data)


def assert_same(found, expected):
    """The emulator sets the last bit of a float16 that it widens to float32."""
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_array_equal(np.float16(found), expected)


@pytest.mark.parametrize("chip", ["QCS6490", "SM8550"])
@pytest.mark.parametrize(("bits", "least"), [(8, 35), (16, 50)])
def test_a_binary_agrees_with_the_cpu(net, chip, bits, least):
    model = quantize(net, [X], act_precision=bits)
    found, expected = through_a_binary(model, X, f"chipset:{chip}"), model(X).data
    assert list(found) == ["logits", "features"]
    for name, wanted in expected.items():
        assert found[name].dtype == np.float32 and decibels(found[name], wanted) > least


def test_outputs_keep_their_order(write):
    x, sizes = {"x": noise(1, 4, 16)}, {"sizes": np.array([4, 2, 10])}
    model = single("Split", x, sizes, outputs=["z", "a", "m"], axis=2)
    found = through_a_binary(qairn.convert(write(model)), x)
    assert list(found) == ["z", "a", "m"]
    np.testing.assert_allclose(np.concatenate(list(found.values()), 2), x["x"], atol=1e-3)


def test_outputs_keep_an_order_in_which_they_are_not_computed(write):
    nodes = [make_node("Relu", ["x"], ["a/1"]), make_node("Tanh", ["a/1"], ["0:b"])]
    model = make_model(nodes, X, ["0:b", "a/1"])
    found = through_a_binary(qairn.convert(write(model)), X)
    assert list(found) == ["0:b", "a/1"]
    assert decibels(found["0:b"], np.tanh(np.maximum(X["x"], 0))) > 45


def test_inputs_keep_their_order(write):
    model, (one, five) = qairn.convert(write(difference(1, 4))), np.float32([[[1] * 4], [[5] * 4]])
    for inputs in ([one, five], {"a": five, "b": one}):
        assert_same(through_a_binary(model, inputs)["y"], [[4] * 4])


def test_an_input_that_nothing_reads_stays(write):
    inputs = {"idle": noise(1, 2), "x": noise(1, 4)}
    model = make_model([make_node("Relu", ["x"], ["y"])], inputs)
    found = through_a_binary(qairn.convert(write(model)), list(inputs.values()))
    assert decibels(found["y"], np.maximum(inputs["x"], 0)) > 55


def test_int64_stays_int64(write):
    nodes = [
        make_node("Gather", ["table", "ids"], ["rows"]),
        make_node("ArgMax", ["rows"], ["top"], axis=2),
    ]
    ids = {"ids": np.array([[3, 0, 7]])}
    model = make_model(nodes, ids, ["rows", "top"], {"table": noise(8, 6)})
    found, expected = through_a_binary(qairn.convert(write(model)), ids), on_onnxruntime(model, ids)
    assert found["top"].dtype == np.int64 and found["top"].tolist() == expected["top"].tolist()
    assert decibels(found["rows"], expected["rows"]) > 55


def test_a_layout_is_not_changed(write):
    x = {"x": np.arange(1024, dtype=np.float32).reshape(1, 128, 8)}
    nodes = [make_node("MatMul", ["x", "w"], ["p"]), make_node("Add", ["p", "b"], ["y"])]
    model = make_model(nodes, x, weights={"w": np.eye(8, dtype="f4"), "b": np.zeros(8, "f4")})
    assert_same(through_a_binary(qairn.convert(write(model)), x)["y"], x["x"])


def test_a_rank_over_four_compiles(write):
    x = {"x": np.ones((1, 2, 2, 2, 3), np.float32)}
    model = qairn.convert(write(single("MatMul", x, {"w": np.ones((3, 4), np.float32)})))
    assert_same(through_a_binary(model, x)["y"], np.full((1, 2, 2, 2, 4), 3))


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_huge_mask_gives_no_nan(write, is_quantized):
    lowest = np.finfo(np.float32).min
    x, mask = {"x": np.float32([[1, 2, 3]] * 2)}, np.float32([[0, 0, lowest], [lowest] * 3])
    nodes = [make_node("Add", ["x", "m"], ["s"]), make_node("Softmax", ["s"], ["y"])]
    source = write(make_model(nodes, x, weights={"m": mask}))
    y = through_a_binary(quantize(source, [x]) if is_quantized else qairn.convert(source), x)["y"]
    np.testing.assert_allclose(y[0], [0.2689, 0.7311, 0], atol=0.01)
    assert np.isfinite(y).all()


def test_a_bias_far_beyond_its_weights_survives(write):
    x = {"x": np.abs(noise(1, 4, 3, 3))}
    weights = {"w": noise(2, 4, 1, 1) * 1e-7, "b": np.float32([5, -4.5])}
    y = through_a_binary(quantize(write(single("Conv", x, weights)), [x]), x)["y"]
    np.testing.assert_allclose(y[0, :, 0, 0], [5, -4.5], atol=9.5 / 255)


def test_scores_survive_beside_boxes(write):
    inputs = {"boxes": np.float32([[0, 100, 320, 640]]), "scores": np.float32([[0.1, 0.9]])}
    y = through_a_binary(quantize(write(single("Concat", inputs, axis=1)), [inputs]), inputs)["y"]
    np.testing.assert_allclose(y[0, 4:], [0.1, 0.9], atol=0.02)


def test_dynamic_quantization_runs_or_is_named_first(write):
    x = {"x": np.float32([-1, 0, 1, 4.1])}
    nodes = [
        make_node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"], name="dynamic"),
        make_node("DequantizeLinear", ["q", "s", "z"], ["y"], name="back"),
    ]
    model = qairn.convert(write(make_model(nodes, x)))
    np.testing.assert_allclose(model(x, backend="HTP")["y"], x["x"], atol=0.02)
    try:
        y = through_a_binary(model, x)["y"]
    except qairn.CompilationError as refusal:
        assert "'dynamic'" in str(refusal) or "'back'" in str(refusal)
    else:
        np.testing.assert_allclose(y, x["x"], atol=0.02)


def test_a_rule_of_one_architecture_names_the_node(write, caplog):
    x, weights = {"x": noise(1, 4, 32)}, {"gamma": noise(32) + 2, "beta": noise(32, seed=1)}
    node = make_node("LayerNormalization", ["x", *weights], ["y"], name="norm")
    source = write(make_model([node], x, weights=weights))
    model = quantize(source, [x], act_precision=16, weights_precision=16)
    assert decibels(through_a_binary(model, x)["y"], model(x)["y"]) > 45
    caplog.clear()
    assert decibels(through_a_binary(model, x, "chipset:QCS6490")["y"], model(x)["y"]) > 40
    assert "'norm'" in caplog.text and "8 bits" in caplog.text


def test_float_is_refused_for_a_chip_without_it(cli, net):
    message = cli("compile", net, "--soc", "QCS6490", code=1).stderr
    assert "QCS6490" in message and "qairn quantize" in message
    assert not Path("net.bin").exists()


def test_float_runs_on_the_cpu_where_the_chip_has_none(cli, net, small):
    done = cli("run", net, "x.npy", "--soc", "QCS6490", "--json")
    sample, summary = reports(done)
    assert summary["backend"] == "CPU" and summary["on_cpu"] and "on the CPU" in done.stderr
    assert decibels(values(sample)["logits"], on_onnxruntime(convnet(), X)["logits"]) > 100


def test_a_layer_that_cannot_go_there_is_split_off(cli, write):
    """The HTP has no exact integer product."""
    nodes = [
        make_node("Conv", ["x", "w"], ["conv"], name="first"),
        make_node("Mul", ["conv", "nine"], ["scaled"]),
        make_node("Cast", ["scaled"], ["whole"], to=onnx.TensorProto.INT32),
        make_node("MatMul", ["whole", "m"], ["product"], name="exact"),
        make_node("Cast", ["product"], ["real"], to=onnx.TensorProto.FLOAT),
        make_node("Add", ["real", "conv"], ["y"], name="last"),
    ]
    x = {"x": np.round(noise(*IMAGE) * 2)}
    weights = {
        "w": np.round(noise(2, 3, 1, 1) * 2),
        "nine": np.float32(9),
        "m": np.eye(10, dtype="i4")[::-1],
    }
    model = make_model(nodes, x, ["y", "conv"], weights)
    np.save("x.npy", x["x"])
    Path("htp.json").write_text(json.dumps({"graphs": [{"graph_names": ["model"], "O": 3}]}))
    done = cli("run", write(model), "x.npy", "--backend", "HTP", "--config", "htp.json", "--json")
    sample, summary = reports(done)
    assert summary["backend"] == f"{EMULATED} + CPU" and "'exact'" in done.stderr
    assert {"exact"} <= {it["node"] for it in summary["on_cpu"]} <= {"exact", "whole", "real"}
    for name, wanted in on_onnxruntime(model, x).items():
        assert_same(values(sample)[name], wanted)
    assert "'exact'" in cli("compile", "model.onnx", "--backend", "HTP", code=1).stderr


@pytest.mark.parametrize("seed", range(6))
def test_any_split_gives_the_whole_s_result(write, seed):
    """Small whole numbers are exact on both sides."""
    rng, names, nodes = np.random.default_rng(seed), ["a", "b"], []
    for at in range(10):
        name, (x, y) = f"t{at}", rng.choice(names, 2)
        if at == 4 or rng.random() < 0.25:
            nodes += [
                make_node("Cast", [x], [f"{name}i"], to=onnx.TensorProto.INT32),
                make_node("MatMul", [f"{name}i", "m"], [f"{name}p"]),
                make_node("Cast", [f"{name}p"], [name], to=onnx.TensorProto.FLOAT),
            ]
        else:
            nodes.append(make_node(rng.choice(["Add", "Sub", "Max"]), [x, y], [name]))
        names.append(name)
    inputs = {name: rng.integers(-2, 3, (3, 4)).astype("f4") for name in "ab"}
    outputs = [*rng.choice(names[7:], 4, replace=False), "t4"]
    model = make_model(nodes, inputs, outputs, {"m": np.eye(4, dtype="i4")[::-1]})
    result = qairn.convert(write(model))(inputs, backend="HTP")
    assert result.backend.endswith("CPU")
    for name, wanted in on_onnxruntime(model, inputs).items():
        np.testing.assert_allclose(result[name], wanted, atol=1e-4)


def test_the_config_names_the_chip_and_the_graphs(cli, small):
    Path("config.json").write_text('{"backend_extensions": {"config_file_path": "htp.json"}}')

    def compile_with(code=0, **graph):
        htp = {"graphs": [{"graph_names": ["small"]} | graph], "devices": [{"soc_model": 93}]}
        Path("htp.json").write_text(json.dumps(htp))
        flags = ["--backend", "HTP", "--config", "config.json", "--graph-names", "small"]
        return cli("compile", "small.dlc", *flags, code=code)

    assert "2 MB" in compile_with(code=2, vtcm_mb=8).stderr
    assert "'smal'" in compile_with(code=2, graph_names=["smal"]).stderr
    assert "LIBNATIVE" not in compile_with(O=3).stdout
    (binary,) = reports(cli("inspect", "small.bin", "--json"))[0]["compiled"]["binaries"]
    assert (binary["chip"], binary["arch"]) == ("QCS6490", 68) and binary["sdk"].startswith("2.")


def test_a_mismatch_says_what_to_run(cli, small):
    cli("compile", "small.dlc", "--soc", "SM8550")
    message = cli("run", "small.bin", "x.npy", "--soc", "QCS6490", code=1).stderr
    assert "built for SM8550 (v73), this is QCS6490 (v68)" in message
    assert "qairn compile MODEL --backend HTP --soc QCS6490" in message
    assert "built for HTP" in cli("run", "small.bin", "x.npy", "--backend", "CPU", code=1).stderr
    assert "its .dlc" in cli("run", "small.bin", "x.npy", "--debug", code=2).stderr


def test_several_chips_go_into_a_dlc_or_a_folder(cli, small):
    chips = ["--soc", "QCS6490,SM8750"]
    assert ".dlc" in cli("compile", "small.dlc", *chips, "-o", "both.bin", code=1).stderr
    cli("compile", "small.dlc", *chips, "-o", "both.dlc")
    caches = [name for name in zipfile.ZipFile("both.dlc").namelist() if ".cache." in name]
    assert caches == ["htp.cache.qcs6490.0", "htp.cache.sm8750.0"]
    expected = small(X)["logits"]
    for flags, place in [
        ([], EMULATED),
        (["--soc", "SM8750"], EMULATED),
        (["--soc", "SM8550"], EMULATED),
        (["--backend", "CPU"], "CPU"),
    ]:
        sample, summary = reports(done := cli("run", "both.dlc", "x.npy", "--json", *flags))
        assert summary["backend"] == place and decibels(values(sample)["logits"], expected) > 35
        assert ("no cache" in done.stderr) == ("SM8550" in flags)

    cli("compile", "small.dlc", *chips, "-o", "folder/")
    binaries = sorted(Path("folder").iterdir())
    assert [path.name for path in binaries] == [f"{name}.bin" for name in caches]
    assert decibels(qairn.load(binaries[1])(X)["logits"], expected) > 35


def test_only_a_dlc_keeps_scalars_and_optional_inputs(cli, write):
    inputs = {"x": noise(1, 4), "shift": np.array(2, np.float32)}
    flags = [write(single("Add", inputs)), "--soc", "SM8550", "--optional-input", "shift"]
    assert "changes 'shift'" in cli("compile", *flags, "-o", "kept.dlc").stderr
    model = qairn.load("kept.dlc")
    assert model(inputs).backend == EMULATED
    assert decibels(model(inputs)["y"], inputs["x"] + 2) > 55
    assert decibels(model({"x": inputs["x"]})["y"], inputs["x"]) > 55


def test_several_graphs_share_a_binary(write):
    models = [quantize(write(convnet(seed), f"net{seed}.onnx"), [X]) for seed in (0, 1)]
    both = qairn.load(compile_for("chipset:SM8550", models).save("both.bin"))
    for model, graph in zip(models, both.graphs_info, strict=True):
        assert decibels(both(X, graph_names=[graph.name])["logits"], model(X)["logits"]) > 35


@pytest.mark.parametrize("backend", ["CPU", "HTP"])
def test_inner_tensors_come_back(cli, small, backend):
    run = ["run", "small.dlc", "x.npy", "--json", "--backend", backend]
    found = values(reports(cli(*run, "--debug"))[0])
    assert list(found)[:2] == ["logits", "features"]
    inner = next(name for name, it in list(found.items())[2:] if it.size == 6)
    assert decibels(found[inner].ravel(), found["features"].mean((0, 2, 3))) > 25
    assert list(values(reports(cli(*run, "--set-output-tensors", inner))[0]))[2:] == [inner]
    assert "'nothing'" in cli(*run, "--set-output-tensors", "nothing", code=2).stderr


class Samples(CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def test_a_binary_of_onnxruntime_runs(net):
    quantize_static(net, "qdq.onnx", Samples([X]), activation_type=QuantType.QUInt8)
    model = qairn.load(context_binary("qdq.onnx"))
    result, expected = model(X["x"]), on_onnxruntime(onnx.load("qdq.onnx"), X)
    assert result.backend == EMULATED
    for name, wanted in expected.items():
        assert decibels(result[name], wanted) > 30


def test_the_library_s_events_come_through(cli, small):
    done = cli("bench", "small.dlc", "--backend", "HTP", "--runs", 1, "--profile")
    assert EMULATED in done.stdout and "cycles" in done.stdout


@pytest.mark.parametrize(("backend", "place"), [("CPU", "CPU"), ("HTP", EMULATED)])
def test_a_model_library_runs_on_any_backend(cli, backend, place):
    build_library("model.c", "libmodel.so")
    np.save("x.npy", np.zeros((1, 4, 4, 2), np.float32))
    sample, summary = reports(cli("run", "libmodel.so", "x.npy", "--backend", backend, "--json"))
    assert summary["backend"] == place
    np.testing.assert_allclose(values(sample)["y"].ravel(), [0.1, 0] * 16, atol=1e-6)


def test_a_damaged_binary_is_one_error(cli, small):
    whole = Path(compile_for("chipset:SM8550", small).save("whole.bin")).read_bytes()
    for length in (40, 2000, len(whole) // 2):
        Path("cut.bin").write_bytes(whole[:length])
        assert "cut.bin" in cli("run", "cut.bin", "x.npy", code=1).stderr


@pytest.mark.parametrize(("backend", "library"), [("HTP", "libQnnHtp.so"), ("AIC", "libQnnAic.so")])
def test_a_missing_library_is_one_line(cli, small, backend, library):
    done = cli("compile", "small.dlc", "--backend", backend, "--library", ".", code=1)
    assert library in done.stderr and done.stderr.count("\n") == 1


def test_a_clamp_holds_on_a_grid_with_room_beyond_it(write):
    nodes = [
        make_node("Conv", ["x", "w"], ["wide"]),
        make_node("Clip", ["wide", "zero", "six"], ["clamped"]),
        make_node("Conv", ["clamped", "v"], ["y"]),
    ]
    weights = {"w": noise(4, 3, 1, 1) * 20, "v": noise(2, 4, 1, 1)}
    weights |= {"zero": np.float32(0), "six": np.float32(6)}
    model = quantize(write(make_model(nodes, X, weights=weights)), [X], act_precision=16)
    assert decibels(through_a_binary(model, X)["y"], model(X)["y"]) > 50


@pytest.mark.parametrize("chip", ["QCS6490", "SM8450"])
@pytest.mark.parametrize(("bits", "most_steps"), [(8, 0.02), (16, 0.5)])
def test_no_channel_of_a_product_is_offset_on_an_older_chip(write, chip, bits, most_steps):
    x = {"x": noise(1, 9, 32, 32)}
    weights = {"w": noise(32, 9, 1, 1, seed=1), "b": noise(32, seed=2)}
    source = write(single("Conv", x, weights))
    model = quantize(source, [x], act_precision=bits, widen_activations=bits == 16)
    step = model.output_tensors[0][1][0].quant_param.scale
    offsets = (through_a_binary(model, x, chip)["y"] - model(x)["y"]).mean((0, 2, 3)) / step
    assert abs(offsets.mean()) < most_steps
    assert np.abs(offsets).max() < 4 * most_steps


@pytest.mark.parametrize("bits", [8, 16])
def test_a_channel_with_tiny_weights_is_right_on_an_older_chip(write, bits):
    x = {"x": noise(1, 8, 4, 4)}
    weights = noise(40, 8, 1, 1, seed=1) / 2 ** np.arange(40, dtype=np.float32).reshape(-1, 1, 1, 1)
    model = quantize(write(single("Conv", x, {"w": weights})), [x], act_precision=bits)
    assert decibels(through_a_binary(model, x, "QCS6490")["y"], model(x)["y"]) > 55


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_recurrent_layer_is_quantized_for_a_chip_without_floats(write, op, gates):
    weights = {"w": noise(1, gates * 8, 6, seed=1), "r": noise(1, gates * 8, 8, seed=2) / 2}
    source = write(single(op, {"x": noise(5, 1, 6)}, weights, hidden_size=8))
    samples = [{"x": noise(5, 1, 6, seed=seed)} for seed in range(16)]
    model = qairn.convert(source).quantize({"dataset": samples}, target_soc_model="QCS6490")
    expected = on_onnxruntime(onnx.load(source), samples[0])["y"]
    assert decibels(through_a_binary(model, samples[0], "QCS6490")["y"], expected) > 30


def test_a_binary_is_compared_where_it_runs(cli, net, small):
    found, expected = through_a_binary(small, X, "QCS6490"), qairn.convert(net)(X)
    comparison = qairn.compare(net, "model.bin", [X])
    assert (comparison.backend, comparison.layers) == (EMULATED, [])
    for name, error in comparison.outputs.items():
        assert error.sqnr_db == pytest.approx(decibels(found[name], expected[name]))
    printed = cli("compare", net, "model.bin", "x.npy", "-o", "report.html").stdout
    assert f"model.bin on {EMULATED} against net.onnx" in printed
    assert f"{comparison.outputs['logits'].sqnr_db:.1f} dB" in printed


def test_a_mask_that_is_cast_from_integers_is_quantized(write):
    nodes = [
        make_node("Cast", ["mask"], ["kept"], to=onnx.TensorProto.FLOAT),
        make_node("Sub", ["one", "kept"], ["dropped"]),
        make_node("Mul", ["dropped", "lowest"], ["offsets"]),
        make_node("Add", ["x", "offsets"], ["scores"]),
        make_node("Softmax", ["scores"], ["y"]),
    ]
    inputs = {"x": noise(1, 8), "mask": np.int64([[1] * 5 + [0] * 3])}
    source = make_model(nodes, inputs, weights={"one": np.float32(1), "lowest": np.float32(-3e38)})
    found = through_a_binary(quantize(write(source), [inputs]), inputs, "QCS6490")
    assert decibels(found["y"], on_onnxruntime(source, inputs)["y"]) > 40
