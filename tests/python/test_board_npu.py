"""The HTP and LPAI on a device. Qualcomm's emulator, or a recording library, plays the NPU."""

import importlib.util
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qairn
from boards import BOARD, PHONE, arm_runners, results, script, until, with_growing_limit
from small_models import difference, identity, noise, reports

pytest_plugins = ["board_fixtures"]

WHEEL = Path(importlib.util.find_spec("onnxruntime_qnn").origin).parent
HTP = ("--backend", "HTP")
LINUX, ANDROID = "aarch64-oe-linux-gcc11.2", "aarch64-android"
CSV = """Msg Timestamp, Message, Time, Unit of Measurement, Timing Source, Event Level, Event Id
1,INIT,90000,US,NETRUN,ROOT,null
2,EXECUTE,9000,US,NETRUN,ROOT,Graph 0: net
3,EXECUTE,3000,US,NETRUN,ROOT,Graph 0: net
4,EXECUTE,2000,US,NETRUN,ROOT,Graph 0: net
4,EXECUTE,1851,US,BACKEND,ROOT,QNN accelerator (execute) time
4,EXECUTE,500,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)
4,EXECUTE,477,CYCLES,BACKEND,SUB-EVENT,logits:OpId_7 (cycles)"""


def touch(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names.split():
        (folder / f"libQnn{name}.so").write_text(f"{folder}/{name}")


@pytest.fixture
def sdk(here):
    """An SDK whose libraries are only names."""
    root = here / "sdk"
    for system in (LINUX, ANDROID):
        touch(root / "lib" / system, "Htp HtpPrepare HtpNetRunExtensions System HtpV68Stub")
        touch(root / "lib" / system, "HtpV79Stub NetRunDirectV79Stub")
    touch(root / "lib/hexagon-v68/unsigned", "HtpV68Skel")
    touch(root / "lib/hexagon-v79/unsigned", "HtpV79Skel HexagonSkel_dspApp NetRunDirectV79Skel")
    touch(root / "lib/lpai-v5", "Lpai LpaiNetRunExtensions LpaiStub")
    touch(root / "lib/lpai-v5/unsigned", "Lpai LpaiNetRunExtensions LpaiSkel")
    script(root / "bin" / ANDROID / "qnn-net-run", "exit 1")
    return root


def install_tools(sdk, libraries=""):
    """Has Qairn's qnn-net-run stand in for Android's, on the SDK `libraries` or the emulator."""
    script(
        sdk / "bin" / ANDROID / "qnn-net-run",
        f"""printf '%s\\n' "$*" "$PWD" * "$LD_LIBRARY_PATH" "$ADSP_LIBRARY_PATH" >{sdk}/called
        rm -f libQnn*; unset LD_LIBRARY_PATH
        export QAIRT_SDK_ROOT={libraries} PYTHONPATH={Path(qairn.__file__).parents[1]}
        exec {sys.executable} -m qairn sdk -- qnn-net-run "$@" """,
    )
    script(sdk / "bin" / ANDROID / "qnn-profile-viewer", f"""echo '{CSV}' >"$4" """)


def plan(cli, *arguments, **expected):
    (report,) = reports(cli("run", *arguments, "--dry-run", "--json", **expected))
    return report


def sources(plan, sdk, signed=False):
    files = [file for file in plan["files"] if file["must_be_signed"] or not signed]
    paths = [Path(file["source"]) for file in files]
    return {str(path.relative_to(sdk)) for path in paths if path.is_relative_to(sdk)}


def test_the_emulator_runs_behind_ssh(board, run, cli, quantized):
    board.export(LD_LIBRARY_PATH=WHEEL)
    run("local", *HTP)
    (report,) = reports(run("from_dlc", *HTP, *BOARD))
    assert (report["backend"], report["device"]) == ("HTP (emulated)", "ssh://board")
    cli("compile", quantized, *HTP, "-o", "htp.bin")
    run("from_bin", *BOARD, model="htp.bin")
    assert results("from_dlc") == results("from_bin") == results("local")


def test_android_runs_qnn_net_run_with_the_files_for_its_chip(phone, run, cli, quantized, sdk):
    install_tools(sdk)
    model, x = qairn.load(quantized), np.load("x.npy")[:1]
    config = qairn.CompileConfig(backend="HTP", soc_details="chipset:SM8750")
    compiled = qairn.compile(model, config=config)
    with qairn.Profiler({"level": "detailed"}) as profiler:
        result = model(x, backend="HTP", device=qairn.Device(sdk=sdk), perf_profile="burst")
    for name, expected in compiled(x):
        np.testing.assert_array_equal(result[name], expected)
    assert "477" in str(profiler.generate_report().layers)

    flags, folder, *files, library_path, dsp_path = (sdk / "called").read_text().splitlines()
    assert "--backend libQnnHtp.so --retrieve_context model" in flags
    assert "--perf_profile burst" in flags
    pushed = {name[6:-3] for name in files if name.startswith("libQnn")}
    assert pushed == {"Htp", "HtpV79Stub", "HtpV79Skel", "HtpNetRunExtensions", "System"}
    assert library_path == dsp_path.split(";")[0] == folder

    cli("compile", quantized, *HTP, "--soc", "QCS6490", "-o", "other.bin")
    said = run("out", *PHONE, "--device-sdk", sdk, model="other.bin", code=1).stderr
    assert "v68" in said
    assert "SM8750" in said


def test_bench_takes_the_times_of_qnn_net_run_after_a_warm_up(phone, cli, quantized, sdk):
    install_tools(sdk)
    options = ("--device-sdk", sdk, "--runs", 2, "--json")
    (report,) = reports(cli("bench", quantized, *HTP, *PHONE, *options))
    assert (report["runs"], report["fastest_ms"], report["p90_ms"]) == (2, 2, 3)
    assert "--num_inferences 3" in (sdk / "called").read_text()


def test_whole_numbers_pass_through_qnn_net_run_exactly_or_not_at_all(phone, write, sdk):
    install_tools(sdk)
    model = qairn.convert(write(difference(1, 2, dtype=np.int32)))
    model.initialize("HTP", qairn.Device(sdk=sdk))
    a, b = np.int32([[5, 70_000]]), np.int32([[1, 90_001]])
    assert model({"a": a, "b": b})["y"].tolist() == [[4, -20_001]]
    with pytest.raises(qairn.ExecutionError, match="'a' holds 70000000"):
        model({"a": a * 1000, "b": b})
    model.destroy()


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("echo 'Transport layer setup failed: 14001'; exit 11", "there is no libcdsprpc.so"),
        ("exec sleep 1000", "was still running qnn-net-run after"),
        (
            "mkdir -p output/Result_0; cd output/Result_0; touch logits.raw features.raw",
            "disk full",
        ),
    ],
)
def test_a_failure_of_qnn_net_run_is_explained(phone, run, sdk, tool, message):
    script(sdk / "bin" / ANDROID / "qnn-net-run", tool)
    options = (*HTP, *PHONE, "--device-sdk", sdk, "--device-timeout")
    with_growing_limit(lambda seconds: run("out", *options, seconds, code=1).stderr, message)
    assert not Path("out").exists()
    until(lambda: not phone.runs())


