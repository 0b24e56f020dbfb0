"""Calling a model from Python."""

import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.helper import make_node

import qairn
from onnx_oracle import make_model, on_onnxruntime, single
from small_models import IMAGE, convnet, decibels, difference, identity, noise


def test_every_stage_matches_onnxruntime(net):
    x = noise(*IMAGE)
    expected = on_onnxruntime(convnet(), {"x": x})
    model = qairn.convert(net)
    compiled = qairn.compile(model, config=qairn.CompileConfig(backend="CPU"))
    assert (model.save(), compiled.save()) == ("net.dlc", "net.bin")
    for stage in (model, compiled, qairn.load("net.dlc"), qairn.CompiledModel.load("net.bin")):
        result = stage(inputs=x, backend=qairn.BackendType.CPU)
        assert [name for name, _ in result] == ["logits", "features"]
        assert result.backend == "CPU"
        assert all(decibels(result[name], expected[name]) > 100 for name in expected)


def test_the_command_starts_without_numpy():
    script = "import sys, qairn.__main__; assert 'numpy' not in sys.modules; qairn.load"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {"convert", "Model"} <= set(dir(qairn)) and not hasattr(qairn, "missing")


def test_a_model_describes_itself(net):
    model = qairn.convert(net)
    ((graph, [x]),) = model.input_tensors
    assert (graph, x.name, x.dimensions, x.data_type) == ("net", "x", list(IMAGE), "float32")
    assert [tensor.name for tensor in model.output_tensors[0][1]] == ["logits", "features"]
    assert "net(x: float32[1, 3, 8, 10]) -> logits: float32[1, 4]" in repr(model)
    assert "'logits': float32[1, 4]" in repr(model(noise(*IMAGE)))
    assert qairn.compile(model).graphs_info == model.graphs_info


def test_inputs_go_by_declared_order_or_by_name(write):
    model = qairn.convert(write(difference(1)))
    assert model([np.array([1.0]), np.array([5.0])])["y"] == [4]
    assert model({"a": [5], "b": [1]})[np.int64(0)] == [4]
    several = model([{"a": [5], "b": [1]}, {"b": [2], "a": [0]}])
    assert (several["y"], several[1]) == ([[4], [-2]], {"y": [-2]})


@pytest.mark.parametrize("dtype", ["f8", "f2", ">f4", "i1", "u2", "i4", "i8", "u8", "?"])
def test_other_types_and_orders_are_cast(write, dtype):
    x = np.arange(6).reshape(3, 2).astype(dtype).T
    for taken in (np.float32, np.int32):
        y = qairn.convert(write(identity(2, 3, dtype=taken)))(x)["y"]
        np.testing.assert_array_equal(y, x.astype(taken), strict=True)


def test_float64_that_is_not_finite_is_taken(write):
    y = qairn.convert(write(identity(3)))(np.array([np.nan, 1e300, 0.1]))["y"]
    np.testing.assert_array_equal(y, np.float32([np.nan, np.inf, 0.1]))


@pytest.mark.parametrize(
    ("taken", "given"),
    [
        (np.int32, np.int64(2**31)),
        (np.uint8, np.int8(-1)),
        (np.int64, np.uint64(2**63)),
        (np.int64, np.float64(1.5)),
        (np.int64, np.float32("nan")),
        (np.float32, np.int64(2**24 + 1)),
        (np.bool_, np.int32(2)),
    ],
)
def test_no_whole_number_is_changed(write, taken, given):
    model = qairn.convert(write(identity(1, dtype=taken)))
    with pytest.raises(qairn.InputError, match=f"(?i)input 'x' .* value {given}"):
        model(given.reshape(1))


def test_large_integers_survive_float64(write):
    model = qairn.convert(write(identity(1, dtype=np.int64)))
    assert model(np.array([2.0**40 + 1]))["y"] == [2**40 + 1]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (noise(1, 3, 9, 9), r"'x' must have shape \[1, 3, 8, 10\], not \[1, 3, 9, 9\]"),
        (noise(1, 8, 10, 3), r"channels first \(NCHW\)"),
        (noise(3, 8, 10), "add the batch dimension"),
        (noise(0, 3, 8, 10), "must have shape"),
        (1.0, r"not \[\]"),
        ([noise(*IMAGE)] * 2, r"takes 1 input \('x'\), but got 2"),
        ([], "input 'x' is missing"),
        ({"image": noise(*IMAGE)}, "no input 'image'; it takes 'x'"),
        (None, "must be an array of real numbers, not NoneType"),
        (np.zeros(IMAGE, complex), "complex128"),
    ],
)
def test_wrong_inputs_are_one_clear_error(net, inputs, message):
    with pytest.raises(qairn.ExecutionError, match=message):
        qairn.convert(net)(inputs)


def test_several_batches_run_as_one_call(net):
    x = noise(6, *IMAGE[1:])
    one, two = qairn.convert(net), qairn.convert(net, batch=2)
    expected = np.concatenate([one(row[None])["logits"] for row in x])
    np.testing.assert_array_equal(one(x)["logits"], expected)
    assert decibels(two(x)["logits"], expected) > 100
    with pytest.raises(qairn.InputError, match="is 3, but the model takes batches of 2"):
        two(x[:3])


