"""Starts a PostgreSQL server and a paged API on loopback, and runs the project in a copy."""

import glob
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openpyxl

PAYMENTS = [{"id": n, "order_id": n, "charge": {"cents": 500 * n}} for n in (1, 2, 3)]
BALANCES = "FROM mart.balances ORDER BY id"


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        after = int(self.path.rpartition("=")[2])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([p for p in PAYMENTS if p["id"] > after][:2]).encode())

    def log_message(self, *_):
        pass


def program(name):
    return max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=name)


@contextmanager
def postgres():
    """Gives its url. PostgreSQL does not run as root."""
    with tempfile.TemporaryDirectory() as folder:
        how = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, how.setdefault("user", "postgres"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        Path(folder, "password").write_text(password := os.urandom(12).hex())
        login = ("-U", "shop", "-A", "scram-sha-256", "--pwfile=password")
        subprocess.run([program("initdb"), "-N", "-D", "data", *login], **how)
        control = [program("pg_ctl"), "-D", "data", "-l", "log"]
        subprocess.run([*control, "-o", f"-h 127.0.0.1 -p {port} -k ''", "start"], **how)
        try:
            yield f"postgresql://shop:{password}@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **how)


def lakana(*arguments, stdin=""):
    print("\n$ lakana", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "lakana", *arguments], input=stdin, text=True, check=True)


def tour(database, api):
    def change(sql):
        subprocess.run([program("psql"), "-Xq", "-c", sql, database], check=True)

    change(
        "CREATE TABLE customers (id int, name text, updated_at timestamptz DEFAULT now());"
        "INSERT INTO customers VALUES (1, 'Bakery'), (2, 'Florist')"
    )
    orders = Path("landing/orders")
    orders.mkdir(parents=True)
    (orders / "north.csv").write_text(
        "id,customer_id,day,amount\n1,1,01/02/2026,5.00\n2,2,02/02/2026,12.50\n"
    )
    for name, url in (("shop-db", database), ("payments-api", api)):
        lakana("secret", "create", name, "--values-stdin", stdin=json.dumps({"url": url}))
    lakana("build")
    lakana("deployments", "set-run-as", "--principal", "robot", "--create")
    lakana("sql", BALANCES)

    print("\nA customer is renamed, and a workbook lands.")
    change("UPDATE customers SET name = 'Flower shop', updated_at = now() WHERE id = 2")
    book = openpyxl.Workbook()
    book.active.append(["id", "customer_id", "day", "amount"])
    book.active.append([3, 1, date(2026, 2, 3), 15])
    book.save(orders / "south.xlsx")
    lakana("job", "run", "pull", "--no-wait")  # in place of waiting for its quarter of an hour
    for _ in range(2):  # as cron would, a minute apart
        lakana("worker", "--once")
    lakana("sql", "SELECT path, row_count FROM system.loaded_files ORDER BY path")
    lakana("sql", BALANCES)


def main():
    for name in [name for name in os.environ if name.startswith("LAKANA_")]:
        del os.environ[name]  # never touch a real lake
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres() as database,
        HTTPServer(("127.0.0.1", 0), Api) as api,
    ):
        os.chdir(shutil.copytree(Path(__file__).parent, Path(folder, "shop")))
        os.environ["LAKANA_SECRET_KEY"] = os.urandom(16).hex()
        os.environ["LAKANA_SOURCES__ALLOW"] = str(Path("landing").resolve())
        threading.Thread(target=api.serve_forever, daemon=True).start()
        tour(database, f"http://127.0.0.1:{api.server_port}/payments")


if __name__ == "__main__":
    main()
