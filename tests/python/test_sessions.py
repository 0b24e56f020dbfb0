"""What a model keeps between calls, and the settings that change how they run."""

import copy
import json
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import qairn
from onnx_oracle import single
from qairn import CompileConfig, Device, HtpGraphConfig, RemoteDeviceIdentifier
from small_models import IMAGE, decibels, noise

X = noise(*IMAGE)
PHOTO = noise(1, 3, 224, 224)


def is_mapped(name):
    return str(name) in Path("/proc/self/maps").read_text()


def test_an_asynchronous_call_returns_first_and_owns_its_inputs(classifier):
    model, x = qairn.load(classifier), PHOTO.copy()
    expected = model(x)[0]
    busy = model(x, synchronous=False, duration=0.3)
    result = model({model.input_tensors[0][1][0].name: x}, synchronous=False)
    x[:] = 0
    assert not result.done() and "running" in repr(result)
    model.destroy()
    np.testing.assert_array_equal(result[0], expected)
    assert busy.done()
    with pytest.raises(qairn.InputError, match="must have shape"):
        model(X, synchronous=False)


def test_the_queue_has_a_depth(net):
    model = qairn.convert(net)
    depth = {"async_execute_queue_depth": 1}
    model.initialize(synchronous=False, context_execute_custom_config=depth)
    first, second = model(X, duration=0.1), model([{"x": X}])
    assert first.done()
    np.testing.assert_array_equal(second.wait()["logits"], [first["logits"]])


def test_use_mmap_chooses_where_a_model_lives(net, here, monkeypatch):
    monkeypatch.setenv("QAIRT_TMP_DIR", str(here / "scratch"))
    model = qairn.convert(net)
    expected = model(X)[0]
    assert not is_mapped(here / "scratch")
    np.testing.assert_array_equal(model(X, use_mmap=True)[0], expected)
    assert is_mapped(here / "scratch") and not os.listdir("scratch")
    model.destroy()
    assert not is_mapped(here / "scratch")

    loaded = qairn.load(qairn.compile(model).save())
    assert is_mapped(here / "net.bin")
    loaded.initialize(use_mmap=False)
    assert not is_mapped(here / "net.bin")
    np.testing.assert_array_equal(loaded(X)[0], expected)


def test_weights_are_not_read_until_they_are_used(write):
    weights = noise(64, 64)
    path = Path(qairn.convert(write(single("MatMul", {"x": noise(1, 64)}, {"w": weights}))).save())
    content = bytearray(path.read_bytes())
    content[content.index(weights[32, 32].tobytes())] ^= 1
    path.write_bytes(content)
    model = qairn.load(path, load_weight_data=False)
    assert model.output_tensors[0][1][0].dimensions == [1, 64] and not model.quantized
    with pytest.raises(qairn.LoadAssetError, match="damaged"):
        model(noise(1, 64))


