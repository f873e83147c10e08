"""An operation's arguments, from a request. Uploads go to disk, and all else is validated."""

import functools
import os
import re
import struct
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from lakana import names
from lakana.client.connection import Connection
from lakana.client.contract import ARGUMENTS, Contract, Media
from lakana.errors import TooLarge, ValidationError
from lakana.server.exchange import Exchange

MAX_JSON, MAX_FILES = 16 * 2**20, 1000
_RAISE_IT = "Send less at a time, or raise LAKANA_SERVER__MAX_BODY on the server."


def read(contract: Contract, exchange: Exchange, connection: Connection) -> dict[str, Any]:
    uploads: dict[str, Any] = {}
    try:
        in_route = contract.from_route(exchange.request.path_params)
        query = _query(contract, exchange)
        if contract.uses_query:
            given = msgspec.convert(query, contract.arguments, strict=False)
        if contract.upload and contract.body is Media.ARROW:
            uploads[contract.upload] = _rows(exchange, connection)
        elif contract.upload:
            text, uploads[contract.upload] = _form(contract, exchange, connection)
            given = msgspec.json.decode(text, type=contract.arguments)
        elif contract.body:
            text = _json(contract, exchange, connection)
            given = msgspec.json.decode(text, type=contract.arguments)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValidationError(
            f"The arguments of {contract.name} are wrong: {str(error)[:500]}. See /docs."
        ) from None
    return {**in_route, **msgspec.structs.asdict(given), **uploads}


@functools.cache
def _schema(arguments: type) -> dict[str, Any]:
    return msgspec.json.schema(arguments)


def _query(contract: Contract, exchange: Exchange) -> dict[str, Any]:
    fields = _schema(contract.arguments)["$defs"][contract.arguments.__name__]["properties"]
    known = fields if contract.uses_query else {}
    query, found = exchange.request.query_params, dict[str, Any]()
    for name in query:
        if name not in known:
            raise ValidationError(
                f"{contract.name} has no parameter {name[:100]!r} in the query string."
                f"{names.suggestion(name, known)} See /docs."
            )
        forms, values = known[name].get("anyOf", [known[name]]), query.getlist(name)
        is_list = any(form.get("type") == "array" for form in forms)
        found[name] = values if is_list or len(values) > 1 else values[0]
    return found


def _json(contract: Contract, exchange: Exchange, connection: Connection) -> bytes:
    most = connection.settings.server__max_body
    carries_files = "contentEncoding" in str(_schema(contract.arguments))
    if carries_files or most <= MAX_JSON:
        return b"".join(exchange.chunks(most, _RAISE_IT)) or b"{}"
    return b"".join(exchange.chunks(MAX_JSON, "Send less.")) or b"{}"


def _rows(exchange: Exchange, connection: Connection) -> pa.RecordBatchReader:
    most = connection.settings.server__max_body
    with (path := connection.scratch / "rows").open("wb") as file:
        file.writelines(exchange.chunks(most, _RAISE_IT))
    return checked(path, most, _RAISE_IT)


def _form(contract: Contract, exchange: Exchange, connection: Connection) -> tuple[bytes, Any]:
    """The JSON of the other arguments, and the uploaded file or files."""
    media, options = parse_options_header(exchange.request.headers.get("content-type"))
    wrong = ValidationError(
        f"The body must be whole {Media.FORM}, with files under {contract.upload!r} and all "
        f"else as JSON under {ARGUMENTS!r}. See /docs."
    )
    if media.decode("latin-1") != Media.FORM:
        raise wrong
    texts, paths, ended = [b"{}"], list[Path](), list[bool]()

    def on_field(field: Field) -> None:
        if field.field_name != ARGUMENTS.encode() or len(texts) > 1:
            raise wrong
        texts.append(field.value or b"")

    def on_file(file: File) -> None:
        if file.field_name != str(contract.upload).encode():
            raise wrong
        if len(paths) == MAX_FILES:
            raise TooLarge(f"A request may have {MAX_FILES:,} files. Send fewer at a time.")
        paths.append(_kept(file, connection.scratch / str(len(paths))))

    on_disk: Any = {"UPLOAD_DIR": str(connection.scratch), "UPLOAD_DELETE_TMP": False}
    try:
        parser = FormParser(
            Media.FORM,
            on_field,
            on_file,
            lambda: ended.append(True),
            options.get(b"boundary"),
            config=on_disk,
        )
        for chunk in exchange.chunks(connection.settings.server__max_body, _RAISE_IT):
            parser.write(chunk)
    except FormParserError:
        raise wrong from None
    is_one = contract.types[str(contract.upload)] is Path
    if not ended or not paths or (is_one and len(paths) > 1):
        raise wrong
    return texts[-1], paths[0] if is_one else paths


