"""Serving any one operation: its arguments in, its result out."""

import shutil
from pathlib import Path
from typing import BinaryIO, cast

import msgspec
import pyarrow as pa

from lakana.client import streams
from lakana.client.connection import Connection
from lakana.client.contract import Contract, Failure, Media, Rows
from lakana.client.operation import Resource
from lakana.engines.watchdog import ABANDONED
from lakana.formats import export
from lakana.server import arguments
from lakana.server.endpoint import described
from lakana.server.exchange import Exchange, Gone

_DOWNLOAD = {"Content-Disposition": "attachment"}


def serve(
    resource: type[Resource], contract: Contract, exchange: Exchange, connection: Connection
) -> None:
    given = arguments.read(contract, exchange, connection)
    leaving = exchange.leaving()
    if contract.result is Rows:  # A change, once asked for, is carried through.
        ABANDONED.set(leaving)
    result = connection.call(contract.operation, resource(connection), **given)
    if contract.result is Rows:
        wants_arrow = Media.ARROW in exchange.request.headers.get("accept", "")
        (_send_arrow if wants_arrow else _send_json)(result, exchange)
    elif contract.result is Path:
        with result.open("rb") as file:
            size = {"Content-Length": str(result.stat().st_size)}
            exchange.begin(Media.BYTES, headers=_DOWNLOAD | size)
            shutil.copyfileobj(file, exchange)
    elif contract.result is bytes:
        exchange.begin(Media.BYTES, headers=_DOWNLOAD)
        exchange.write(result)
    else:
        exchange.json(result)


def _send_arrow(rows: pa.RecordBatchReader, exchange: Exchange) -> None:
    def ending(error: Exception | None) -> streams.Ending:
        if isinstance(error, Gone):
            raise error
        messages, exchange.messages[:] = list(exchange.messages), []
        return streams.Ending(described(error) if error else None, messages)

    exchange.begin(Media.ARROW)
    streams.write(rows, exchange, ending)


def _send_json(rows: pa.RecordBatchReader, exchange: Exchange) -> None:
    exchange.begin(Media.JSON)
    try:
        export.export(rows, cast(BinaryIO, exchange), "json")
    except Gone:
        raise
    except Exception as error:
        if exchange.is_under_way:  # The array stays open, so that no parser accepts it.
            exchange.write(b"\n" + msgspec.json.encode(Failure(described(error))) + b"\n")
        raise
