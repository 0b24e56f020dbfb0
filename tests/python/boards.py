"""Stand-ins for devices: this machine behind a real sshd, or behind a server for the real adb."""

import contextlib
import os
import shlex
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

SERIAL = "phone (1)._adb-tls-connect._tcp"
BOARD = ("--device", "ssh://board")
PHONE = ("--device", f"adb://{SERIAL}")


def installed(program):
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    assert path, f"{program} is not installed"
    return path


def arm_runners():
    """The folder of the Arm builds, as `scripts/test-boards` gives it."""
    return Path(os.environ["QAIRN_ARM_BIN"])


def results(folder):
    files = {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*.raw")
    }
    assert files
    return files


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def until(condition):
    """Waits for what another process is about to do."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def with_growing_limit(attempt, expected):
    """Calls `attempt(seconds)` until its error is the `expected` one. A device's time limit holds
    for every step, so on a starved machine it may strike before the step that is meant to hang."""
    for seconds in (2, 8, 30):
        if expected in (said := attempt(seconds)):
            return
    raise AssertionError(said)


class System:
    """What a login finds on a device: a home, variables, and tools ahead of this machine's."""

    def __init__(self, root, shell="sh"):
        self.root, self.shell = root, installed(shell)
        self.home, self.tools = root / "home", root / "tools"
        self.home.mkdir()
        self.reset()

    def reset(self):
        """Undoes a test's changes, but keeps the files that it pushed."""
        shutil.rmtree(self.tools, ignore_errors=True)
        self.tools.mkdir()
        (self.tools / "sh").symlink_to(self.shell)
        # By way of a link, it does not see the packages of this environment.
        (self.tools / "python3").symlink_to(sys.executable)
        (self.root / "logins").write_text("")
        self.is_plugged, self.cables = True, []
        self.log_in_as(2000)
        self.export()

    def export(self, **variables):
        variables = {"HOME": self.home, "PATH": f"{self.tools}:/usr/bin:/bin", **variables}
        words = shlex.join(f"{name}={value}" for name, value in variables.items())
        self.login = script(
            self.root / "login",
            f'echo $PPID $$ >>{self.root}/logins; echo "Welcome!"; cd {self.home}\n'
            f'exec env -i {words} sh -c "$SSH_ORIGINAL_COMMAND"',
        )

    def tool(self, name, text):
        script(self.tools / name, text)

    def log_in_as(self, uid):
        self.tool("id", f"echo {uid}")
        self.folder = self.home / ".cache" / f"qairn-{uid}"

    def be_arm(self, cpu="cortex-a76", chip=""):
        """Reports an Arm chip, and has qemu run the runner, which `env` starts."""
        self.tool("uname", '[ "$1" = -m ] && echo aarch64 || echo board')
        self.tool("getprop", f'[ "$1" = ro.soc.model ] && echo {chip}')
        qemu = f"{installed('qemu-aarch64')} -L /usr/aarch64-linux-gnu -cpu {cpu}"
        self.tool("env", f'[ "$1" = ./qairn ] && exec {qemu} "$@"; exec /usr/bin/env "$@"')

    def be_android(self, chip):
        """Adds Android's toybox and properties."""
        toybox = installed("toybox")
        for name in subprocess.check_output(toybox, text=True).split():
            if not (self.tools / name).exists():
                (self.tools / name).symlink_to(toybox)
        self.be_arm("max")
        self.tool("getprop", f'[ "$1" = ro.soc.model ] && echo {chip} || echo 15')

    def unplug(self):
        self.is_plugged = False
        for cable in self.cables:
            cable.shutdown(socket.SHUT_RDWR)

    def logins(self):
        """The process of the server and that of the shell, for each connection so far."""
        lines = (self.root / "logins").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def runs(self):
        return list(self.folder.glob("run-*"))

    def pushed(self):
        """Each file, with the inode that a second push would change."""
        return {path.name: path.stat().st_ino for path in self.folder.glob("files/*")}


