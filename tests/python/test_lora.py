"""LoRA, against ONNX Runtime on the merged weights."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import qairn
from lora_models import STRENGTHS, Lora, conv, linear
from small_models import decibels, noise

CONFIG = ("--lora-tensor-names", "names.txt", "--lora-importer-config", "lora.yaml")
CALIBRATION = qairn.CalibrationConfig(dataset="samples")
CASES = [None, *STRENGTHS]
KINDS = pytest.mark.parametrize(
    "kind",
    [Lora(linear), Lora(conv), Lora(linear, branches=False), Lora(conv, branches=False)],
    ids=["linear", "conv", "whole-linear", "whole-conv"],
)


def run(model, case):
    return qairn.load(model)(np.load("x.npy"), use_case=case)["y"]


@pytest.fixture
def run_command(cli):
    def run_command(model, case, *flags, **options):
        results = ("-o", "results", "--format=npy")
        cli("run", model, "x.npy", "--use-case", case, *results, *flags, **options)
        return np.load("results/Result_0/y.npy")

    return run_command


@pytest.fixture
def lora(here):
    return Lora(linear).write()


@KINDS
def test_a_float_use_case_is_the_merged_model(cli, kind):
    kind.write()
    cli("convert", "net.onnx", *CONFIG)
    cli("compile", "net.dlc", "--lora", "out/lora_output_files.yaml", "-o", "base.bin")
    for case in CASES:
        assert decibels(run("base.bin", case), kind.expected(case)) > 100
    assert decibels(kind.expected("legal"), kind.expected(None)) < 15
    if kind.branches:
        assert Path("legal.bin").stat().st_size < Path("base.bin").stat().st_size / 2


@KINDS
def test_a_quantized_use_case_is_within_its_noise_on_cpu_and_htp(cli, kind):
    """The use case with the widest ranges sets the steps that all share. The yardstick is the error
    of its merged model, quantized by itself; a branch rounds more often, and may double that."""
    kind.write()
    onnx.save(kind.model(kind.merged("legal"), False), "merged.onnx")
    merged = qairn.convert("merged.onnx", calibration_config=CALIBRATION)
    yardstick = np.linalg.norm(merged(kind.sample())["y"] - kind.expected("legal"))
    assert yardstick < np.linalg.norm(kind.expected("legal")) / 30

    cli("quantize", "net.onnx", "samples", *CONFIG, "-o", "net.dlc")
    for folder, flags in [("cpu", []), ("htp", ["--soc", "QCS6490"])]:
        Path(folder).mkdir()
        cli("compile", "net.dlc", *flags, "-o", f"{folder}/base.bin")
        compiled = qairn.load(f"{folder}/base.bin")
        for case in CASES:
            result = compiled(kind.sample(), use_case=case)
            assert result.backend == ("HTP (emulated)" if flags else "CPU")
            assert np.linalg.norm(result["y"] - kind.expected(case)) < 2 * yardstick


@pytest.mark.parametrize(
    "flags",
    ["--quant-updatable-mode none", "--quant-updatable-mode all --activation-bits 16"],
)
def test_a_dlc_is_quantized_for_the_use_cases_that_it_carries(cli, lora, flags):
    mode, recipe = flags.split()[:2], flags.split()[2:]
    cli("convert", "net.onnx", *CONFIG, *mode)
    cli("quantize", "net.dlc", "samples", "-o", "q.dlc", *recipe)
    compiled = cli("compile", "q.dlc", "--lora", "out/lora_output_files.yaml", "-o", "base.bin")
    assert compiled.stderr == ""
    for case in CASES:
        assert decibels(run("base.bin", case), lora.expected(case)) > 30


def test_a_use_case_brings_its_own_encodings(cli, here):
    """The base has AIMET's kind of file, in which the idle branch has next to no range."""
    lora = Lora(conv).write()

    def write(path, ranges, weights):
        def entry(name, scales, offset):
            offsets = [offset] * len(scales)
            kind = "PER_CHANNEL" if len(scales) > 1 else "PER_TENSOR"
            known = {"bw": 8, "dtype": "INT", "is_sym": len(scales) > 1, "enc_type": kind}
            return known | {"name": name, "scale": scales, "offset": offsets}

        def peaks(value):
            return np.maximum(np.abs(value).max(axis=(1, 2, 3)) / 127, 1e-6).tolist()

        listed = {
            "version": "1.0.0",
            "activation_encodings": [entry(k, [v / 127], -128) for k, v in ranges.items()],
            "param_encodings": [entry(k, peaks(v), -128) for k, v in weights.items()],
        }
        Path(path).write_text(json.dumps(listed))

    frozen = {name: value for name, value in lora.merged(None).items() if name[0] == "w"}
    ranges = {"x": 1, "base": 3, "down": 2, "up": 1e-4, "sum": 4, "relu": 4, "y": 4}
    write("base.json", ranges, frozen | lora.factors(None))
    write("legal.json", ranges | {"down": 3, "up": 1.5, "y": 5}, lora.factors("legal"))
    entry = "{name: legal, lora_weights: legal.safetensors, quant_overrides: legal.json}"
    Path("lora.yaml").write_text(f"use_case: [{entry}]")
    done = cli("convert", "net.onnx", *CONFIG, "--encodings", "base.json")
    assert "'y' keep the base's encodings, as quant_updatable_mode is adapter_only" in done.stderr
    for case in (None, "legal"):
        assert decibels(run("net.dlc", case), lora.expected(case)) > 27