def test_lpai_is_prepared_here_and_gets_its_keys_there(phone, cli, write, sdk, here):
    source = Path(__file__).parents[2] / "crates/qairn-qnn/tests/libraries/stand_in.c"
    host, device = sdk / "lib/x86_64-linux-clang", here / "npu/lib/x86_64-linux-clang"
    for folder in (host, device):
        folder.mkdir(parents=True)
        build = f"""cc -shared -fPIC -DBACKEND_ID=12 '-DRECORD="{folder}/calls"' {source}"""
        subprocess.run([*shlex.split(build), "-o", folder / "libQnnLpai.so"], check=True)
        (folder / "libQnnSystem.so").symlink_to("libQnnLpai.so")
    touch(device, "LpaiStub")
    install_tools(sdk, here / "npu")
    x = noise(1, 8)
    np.save("x.npy", x)
    cli("quantize", write(identity(1, 8)), "x.npy", "-o", "model.dlc")
    Path("lpai.json").write_text(json.dumps({"lpai_graph": {"execute": {"fps": 37}}}))
    command = ("run", "model.dlc", "x.npy", "--backend", "LPAI", "--config", "lpai.json", *PHONE)
    environment = {"QAIRT_SDK_ROOT": str(sdk)}

    assert "run `adb root` first" in cli(*command, env=environment, code=1).stderr
    phone.log_in_as(0)
    done = cli(*command, "--json", env=environment)
    np.testing.assert_allclose(reports(done)[0]["outputs"][0]["values"], x[0], atol=1 / 255)
    assert f"sign '{sdk}/lib/lpai-v5/unsigned/libQnnLpaiSkel.so'" in done.stderr
    assert "no effect" not in done.stderr
    assert "graphFinalize" in (host / "calls").read_text()
    assert "37" in (device / "calls").read_text()


