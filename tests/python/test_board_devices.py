"""Models on a device: through a real sshd on loopback, and through the real adb client."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import qairn
from boards import BOARD, PHONE, SERIAL, arm_runners, results, until, with_growing_limit
from lora_models import Lora, linear
from small_models import IMAGE, convnet, noise, reports

pytest_plugins = ["board_fixtures"]


def linux(**settings):
    identifier = qairn.RemoteDeviceIdentifier(hostname="board")
    return qairn.Device(identifier, type=qairn.DevicePlatformType.LINUX_EMBEDDED, **settings)


def test_the_cpu_gives_the_local_results_and_files_are_pushed_once(board, run, net):
    run("local", model=net)
    (report,) = reports(run("first", *BOARD, model=net))
    assert (report["backend"], report["device"]) == ("CPU", "ssh://board")
    pushed = board.pushed()
    run("second", *BOARD, model=net)
    assert results("first") == results("second") == results("local")
    assert board.pushed() == pushed
    assert len(board.logins()) == 2
    assert not board.runs()
    paths = [board.folder, *board.folder.rglob("*")]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o700}


def test_the_bare_command_pushes_itself(board, run, quantized):
    built = Path(__file__).parents[2] / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/qairn"
    board.tool("python3", "exit 1")
    subprocess.run([built, "run", quantized, "x.npy", "-o", "remote", *BOARD], check=True)
    run("local")
    assert results("remote") == results("local")


@pytest.mark.parametrize(
    ("cpu", "runner", "isa"),
    [("cortex-a53", "", "neon"), ("cortex-a76", "qairn", "dotprod")],
)
def test_an_arm_board_maps_what_the_host_compiled(board, run, quantized, cli, cpu, runner, isa):
    board.be_arm(cpu)
    cli("compile", quantized, "-o", "x86.bin")
    done = run("arm", *BOARD, "--device-runner", arm_runners() / runner, model="x86.bin")
    run("local")
    assert results("arm") == results("local")
    assert reports(done)[0]["isa"] == isa
    assert "again" not in done.stderr
    heads = [path.read_bytes()[:256] for path in board.folder.glob("files/*")]
    assert any(head.startswith(b"QAIRNCPU") and isa.encode() in head for head in heads)


def test_a_wheel_that_holds_the_runners_needs_no_setting(board, run, here):
    package = shutil.copytree(Path(qairn.__file__).parent, here / "installed" / "qairn")
    (package / "aarch64").symlink_to(arm_runners())
    board.be_arm()
    done = run("arm", *BOARD, env={"PYTHONPATH": str(package.parent)})
    assert reports(done)[0]["isa"] == "dotprod"


def test_a_phone_runs_the_static_runner(phone, run):
    done = run("phone", *PHONE, env={"QAIRN_RUNNER": str(arm_runners())})
    run("local")
    assert results("phone") == results("local")
    assert reports(done)[0]["isa"] == "i8mm"
    until(lambda: not phone.runs())


def test_calls_after_initialize_share_one_connection(board, quantized):
    model, x = qairn.load(quantized), noise(*IMAGE)
    expected = model(x)["logits"]
    model.initialize("CPU", linux())
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda _: model(x)["logits"], range(9)))
    np.testing.assert_array_equal(outputs, [expected] * 9)
    with qairn.Profiler({"level": "detailed"}) as profiler:
        model(x)
    assert "features" in str(profiler.generate_report().layers)
    with pytest.raises(qairn.ValidationError, match="no use case 'french'"):
        model(x, use_case="french")
    assert (len(board.logins()), len(board.runs())) == (1, 1)
    model.destroy()
    assert not board.runs()


def test_the_patches_of_use_cases_travel_with_their_base(board, cli):
    Lora(linear).write()
    lora = ("--lora-tensor-names", "names.txt", "--lora-importer-config", "lora.yaml")
    cli("convert", "net.onnx", *lora)
    cli("compile", "net.dlc", "--lora", "out/lora_output_files.yaml", "-o", "base.bin")
    model, x = qairn.load("base.bin"), np.load("x.npy")
    expected = {case: model(x, use_case=case)["y"] for case in (None, "legal")}
    model.initialize("CPU", linux())
    for case, y in expected.items():
        np.testing.assert_array_equal(model(x, use_case=case)["y"], y)
    assert len(board.logins()) == 1
    model.destroy()


def test_bench_times_on_the_device(board, cli, quantized):
    (report,) = reports(cli("bench", quantized, *BOARD, "--runs", 5, "--profile", "--json"))
    assert (report["device"], report["runs"]) == ("ssh://board", 5)
    assert report["steps"]


def test_two_runs_and_a_cleaning_do_not_collide(board, cli, write):
    models = [qairn.convert(write(convnet(seed), f"{seed}.onnx")) for seed in (1, 2)]
    x, device = noise(*IMAGE), linux(folder="both")
    expected = [model(x)["logits"] for model in models]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda model: model.initialize("CPU", device), models))
    files = board.home / "both" / board.folder.name / "files"
    cli("device", "clean", "ssh://board", "--device-folder", "both")
    assert len(list(files.iterdir())) == 3
    for model, logits in zip(models, expected, strict=True):
        np.testing.assert_array_equal(model(x)["logits"], logits)
        model.destroy()
    cli("device", "clean", "ssh://board", "--device-folder", "both")
    assert not list(files.iterdir())


def test_names_reach_the_shell_as_text(board, run, quantized):
    odd = "a b 'c' \"d\" $(touch made) `touch made` $HOME *\\"
    shutil.copy(quantized, f"{odd}.dlc")
    run("remote", *BOARD, "--device-folder", odd, model=f"{odd}.dlc")
    run("local")
    assert results("remote") == results("local")
    assert len(list((board.home / odd / board.folder.name / "files").iterdir())) == 2
    assert not list(board.home.rglob("made"))


def test_a_host_name_is_never_an_option(board, run):
    assert "no host name" in run("out", "--device", "ssh://-V", code=2).stderr
    with pytest.raises(qairn.ValidationError, match="no host name"):
        qairn.Device(qairn.RemoteDeviceIdentifier(hostname="-V"), type="LINUX_EMBEDDED")


def test_an_unknown_host_key_is_refused(board, run):
    said = run("out", "--device", "ssh://127.0.0.1", code=1).stderr
    assert "Host key verification failed" in said
    assert "log in once with ssh" in said
    assert not board.logins()


def test_an_unknown_serial_is_named(phone, run):
    said = run("out", "--device", "adb://abcd123", code=1).stderr
    assert "cannot connect to adb://abcd123; name a device that `adb devices` lists" in said
    assert "device 'abcd123' not found" in said
    assert not Path("out").exists()


def test_a_missing_runner_is_one_line(phone, run):
    (line,) = run("out", *PHONE, code=1).stderr.splitlines()
    assert "there is no qairn to run on adb://" in line
    assert "scripts/build-arm" in line
    dynamic = arm_runners() / "qairn"
    assert "needs glibc" in run("out", *PHONE, "--device-runner", dynamic, code=1).stderr


def test_a_folder_of_someone_elses_is_refused(board, run, here):
    (here / board.folder.name).symlink_to(board.home)
    said = run("out", *BOARD, "--device-folder", here, code=1).stderr
    assert "is a link, or another user's" in said


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("df", "echo '/dev/sda1 9000 8999 1 100% /'"),
        ("head", '/usr/bin/head -c 9; exec /usr/bin/head "$@" >/dev/full'),
    ],
)
def test_a_full_disk_leaves_nothing(board, run, here, tool, text):
    board.tool(tool, text)
    assert "its disk is full" in run("out", *BOARD, "--device-folder", here, code=1).stderr
    until(lambda: [path.name for path in (here / board.folder.name).rglob("*")] == ["files"])
    assert not Path("out").exists()


def start(*arguments):
    command = [sys.executable, "-m", "qairn", *map(str, arguments), *BOARD]
    package = {"PYTHONPATH": str(Path(qairn.__file__).parents[1])}
    return subprocess.Popen(command, env=os.environ | package, stderr=subprocess.PIPE, text=True)


def test_a_lost_connection_ends_the_run_on_both_sides(board, quantized):
    with start("bench", quantized, "--runs", 10**9, "-t", 1) as host:
        until(lambda: any(board.folder.glob("run-*/model")))
        os.kill(board.logins()[0][0], signal.SIGKILL)
        assert "lost the connection to ssh://board while" in host.communicate()[1]
    until(lambda: not board.runs())


def test_a_board_that_goes_away_leaves_no_results(board, quantized, here):
    np.save("x.npy", noise(*IMAGE))
    with start("run", quantized, *["x.npy"] * 20_000, "-o", "out") as host:
        until(lambda: any(here.rglob("Result_1")) or host.poll() is not None)
        # Between two calls, the host would just connect again.
        board.tool("sh", "exit 255")
        os.kill(board.logins()[0][0], signal.SIGKILL)
        assert "ssh://board" in host.communicate()[1]
    assert host.returncode == 1
    assert not list(here.rglob("Result_*"))


def test_a_silent_device_fails_and_the_next_call_connects_again(board, quantized):
    model, x = qairn.load(quantized), noise(*IMAGE)
    expected = model(x)["logits"]

    def silence(seconds):
        try:
            model.initialize("CPU", linux(timeout=seconds))
        except qairn.QairnError as early:
            return str(early)
        server, _ = board.logins()[-1]
        os.kill(server, signal.SIGSTOP)
        try:
            with pytest.raises(qairn.ExecutionError, match="board stopped answering while running"):
                model(x)
        finally:
            os.kill(server, signal.SIGCONT)
        # This connects again, under the same limit.
        try:
            np.testing.assert_array_equal(model(x)["logits"], expected)
        except qairn.QairnError as late:
            return str(late)
        return "connected again"

    with_growing_limit(silence, "connected again")
    model.destroy()
    until(lambda: not board.runs())


def test_a_run_that_never_ends_is_stopped(board, cli, quantized):
    endless = ("bench", quantized, *BOARD, "--runs", 10**9, "-t", 1, "--device-timeout")
    with_growing_limit(
        lambda seconds: cli(*endless, seconds, code=1).stderr, "ssh://board was still running after"
    )
    until(lambda: not board.runs())


def test_a_device_that_never_greets_is_given_up(board, run):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"ssh://board:{mute.getsockname()[1]}"
        said = run("out", "--device", address, "--device-timeout", 1, code=1).stderr
    assert f"{address} gave no answer in" in said


def test_an_unplugged_phone_is_reported(phone, quantized):
    model = qairn.load(quantized)
    model.initialize("CPU", qairn.Device(SERIAL, runner=arm_runners()))
    phone.unplug()
    with pytest.raises(qairn.ExecutionError, match=r"lost the connection|cannot connect"):
        model(noise(*IMAGE))
    until(lambda: not phone.runs())