def test_an_adapter_that_calibration_never_saw_is_not_lost_silently(cli, lora):
    lora.write_cases("new.yaml", ["new"])
    cli("quantize", "net.onnx", "samples", *CONFIG[:2], "-o", "idle.dlc")
    refusal = cli("compile", "idle.dlc", "--lora", "new.yaml", code=1).stderr
    assert "use case 'new': 'b1' was all zeros" in refusal

    cli("quantize", "net.onnx", "samples", *CONFIG, "-o", "net.dlc")
    assert "not calibrated for it" in cli("compile", "net.dlc", "--lora", "new.yaml").stderr
    assert decibels(run("net.bin", "new"), lora.expected("new")) > 30


def test_patches_outlive_their_build_and_fit_only_their_base(cli, run_command, lora):
    cli("compile", "net.onnx", *CONFIG, "-o", "base.bin")
    elsewhere = run_command("base.bin", "legal", env={"QAIRN_ISA": "portable"})
    assert decibels(elsewhere, lora.expected("legal")) > 100
    assert "load 'base.bin' and choose" in cli("run", "legal.bin", "x.npy", code=1).stderr
    unknown = cli("run", "base.bin", "x.npy", "--use-case=law", code=2).stderr
    assert "it has 'legal', 'poems-v1.2'" in unknown

    before = Path("legal.bin").read_bytes()
    for taken, why in [("other.bin", "belongs to 'base.bin'"), ("legal.bin", "own name")]:
        assert why in cli("compile", "net.onnx", *CONFIG, "-o", taken, code=1).stderr
    assert Path("legal.bin").read_bytes() == before and not Path("other.bin").exists()

    Path("q").mkdir()
    cli("quantize", "net.onnx", "samples", *CONFIG, "-o", "q/net.dlc")
    cli("compile", "q/net.dlc")
    shutil.copy("legal.bin", "q")
    wrong = cli("run", "q/net.bin", "x.npy", "--use-case=legal", code=1).stderr
    assert "patches another model" in wrong
    assert decibels(run("q/net.bin", "poems-v1.2"), lora.expected("poems-v1.2")) > 30

    for damaged in (before[:100], before[:-1], before[:60] + b"?" + before[61:]):
        Path("legal.bin").write_bytes(damaged)
        assert "legal.bin" in cli("run", "base.bin", "x.npy", "--use-case=legal", code=1).stderr


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"a1": noise(4, 64)}, "'a1' has shape [4, 64], but the model's initializer has [64, 4]"),
        ({"w1": noise(64, 64)}, "'w1' is none of the updatable initializers"),
        ({"a1": np.full((64, 4), np.nan, np.float32)}, "'a1' holds NaN"),
        ({"a1": np.zeros((64, 4), np.int8)}, "must be a float"),
    ],
)
def test_unfit_adapters_are_refused_before_anything_is_written(cli, lora, tensors, message):
    save_file(tensors, "legal.safetensors")
    refusal = cli("convert", "net.onnx", *CONFIG, code=1).stderr
    assert "use case 'legal'" in refusal and message in refusal
    assert not Path("out").exists() and not Path("net.dlc").exists()