def test_a_first_dimension_that_is_no_batch_is_not_split(write):
    model = qairn.convert(write(single("Transpose", {"x": noise(2, 3)})))
    with pytest.raises(qairn.InputError, match="must have shape"):
        model(noise(4, 3))
    model = qairn.convert(write(difference(1, 3)))
    with pytest.raises(qairn.InputError, match="'b' holds 2 samples, but 'a' holds 1"):
        model([noise(2, 3), noise(1, 3)])


def test_initialize_sets_defaults_until_destroy(net):
    model = qairn.convert(net, float_precision=16)
    model.initialize("CPU", num_threads=1, use_native_output_data=True)
    assert model(noise(*IMAGE))[0].dtype == np.float16
    assert model(noise(*IMAGE), use_native_output_data=False)[0].dtype == np.float32
    model.destroy()
    assert model(noise(*IMAGE))[0].dtype == np.float32


def test_threads_share_one_model(classifier):
    model = qairn.load(classifier)
    inputs = [noise(1, 3, 224, 224, seed=seed) for seed in range(4)] * 3
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: model(x)[0], inputs))
    np.testing.assert_array_equal(together, [model(x, num_threads=1)[0] for x in inputs])


def test_a_call_releases_the_gil(classifier):
    model, x = qairn.load(classifier), noise(1, 3, 224, 224)
    model(x)
    go, others_ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), others_ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    # Now only a thread that gives up the GIL lets another run.
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(model(x, num_threads=1) and others_ran for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_call_allocates_only_its_outputs(write):
    x = noise(1, 1 << 20)
    nodes = [make_node("Relu", ["x"], ["y"])]
    model = qairn.convert(write(make_model(nodes, {"x": x})))
    x.flags.writeable = False
    tracemalloc.start()
    y = model(x)["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert x.nbytes <= peak < x.nbytes * 1.1
    assert y.flags.owndata and y.flags.writeable
    np.testing.assert_array_equal(y, np.maximum(x, 0))


def test_unaligned_inputs_are_read_rightly(write):
    x = np.frombuffer(b"\0" + noise(100).tobytes(), np.float32, offset=1)
    np.testing.assert_array_equal(qairn.convert(write(single("Neg", {"x": x})))(x)["y"], -x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: qairn.convert(p, float_precison=16), "did you mean 'float_precision'"),
        (lambda p: qairn.convert(p, calibration=None), "did you mean 'calibration_config'"),
        (lambda p: qairn.convert(p, float_precision=8), "32 or 16 bits, not 8"),
        (lambda p: qairn.convert(p, batch="two"), "batch='two' is invalid"),
        (lambda p: qairn.convert(p, backend="TPU"), "'TPU' is no backend"),
        (lambda p: qairn.convert(p, input_tensor_config=[{"nmae": "x"}]), "did you mean 'name'"),
        (lambda p: qairn.convert(p, input_tensor_config=[{}]), "needs 'name'"),
        (lambda p: qairn.convert(3), "path of a file, not int"),
        (lambda p: qairn.CalibrationConfig(datset=[]), "did you mean 'dataset'"),
        (lambda p: qairn.compile(qairn.convert(p), bakend="CPU"), "did you mean 'backend'"),
        (lambda p: qairn.compare(p, p, datset=[]), "did you mean 'dataset'"),
        (lambda p: qairn.convert(p).save(pth="a"), "did you mean 'path'"),
        (lambda p: qairn.QuantParam(1.0), "needs 'offset'"),
        (lambda p: qairn.compile(p), "takes what convert or load gives"),
        (lambda p: qairn.compile([]), "there is no model"),
        (lambda p: qairn.compile(qairn.convert(p), config={"soc_details": "a"}), "soc_details"),
        (lambda p: qairn.load(p, nmae="a"), "did you mean 'name'"),
        (lambda p: qairn.convert(p)([], num_thread=1), "did you mean 'num_threads'"),
        (lambda p: qairn.convert(p)([], num_threads=0), "at least 1 thread"),
        (lambda p: qairn.convert(p)([], device="phone"), "must be a qairn.Device"),
    ],
)
def test_wrong_arguments_are_refused(net, call, message):
    with pytest.raises(qairn.ValidationError, match=message):
        call(net)


def test_a_missing_encodings_file_is_named(net):
    with pytest.raises(qairn.ApplyEncodingsError, match=r"a\.encodings"):
        qairn.convert(net, encodings="a.encodings")


def test_outputs_that_exceed_memory_are_an_error(write, cli):
    """Each of a million rows grows to 4 GB."""
    repeats = {"repeats": np.array([1, 10**9])}
    path = write(single("Tile", {"x": noise(1, 1)}, repeats))
    with pytest.raises(qairn.ExecutionError, match="no memory for output 'y'"):
        qairn.convert(path)(noise(10**6, 1))