@contextlib.contextmanager
def sshd(system):
    """Serves `system` on loopback. Gives a folder whose `ssh` knows it as `board`."""
    root = system.root
    for key in ("host_key", "user_key"):
        keygen = [installed("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", root / key]
        subprocess.run(keygen, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {root}/user_key.pub\nForceCommand exec {system.login}\n"
    )
    (root / "known_hosts").write_text(f"board {(root / 'host_key.pub').read_text()}")
    (root / "ssh_config").write_text(
        "Host board\n  HostKeyAlias board\n  RequestTTY force\n  RemoteCommand tmux\n"
        f"Host *\n  HostName 127.0.0.1\n  Port {port}\n  IdentityFile {root}/user_key\n"
        f"  IdentityAgent none\n  UserKnownHostsFile {root}/known_hosts\n  BatchMode yes\n"
        "  KexAlgorithms curve25519-sha256\n"
    )
    # The client reads the user's config from the home that /etc/passwd names, whatever HOME is.
    client = script(root / "client" / "ssh", f'exec {installed("ssh")} -F {root}/ssh_config "$@"')
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    log = root / "sshd.log"
    log.touch()
    with subprocess.Popen(
        [installed("sshd"), "-D", "-f", root / "sshd_config", "-E", log]
    ) as server:
        try:
            until(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield client.parent
        finally:
            server.terminate()


class AdbService(socketserver.StreamRequestHandler):
    """One client of an adb server with one device, as adb's SERVICES.TXT and shell protocol say.

    A request is four hex digits of length and its text; the answer is OKAY, or FAIL and a reason.
    A shell then speaks in packets of an id, a little-endian length and data.
    """

    STDIN, STDOUT, STDERR, EXIT, CLOSE_STDIN = range(5)
    disable_nagle_algorithm = True

    def handle(self):
        while length := self.rfile.read(4):
            request = self.rfile.read(int(length, 16)).decode()
            if request == "host:version":
                return self.answer("OKAY", "0029")
            if request.startswith("shell,v2,"):
                return self.shell(*request.split(":", 1))
            is_any = request in ("host:features", "host:tport:any", "host:transport-any")
            if not (self.server.system.is_plugged and (is_any or SERIAL in request)):
                serial = request.removesuffix(":features").rpartition(":")[2]
                return self.answer("FAIL", f"device '{serial}' not found")
            if request.endswith(":features"):
                return self.answer("OKAY", "shell_v2")
            self.wfile.write(b"OKAY" + (struct.pack("<Q", 1) if ":tport:" in request else b""))

    def answer(self, status, text):
        self.wfile.write(f"{status}{len(text):04x}{text}".encode())

    def shell(self, options, command):
        assert options.endswith(",raw"), "a terminal would change the bytes"
        self.wfile.write(b"OKAY")
        self.server.system.cables.append(self.connection)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = {"SSH_ORIGINAL_COMMAND": command}
        shell = subprocess.Popen(self.server.system.login, env=environment, bufsize=0, **pipes)
        lock = threading.Lock()

        def send(kind, data):
            with lock:
                self.wfile.write(struct.pack("<BI", kind, len(data)) + data)

        def relay(kind, pipe):
            with contextlib.suppress(OSError), pipe:
                while data := pipe.read(4096):
                    send(kind, data)

        def feed():
            with (
                contextlib.suppress(OSError, struct.error),
                open(shell.stdin.fileno(), "wb", closefd=False) as stdin,
            ):
                while (packet := struct.unpack("<BI", self.rfile.read(5)))[0] != self.CLOSE_STDIN:
                    stdin.write(self.rfile.read(packet[1]))
                    stdin.flush()
            shell.stdin.close()

        errors = threading.Thread(target=relay, args=(self.STDERR, shell.stderr))
        feeder = threading.Thread(target=feed)
        errors.start()
        feeder.start()
        relay(self.STDOUT, shell.stdout)
        errors.join()
        with contextlib.suppress(OSError):
            send(self.EXIT, bytes([shell.wait() % 256]))
            self.connection.shutdown(socket.SHUT_WR)
        feeder.join()


@contextlib.contextmanager
def adb_server(system):
    """Serves `system` as the device `SERIAL`."""
    installed("adb")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), AdbService) as server:
        server.system, server.daemon_threads = system, True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
