"""The `qairn` command."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from onnx_oracle import make_model, on_onnxruntime
from small_models import ASSETS, IMAGE, convnet, decibels, noise, reports


@pytest.fixture
def x(here):
    np.save("x.npy", noise(*IMAGE))
    return "x.npy"


def test_the_steps_chain_by_their_default_names(cli, net, x):
    assert "wrote net.dlc" in cli("convert", net).stdout
    assert reports(cli("quantize", "net.dlc", x, "--json"))[0]["path"] == "net_quantized.dlc"
    assert cli("compile", "net_quantized.dlc").stderr == ""
    cli("run", "net_quantized.bin", x, x, "-o", "out")
    expected = on_onnxruntime(convnet(), {"x": np.load(x)})["features"].ravel()
    assert decibels(np.fromfile("out/Result_1/features.raw", np.float32), expected) > 35

    (report,) = reports(cli("inspect", "net_quantized.bin", "--json"))
    assert report["quantized"] and report["compiled"]["backend"] == "CPU"
    assert report["graphs"][0]["ops"]["Conv2d"] == 1
    assert "Conv2d" in cli("inspect", net, "--nodes").stdout.split("parameters")[1]


def test_photos_are_classified(cli, classifier):
    labels = ASSETS / "imagenet_labels.txt"
    done = cli("run", classifier, ASSETS / "photos", "--labels", labels)
    lines = done.stdout.splitlines()
    assert len(lines) == 4 * 6 + 1
    assert lines[6].endswith("chelsea.jpg") and lines[7].endswith(("cat", "tabby"))
    assert lines[12].endswith("coffee.jpg") and lines[13].endswith(("espresso", "cup"))
    assert lines[-1].startswith("4 images on CPU") and lines[-1].endswith("ms per image")
    assert "224x224, RGB, NCHW, ImageNet mean and std" in done.stderr


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("", ["uint8", "uint16"]),
        ("--uniform --per-tensor --no-bias-correction --samples 1", ["uint8", "uint8"]),
        ("--activation-bits 16", ["uint16", "uint16"]),
        ("--preserve-io-datatype", ["float32", "float32"]),
        ("--input-type x=int8", ["int8", "uint16"]),
    ],
)
def test_quantize_takes_a_source_model_and_options(cli, net, x, flags, types):
    (graph,) = reports(cli("quantize", net, x, "--json", *flags.split()))[0]["graphs"]
    assert [graph[side][0]["dtype"] for side in ("inputs", "outputs")] == types


def test_bench_times_the_whole_and_each_step(cli, net, x):
    (report,) = reports(cli("bench", net, "--runs=3", "-t1", "--profile", "--json"))
    assert (report["runs"], report["threads"]) == (3, 1)
    assert 0 < report["fastest_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert max(step["multiply_adds"] for step in report["steps"]) == 8 * 10 * 6 * 27
    assert "GMAC/s" in cli("bench", net, x, "--seconds=0", "--profile").stdout


def test_graphs_and_optional_outputs_are_chosen(cli, net, x):
    cli("compile", net, net, "--graph-names=a,b", "--optional-output=features")
    assert "--graph" in cli("run", "net.bin", x, code=2).stderr
    cli("run", "net.bin", x, "--graph=b", "-o", "out", "--optional-outputs")
    assert os.listdir("out/Result_0") == ["logits.raw"]


@pytest.mark.parametrize(
    "command",
    [
        "frobnicate",
        "run net.onnx",
        "convert net.onnx --input-shape 1,2",
        "convert net.onnx -o net.onnx",
        "bench net.onnx --threads 0",
        "quantize net.onnx x.npy --activation-bits 4",
        "compile net.dlc --batch 2",
    ],
)
def test_a_wrong_call_exits_with_2(cli, net, x, command):
    assert cli(*command.split(), code=2).stdout == ""


def test_names_stay_text_and_stay_in_the_folder(cli, write, x):
    names = ["../../up", "/up", "\x1b[2J\x9b\n", "683", "y" * 300]
    nodes = [make_node("Add", ["x", f"c{i}"], [name]) for i, name in enumerate(names)]
    weights = {f"c{i}": np.float32(i + 1) for i in range(len(names))}
    model = write(make_model(nodes, {"x": np.load(x)}, names, weights))
    for command in ("inspect --nodes", "inspect --json", "bench --runs=1 --profile", f"run {x}"):
        verb, *rest = command.split()
        assert cli(verb, model, *rest).stdout.replace("\n", "").isprintable()
    assert "\x1b" not in cli("inspect", model, "--output-tensor=\x1b[2J", code=1).stderr

    cli("run", model, x, "-o", "out")
    assert sorted(os.listdir()) == ["model.onnx", "out", "x.npy"]
    stems = ["_up", "_up_1", "_2J_", "_683", "y" * 200]
    firsts = [np.fromfile(f"out/Result_0/{stem}.raw", np.float32)[0] for stem in stems]
    np.testing.assert_allclose(firsts - np.load(x).flat[0], [1, 2, 3, 4, 5], atol=1e-6)


def test_results_replace_only_their_own_files(cli, net, x):
    os.makedirs("out/Result_0")
    Path("out/Result_0/mine.txt").touch()
    Path("precious").write_text("kept")
    Path("out/Result_0/logits.raw").symlink_to("../../precious")
    cli("run", net, x, "-o", "out")
    assert sorted(os.listdir("out/Result_0")) == ["features.raw", "logits.raw", "mine.txt"]
    assert Path("precious").read_text() == "kept"
    Path("out/Result_1").symlink_to("..")
    assert "'Result_1' is no folder" in cli("run", net, x, x, "-o", "out", code=1).stderr
    assert sorted(os.listdir("out")) == ["Result_0", "Result_1"]


def test_a_closed_pipe_is_no_failure(cli, net, x):
    Path("labels.txt").write_text("a\nb\nc\nd\n")
    reader, writer = os.pipe()
    os.close(reader)
    assert cli("inspect", net, stdout=writer).stderr == ""
    cli("run", net, x, x, "--labels=labels.txt", "-o", "out", stdout=writer)
    os.close(writer)
    assert sorted(os.listdir("out")) == ["Result_0", "Result_1"]


def test_the_example_classifier_matches_onnxruntime(cli):
    source, x = ASSETS / "mobilenetv2.onnx", noise(1, 3, 224, 224)
    np.save("x.npy", x)
    cli("run", source, "x.npy", "-o", "out", "--format=npy")
    expected = on_onnxruntime(onnx.load(source), {"image": x})["logits"]
    assert decibels(np.load("out/Result_0/logits.npy"), expected) > 80


def test_bash_completes_commands_and_options(cli):
    Path("qairn.bash").write_text(cli("completions", "bash").stdout)
    ask = 'COMP_WORDS=(qairn $1); COMP_CWORD=$2; _qairn qairn "${COMP_WORDS[$2]}"; echo $COMPREPLY'
    script = f"source qairn.bash; ask() {{ {ask}; }}; ask qu 1; ask 'run --lab' 2"
    assert subprocess.check_output(["bash", "-c", script], text=True) == "quantize\n--labels\n"


def test_quantize_takes_the_chip_as_compile_does(cli, net, x):
    cli("quantize", net, x, "--soc", "QCS6490")
    assert "QCS6490" in cli("quantize", net, x, "--soc=QCS6490", "--weight-bits=16", code=1).stderr


def test_the_doctor_finds_the_libraries_of_an_environment_that_is_not_active(cli, here):
    done = cli("device", "doctor", "--device-folder", here, env={"PATH": os.defpath})
    assert "the right result on HTP (emulated)" in done.stdout