def _kept(file: File, stem: Path) -> Path:
    """Of the caller's name for it, only the endings that tell its format are kept."""
    if file.in_memory:
        file.flush_to_disk()
    file.file_object.flush()
    endings = re.search(rb"(\.[A-Za-z0-9]{1,10}){0,2}\Z", (file.file_name or b"")[-30:])
    assert endings and file.actual_file_name
    path = Path(os.fsdecode(file.actual_file_name))
    return path.rename(stem.with_name(stem.name + endings[0].decode()))


_OLD_COMPRESSION = b"ARROW:experimental_compression"
# The places of fields in the tables of Arrow's Message.fbs.
_HEADER, _DICTIONARY_DATA, _BUFFERS, _COMPRESSION = 2, 1, 2, 3


def checked(path: Path, limit: int, advice: str) -> pa.RecordBatchReader:
    """`limit` holds for the bytes once they are decompressed."""
    try:
        with pa.OSFile(str(path)) as source:
            if sum(map(_whole_size, pa.ipc.MessageReader.open_stream(source))) > limit:
                raise TooLarge(
                    f"Decompressed, the rows are over the limit of {limit:,} bytes. {advice}"
                )
            source.seek(0)
            stream = pa.ipc.open_stream(source)
            str(stream.schema.names)
            # DuckDB trusts Arrow's offsets, so wrong ones would let it read any memory.
            for batch in stream:
                batch.validate(full=True)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise ValidationError(
            f"The body is not a whole Arrow IPC stream: {str(error)[:500]}. Send {Media.ARROW}."
        ) from None
    return pa.ipc.open_stream(pa.OSFile(str(path)))


def _whole_size(message: pa.ipc.Message) -> int:
    """What pyarrow would allocate for it. It has no way to ask that, nor to cap it."""
    if message.type not in ("record batch", "dictionary") or not message.body:
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _followed(metadata, _number(metadata, 0), _HEADER)
    if batch and message.type == "dictionary":
        batch = _followed(metadata, batch, _DICTIONARY_DATA)
    if not batch or not (buffers := _followed(metadata, batch, _BUFFERS)):
        raise ValueError("a batch has no buffers")
    if not _followed(metadata, batch, _COMPRESSION) and _OLD_COMPRESSION not in metadata:
        return len(message.body)
    listed = metadata[buffers + 4 :][: 16 * _number(metadata, buffers)]
    # A compressed buffer starts with its whole length, or with -1 if it was left as it is.
    return sum(
        max(length, struct.unpack_from("<q", message.body, offset)[0])
        for offset, length in struct.iter_unpack("<qq", listed)
        if length > 0
    )


def _followed(data: bytes, table: int, field: int) -> int:
    """Where a field of a flatbuffer's table points, or 0 if it is absent."""
    layout, slot = table - _number(data, table, "<i"), 4 + 2 * field
    offset = _number(data, layout + slot, "<H") if slot < _number(data, layout, "<H") else 0
    return offset and table + offset + _number(data, table + offset)


def _number(data: bytes, at: int, form: str = "<I") -> int:
    return int(struct.unpack_from(form, data, at)[0])
