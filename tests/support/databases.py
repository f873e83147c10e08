"""PostgreSQL and MariaDB servers of the tests' own, on loopback. `make databases` installs them."""

import contextlib
import glob
import os
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote

import psutil

from tests.support.ports import free_ports

PASSWORD = "s3cret p@ss/wörd"


class Server:
    """The user `shop` owns the database `shop`. As a context, it is made, started and removed."""

    scheme = account = ready = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="lakana-test-db-"))
        # Neither server runs as root.
        self._as = {"user": self.account} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, self.account)
        (self.port,) = free_ports(1)
        self.create()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def url(self, password=PASSWORD):
        return f"{self.scheme}://shop:{quote(password, safe='')}@127.0.0.1:{self.port}/shop"

    def start(self):
        """It is asked nothing until its own log says that the port is its own."""
        log = self.folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                self.command(), stdout=output, stderr=output, cwd=self.folder, **self._as
            )
        while self.ready not in log.read_text():
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.05)

    def kill(self):
        if self._process.poll() is None:
            parent = psutil.Process(self._process.pid)
            parent.suspend()
            family = [*parent.children(recursive=True), parent]
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.wait()

    def _call(self, *command, **options):
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self._as, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class Postgres(Server):
    scheme, account, ready = "postgresql", "postgres", "ready to accept connections"

    def _program(self, name):
        return max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=name)

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        flags = ("-U", "shop", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N")
        locale = ("--locale=C", "--locale-provider=icu", "--icu-locale=en")
        self._call(self._program("initdb"), "-D", "data", *flags, *locale)
        single = (self._program("postgres"), "--single", "-F", "-D", "data", "postgres")
        self._call(*single, input="CREATE DATABASE shop")

    def command(self):
        place = ("-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        return [self._program("postgres"), "-F", "-D", "data", *place]

    def sql(self, text):
        flags = ("-XAtq", "-v", "ON_ERROR_STOP=1")
        return self._call(self._program("psql"), *flags, self.url(), input=text).splitlines()


class MariaDB(Server):
    scheme, account, ready = "mysql", "mysql", "ready for connections"

    def create(self):
        flags = ("--no-defaults", f"--datadir={self.folder}/data", "--skip-test-db")
        self._call("mariadb-install-db", *flags, "--innodb-log-file-size=8M")
        (self.folder / "start.sql").write_text(
            "SET NAMES utf8mb4;\nCREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO shop@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        )

    def command(self):
        own = {"datadir": "data", "socket": "socket", "init-file": "start.sql"}
        return [
            *(shutil.which("mariadbd") or "/usr/sbin/mariadbd", "--no-defaults"),
            *(f"--{key}={self.folder / name}" for key, name in own.items()),
            *("--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"),
            *("--innodb-log-file-size=8M", "--default-time-zone=+02:00"),
        ]

    def sql(self, text):
        flags = ("--no-defaults", "--default-character-set=utf8mb4", "-N", "-ushop")
        place = ("-h127.0.0.1", f"-P{self.port}", f"-p{PASSWORD}", "shop")
        return self._call("mariadb", *flags, *place, input=text).splitlines()


@contextlib.contextmanager
def cutting(port, after_bytes, act):
    """A port that relays to that one. Once, after so many bytes, it acts and hangs up."""
    pending = [act]

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            sent = 0
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)
                    sent += len(data)
                    if pending and sent > after_bytes:
                        return pending.pop()()
            return None

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