def test_lists_are_read_as_people_save_them(cli, run_command, lora):
    halves = {name: value.astype(np.float16) for name, value in lora.adapter("legal").items()}
    save_file(halves, "legal.safetensors")
    for path in map(Path, ("names.txt", "lora.yaml")):
        text = "\ufeff# Adapters\n\n" + path.read_text() + "\n\n"
        path.write_bytes(text.replace("\n", " \r\n").encode())
    assert 60 < decibels(run_command("net.onnx", "legal", *CONFIG), lora.expected("legal")) < 100

    Path("lora.yaml").write_text("use_case: [{name: ../x, lora_weights: legal.safetensors}]")
    assert "'../x' cannot name a use case" in cli("convert", "net.onnx", *CONFIG, code=2).stderr
    Path("names.txt").write_text("a1\nb_1")
    assert "no tensor is named 'b_1'" in cli("convert", "net.onnx", *CONFIG[:2], code=1).stderr


@pytest.mark.parametrize("backend", ["CPU", "HTP"])
@pytest.mark.parametrize("layers", [linear, conv])
def test_switching_back_restores_the_bits_while_other_threads_run(here, backend, layers):
    kind = Lora(layers).write()
    model = qairn.convert(
        "net.onnx", calibration_config=CALIBRATION, lora_importer_config="lora.yaml"
    )
    compiled = qairn.compile(model, backend=backend)
    assert compiled.use_cases == list(STRENGTHS) and len(compiled.graphs_info) == 1

    def bits(case):
        return compiled(kind.sample(), use_case=case)["y"].tobytes()

    first = [bits(case) for case in CASES]
    assert len(set(first)) == len(CASES)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(bits, CASES * 4)) == first * 4


def test_a_binary_gains_use_cases_and_keeps_them(lora):
    model = qairn.convert("net.onnx", lora_tensor_names="names.txt")
    qairn.compile(model, backend="CPU").save("base.bin")
    assert qairn.load("base.bin").use_cases == []
    qairn.load("base.bin", lora_config_or_path="lora.yaml").save("again.bin")
    result = qairn.load("again.bin")(lora.sample(), use_case="legal")
    assert decibels(result["y"], lora.expected("legal")) > 100


def test_graphs_that_are_compiled_together_each_take_their_adapters(lora):
    models = [qairn.convert("net.onnx", lora_importer_config="lora.yaml", batch=n) for n in (2, 1)]
    qairn.compile(models, backend="CPU").save("base.bin")
    for count in (1, 2):
        result = qairn.load("base.bin")(lora.sample().repeat(count, 0), use_case="legal")
        assert decibels(result["y"], np.tile(lora.expected("legal"), (count, 1))) > 100


def test_a_binary_for_a_board_shares_its_weights(cli, lora):
    cli("quantize", "net.onnx", "samples", *CONFIG, "-o", "net.dlc")
    sizes = []
    for shares in (False, True):
        config = {"graphs": [{"graph_names": ["net"], "vtcm_mb": 2}]}
        config["context"] = {"weight_sharing_enabled": shares}
        Path("htp.json").write_text(json.dumps(config))
        cli("compile", "net.dlc", "--soc=SM8550", "--config=htp.json")
        sizes.append(Path("net.bin").stat().st_size)
    assert sizes[1] < sizes[0]


def test_mixed_precision_meets_its_budget_in_every_use_case(lora):
    model = qairn.convert("net.onnx", lora_importer_config="lora.yaml")
    mixed = model.quantize({"dataset": [lora.sample()], "mixed_precision": 36})
    for case in CASES:
        assert decibels(mixed(lora.sample(), use_case=case)["y"], lora.expected(case)) >= 36