def test_the_plans_of_lpai_say_what_to_sign(phone, cli, quantized, sdk):
    phone.log_in_as(0)
    lpai = (quantized, "--backend", "LPAI", *PHONE, "--device-sdk", sdk, "--device-folder", "new")
    arm, direct = plan(cli, *lpai), plan(cli, *lpai, "--direct-mode")
    assert sources(arm, sdk, signed=True) == {"lib/lpai-v5/unsigned/libQnnLpaiSkel.so"}
    assert "lib/lpai-v5/libQnnLpaiStub.so" in sources(arm, sdk)
    assert sources(direct, sdk, signed=True) == {
        "lib/lpai-v5/unsigned/libQnnLpai.so",
        "lib/lpai-v5/unsigned/libQnnLpaiNetRunExtensions.so",
        "lib/hexagon-v79/unsigned/libQnnHexagonSkel_dspApp.so",
        "lib/hexagon-v79/unsigned/libQnnNetRunDirectV79Skel.so",
    }
    assert f"lib/{ANDROID}/libQnnNetRunDirectV79Stub.so" in sources(direct, sdk)
    assert (direct["environment"]["DSP_VER"], direct["needs_root"]) == ("V79", True)
    assert direct["command"].endswith("--direct_mode")

    touch(sdk / "lib/lpai-v5/signed", "LpaiSkel")
    signed = plan(cli, *lpai)
    assert "lib/lpai-v5/signed/libQnnLpaiSkel.so" in sources(signed, sdk)
    assert signed["signing"] is None
    assert not (phone.home / "new").exists()


def test_a_boards_own_libraries_are_used_only_if_it_has_them_all(board, cli, quantized, sdk, here):
    board.be_arm(chip="QCM6490")
    touch(here / "lib", "Htp HtpPrepare System HtpV68Stub")
    board.export(LD_LIBRARY_PATH=here / "lib", ADSP_LIBRARY_PATH=here / "dsp")
    htp = (quantized, *HTP, *BOARD, "--device-runner", arm_runners())
    (problem,) = plan(cli, *htp, code=1)["problems"]
    assert problem["text"] == "ssh://board lacks 'libQnnHtpV68Skel.so'"

    with_sdk = {"env": {"QNN_SDK_ROOT": str(sdk)}}
    pushing = plan(cli, *htp, **with_sdk)
    assert sources(pushing, sdk) == {
        *(f"lib/{LINUX}/libQnn{name}.so" for name in ("Htp", "HtpPrepare", "System", "HtpV68Stub")),
        "lib/hexagon-v68/unsigned/libQnnHtpV68Skel.so",
    }
    assert pushing["files"][0]["source"] == str(arm_runners() / "qairn")
    assert (pushing["device_files"], pushing["needs_root"]) == ([], False)

    touch(here / "dsp/cdsp", "HtpV68Skel")
    own = plan(cli, *htp, **with_sdk)
    assert not sources(own, sdk)
    assert own["environment"]["ADSP_LIBRARY_PATH"].split(";")[1] == str(here / "dsp/cdsp")


def test_the_doctor_tries_both_backends(board, cli):
    board.export(LD_LIBRARY_PATH=WHEEL)
    said = cli("device", "doctor", "ssh://board").stdout
    assert "gives the right result on CPU" in said
    assert "gives the right result on HTP (emulated)" in said


def test_the_doctor_names_what_a_board_lacks(board, cli):
    board.be_arm(chip="QCM6490")
    board.tool(
        "grep", """case $* in *Features*) echo 'Features : fp asimd asimddp';; *) echo 8;; esac"""
    )
    (report,) = reports(cli("device", "doctor", "ssh://board", "--json", code=1))
    assert (report["chip"], report["htp_arch"]) == ("QCS6490", 68)
    assert report["cpu_features"] == ["neon", "dotprod"]
    problems = [finding for finding in report["findings"] if finding["status"] == "problem"]
    assert all(problem["fix"] for problem in problems)
    for missing in ("libQnnHtpV68Skel.so", "libcdsprpc.so", "/dev/fastrpc-cdsp", "no qairn"):
        assert any(missing in problem["text"] for problem in problems), missing
