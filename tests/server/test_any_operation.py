"""A new operation needs no code of its own for its files, warnings and faults to travel."""

import functools
import logging
import threading
from pathlib import Path

import anyio
import pytest
import uvicorn
from starlette.routing import Route, Router

import lakana
from lakana import errors, settings
from lakana.client.contract import PREFIX, contract_of
from lakana.client.operation import Resource, operation
from lakana.lake.lake import Lake
from lakana.server import app, operations
from lakana.server.endpoint import Endpoint, Site, ToCaller


class Echo(Resource):
    @operation("POST", "/file")
    def file(self, upload: Path) -> Path:
        return upload

    @operation("POST", "/bytes")
    def content(self, data: bytes) -> bytes:
        return data

    @operation("GET", "/fault")
    def fault(self) -> int:
        raise KeyError("a hidden value")

    @operation("GET", "/warning")
    def warn(self, text: str) -> None:
        logging.getLogger("lakana").warning("%s", text)


@pytest.fixture
def echo(lake, admin_token, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lakana"), "handlers", [ToCaller()])
    site, routes = Site(Lake(lake), settings.load(), anyio.CapacityLimiter(1)), []
    for each in (method.operation for method in (Echo.file, Echo.content, Echo.fault, Echo.warn)):
        work = functools.partial(operations.serve, Echo, contract_of(each))
        routes.append(Route(PREFIX + each.path, Endpoint(site, work)))
    server = uvicorn.Server(uvicorn.Config(Router(routes), log_config=None, lifespan="off"))
    with app.listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        client = lakana.Client(url=url, token=admin_token)
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        yield Echo(client._connection, client._transport)
        server.should_exit = True
        thread.join()


def test_files_and_bytes_come_back_as_they_went(echo, tmp_path):
    for data in (b"", bytes(range(256)) * 10_000):
        (tmp_path / "sent").write_bytes(data)
        assert echo.file(tmp_path / "sent").read_bytes() == data
        assert echo.content(data) == data


def test_a_faults_text_goes_to_the_servers_log_alone(echo, caplog):
    with pytest.raises(errors.LakanaError, match="logged it as") as raised:
        echo.fault()
    assert "a hidden value" not in str(raised.value)
    assert "a hidden value" in caplog.text


def test_a_warning_is_logged_again_where_the_caller_is(echo, caplog):
    echo.warn(text := "größe\r\nSet-Cookie: 100%s\x7f")
    here = [record for record in caplog.records if record.thread == threading.get_ident()]
    assert [(record.levelname, record.message) for record in here] == [("WARNING", text)]
