"""A PostgreSQL server of the tests' own on loopback, a pooler, and a relay that cuts connections to it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from select import select

PASSWORD = "s3cret-pw"


def programs():
    """The folder of PostgreSQL's programs, which Debian keeps off the PATH. None if it is not installed."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _process_options(folder):
    options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if os.geteuid() == 0:  # both programs refuse to run as root
        import pwd

        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return options


def _wait_for(server, port):
    while subprocess.run([programs() / "pg_isready", "-qh127.0.0.1", f"-p{port}"]).returncode:
        assert server.poll() is None, f"{server.args[0]} did not start"
        time.sleep(0.05)


@contextmanager
def postgres():
    """Yields the port. The user is `bombyx`, and the database `postgres`."""
    with tempfile.TemporaryDirectory() as folder:
        port, options = _free_port(), _process_options(folder)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        make = ["-Ddata", "-Ubombyx", "-Apassword", "--pwfile=password", "-EUTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs() / "initdb", *make], check=True, **options)
        start = ["-Ddata", "-h127.0.0.1", f"-p{port}", "-k", "", "-F"]
        with subprocess.Popen([programs() / "postgres", *start], **options) as server:
            try:
                _wait_for(server, port)
                yield port
            finally:
                server.send_signal(signal.SIGQUIT)


@contextmanager
def pgbouncer(program, behind):
    """Yields the port of a pooler in transaction mode, whose clients all share one connection to `behind`."""
    with tempfile.TemporaryDirectory() as folder:
        port, options = _free_port(), _process_options(folder)
        Path(folder, "users").write_text(f'"bombyx" "{PASSWORD}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={behind}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 1\n"
        )
        for path in Path(folder).iterdir():
            path.chmod(0o644)
        with subprocess.Popen([program, "ini"], **options) as server:
            try:
                _wait_for(server, port)
                yield port
            finally:
                server.kill()


def is_commit(data):
    return data.startswith(b"Q") and b"COMMIT\0" in data


@contextmanager
def cutting_relay(port, is_last):
    """Yields a port that leads to `port`, and the list of cuts.

    `is_last(data)` says whether the connection ends after a packet. After a COMMIT the server has done its
    work, and the client never hears so.
    """
    cuts = []

    def relay(client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)
                if is_last(data):
                    return cuts.append("commit" if is_commit(data) else "other")
        return None

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1], cuts
        finally:
            listener.shutdown(socket.SHUT_RDWR)