def test_models_and_results_can_be_pickled(net):
    model = qairn.convert(net, calibration_config={"dataset": X})
    model.name = "own"
    compiled = qairn.compile(model, config=CompileConfig(float_math="fp32"))
    for each in (model, compiled):
        each.initialize(use_native_output_data=True)
        for twin in (pickle.loads(pickle.dumps(each)), copy.deepcopy(each)):
            assert (type(twin), twin.name) == (type(each), "own")
            assert twin.quantization == each.quantization
            np.testing.assert_array_equal(twin(X)[0], each(X)[0], strict=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(compiled, X, profiling_level="detailed").result()
    np.testing.assert_array_equal(result[0], model(X)[0], strict=True)
    assert result.profile.layers


def test_a_pickle_keeps_the_scalars_that_a_vendors_binary_cannot(write):
    inputs = {"x": noise(1, 4), "shift": np.array(2, np.float32)}
    compiled = qairn.compile(qairn.convert(write(single("Add", inputs))), backend="HTP")
    twin = pickle.loads(pickle.dumps(compiled))
    np.testing.assert_array_equal(twin(inputs)["y"], compiled(inputs)["y"])


@pytest.mark.parametrize("work", ["batches", "repeats", "calibration"])
def test_ctrl_c_stops_long_work(classifier, net, work):
    model, small = qairn.load(classifier), qairn.convert(net)
    model.initialize(num_threads=1)
    photos = np.zeros((2000, *PHOTO.shape[1:]), np.float32)
    works = {
        "batches": lambda: model(photos),
        "repeats": lambda: small(X, duration=1000),
        "calibration": lambda: small.quantize({"dataset": iter(lambda: [X], None)}),
    }
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        works[work]()
    signal.signal(signal.SIGINT, previous)
    assert small(X)[0].shape == (1, 4)


def test_a_profile_names_the_layers_and_counts_the_runs(net):
    model = qairn.convert(net)
    assert model(X).profile is None
    with qairn.Profiler({"level": "detailed"}) as profiler, ThreadPoolExecutor(1) as pool:
        report = model(X, num_inferences=3).profile
        pool.submit(model, X).result()
    assert report is profiler.generate_report(0)
    assert sum(layer.multiply_adds for layer in report.layers) == 6 * 27 * 80 + 6 * 4
    (summary,) = profiler.summaries()
    assert "3 runs" in str(report) and "4 runs" in str(summary)
    report.dump("page.html")
    report.dump("run.trace.json")
    assert Path("page.html").read_text() == report.html()
    assert json.loads(Path("run.trace.json").read_text()) == report.chrome_trace()


def test_the_cpu_takes_float_math_and_a_target(net):
    model = qairn.convert(net)
    rounded = qairn.compile(model, config=CompileConfig(float_math="bf16"))
    assert decibels(rounded(X)["features"], model(X)["features"]) > 35
    assert qairn.compile(model, config={"cpu_target": "dotprod"}).isa == "dotprod"


def test_inner_tensors_of_a_compiled_model_are_for_its_own_chip(small, caplog):
    compiled = qairn.compile(small, config={"backend": "HTP", "soc_details": "QCS6490"})
    for model in (compiled, qairn.load(compiled.save("compiled.dlc"))):
        assert len(model(X, debug=True)) > 2
        (engine,) = model._sessions.engines()
        (path,) = engine.save_binaries("binaries")
        assert "qcs6490" in str(path) and "no chip is named" not in caplog.text


def test_lpai_takes_its_config_as_a_dict(net):
    model = qairn.convert(net, backend="LPAI", calibration_config={"dataset": X})
    model.initialize("LPAI", backend_config={"lpai_backend": {"target_env": "x86"}})
    assert model(X, lpai_execute={"fps": 30}).backend == "LPAI (simulated on CPU)"
    with pytest.raises(qairn.ValidationError, match=r"^unknown key 'fpss'; did you mean 'fps'"):
        model(X, lpai_execute={"fpss": 30})
    config = {"backend": "LPAI", "backend_config": {"lpai_backend": {"target_env": "x86"}}}
    assert qairn.compile(model, config=config)(X, debug=True).backend == "LPAI (simulated on CPU)"


def test_a_missing_library_fails_the_step_that_needs_it(net):
    model = qairn.convert(net)
    with pytest.raises(qairn.CompilationError, match="libQnnAic"):
        qairn.compile(model, backend="AIC")
    with pytest.raises(qairn.ExecutionError, match="libQnnAic"):
        model(X, backend="AIC")


def test_check_names_what_a_chip_rejects(net):
    report = qairn.check(net, "QCS6490")
    assert not report and "Conv2d" in [finding.op for finding in report.findings]
    assert report.findings[0].fix in str(report)
    assert qairn.check(qairn.convert(net, calibration_config={"dataset": X}), "chipset:QCS6490")


def test_soc_details_fills_the_devices_unless_they_are_given(caplog):
    config = CompileConfig(backend="HTP", soc_details="chipset:SM8550")
    config.soc_details = "dsp_arch:v68|chipset:SM8650"
    chips = [(device.soc_model, device.dsp_arch) for device in config.device_custom_configs]
    assert chips == [(None, "v68"), (57, "v75")]
    assert CompileConfig(**json.loads(config.model_dump_json())) == config
    config.device_custom_configs = [qairn.HtpDeviceConfig(dsp_arch="v79")]
    assert config._settled().device_custom_configs[0].dsp_arch == "v79"
    assert "soc_details is ignored" in caplog.text


def test_htp_configs_become_the_backends_json():
    graph = HtpGraphConfig(name="net", vtcm_size_in_mb=2, optimization_type=3)
    assert repr(graph) == "HtpGraphConfig(name='net', vtcm_size_in_mb=2, optimization_type=3)"
    assert qairn.HtpConfigHelper.to_backend_extension_dict(
        graph_configs=[graph], memory_config=qairn.HtpMemoryConfig(mem_type="shared_buffer")
    ) == {
        "graphs": [{"graph_names": ["net"], "vtcm_mb": 2, "O": 3}],
        "memory": {"mem_type": "shared_buffer"},
    }


def test_devices_are_described_in_each_form(net):
    phone = Device(
        RemoteDeviceIdentifier(serial_id="abcd123"), type=qairn.DevicePlatformType.ANDROID
    )
    assert pickle.loads(pickle.dumps(phone)) == Device(identifier={"serial_id": "abcd123"})
    assert Device("abcd123").type == "ANDROID"
    assert qairn.convert(net)(X, device=Device(type="x86_64_linux")).backend == "CPU"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HtpGraphConfig(vtcm_size_mb=1), "did you mean 'vtcm_size_in_mb'"),
        (lambda: HtpGraphConfig(optimization_type=7), "optimization_type=7 is invalid.* 0 to 3"),
        (lambda: qairn.HtpDeviceCoreConfig(perf_profile="brust"), "did you mean 'burst'"),
        (lambda: qairn.HtpDeviceConfig(dsp_arch="v7"), "no HTP architecture"),
        (lambda: CompileConfig(backend="HTP", soc_details="chipset:QCS6940"), "QCS6490"),
        (lambda: setattr(CompileConfig(), "soc_detail", ""), "did you mean 'soc_details'"),
        (lambda: CompileConfig(data_format_config="a.json"), "leave data_format_config out"),
        (lambda: qairn.ExecutionConfig(num_inferences=0), "whole number of at least 1"),
        (lambda: qairn.Profiler({"levle": "basic"}), "did you mean 'level'"),
        (lambda: qairn.Profiler({"level": "all"}), "basic, detailed"),
        (lambda: qairn.Model("net.dlc"), "use qairn.load"),
        (lambda: RemoteDeviceIdentifier(serial="a"), "did you mean 'serial_id'"),
        (lambda: Device({"port": 22}, "LINUX_EMBEDDED"), "needs a hostname"),
        (lambda: Device({"hostname": "-board"}, "LINUX_EMBEDDED"), "no host name"),
        (lambda: Device("a", timeout=0), "over 0 seconds"),
        (lambda: Device("a", "QNX"), "cannot be reached"),
    ],
)
def test_wrong_settings_are_refused(call, message):
    with pytest.raises(qairn.ValidationError, match=message):
        call()


def test_a_compiled_model_needs_a_backend(net):
    module = qairn.convert(net).module
    with pytest.raises(AttributeError, match="no backend"):
        qairn.CompiledModel(module)(X)
    assert qairn.CompiledModel(module, "CPU")(X).backend == "CPU"
    with pytest.raises(qairn.ValidationError, match="compiled for CPU, not for HTP"):
        qairn.load(qairn.compile(qairn.Model(module)).save(), backend="HTP")
