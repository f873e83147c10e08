"""Inside a Python asset's process: load the function, call it, and hand over what it gives."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

from lakana import clock
from lakana.authoring import output_dir
from lakana.builders.python import arguments, channel, context
from lakana.errors import LakanaError, Unavailable, ValidationError

_LIBRARIES = {"pyarrow", "duckdb", "msgspec", "yaml", "fastavro", "cachetools", "pytz"}


def main() -> NoReturn:
    project, job = Path.cwd(), channel.ask("job")
    try:
        result = _call(project, job, run := context.from_json(job["run"]))
        outcome = _artifact(result) if job["is_artifact"] else _table(result, job)
        outcome["state"] = context.state_text(run)
    except BaseException as error:
        outcome = _failure(error, project)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    channel.ask("end", **outcome)
    os._exit(0)  # a thread that the asset left running must not hold the task up


def _call(project: Path, job: dict[str, Any], run: context.RunContext) -> Any:
    sys.path[:0] = [str(folder) for folder in (project, project / "src") if folder.is_dir()]
    name = job["path"].rpartition(".")[0].replace("/", ".")
    spec = importlib.util.spec_from_file_location(name, project / job["path"])
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function = getattr(module, job["function"])
    return function(**arguments.for_call(function, vars(module), job, run))


def _artifact(result: object) -> dict[str, Any]:
    if not isinstance(result, str | os.PathLike):
        raise ValidationError(
            f"The function returned {_named(result)}, and an artifact's returns a path. "
            "Write under lakana.output_dir(), and return that folder or a file in it."
        )
    return {"artifact": str(output_dir() / result)}


def _table(result: object, job: dict[str, Any]) -> dict[str, Any]:
    from lakana.builders.python import records
    from lakana.engines import frames

    if result is None or type(result).__module__ == "lakana.results.tables":
        return {}
    if isinstance(result, Mapping) and records.are_columns(result):
        raise ValidationError(
            "The function returned a dict of lists. If those are columns, return "
            "pyarrow.table(...) of it. If it is one row, put it in a list."
        )
    if records.is_dlt(result) or frames.is_frame(result) or isinstance(result, Mapping | list):
        result = iter([result])
    if not isinstance(result, Iterator):
        hint = ' For files, set output="artifact".' * isinstance(result, os.PathLike)
        raise ValidationError(
            f"The function returned {_named(result)}, which is no table. "
            f"Return or yield dicts, {frames.KINDS}.{hint}"
        )
    parts = _saved(gathered := records.Gathering(result), Path(job["scratch"]))
    return {"parts": parts, "has_dicts": gathered.has_dicts}


def _saved(results: Iterable[object], folder: Path) -> list[str]:
    """A file for each stretch of results that have one schema."""
    from lakana.engines import frames

    parts, schema = [], None
    with ExitStack() as open_part:
        for result in results:
            if not frames.is_frame(result):
                raise ValidationError(
                    f"The function yielded {_named(result)}, which is no table. "
                    f"Yield dicts, {frames.KINDS}."
                )
            rows = frames.as_arrow(result)
            if schema is None or rows.schema != schema:
                open_part.close()
                schema, path = rows.schema, folder / clock.new_id()
                writer = open_part.enter_context(frames.writer(path, schema))
                parts.append(str(path))
            frames.copy(rows, writer)
    return parts


def _failure(error: BaseException, project: Path) -> dict[str, Any]:
    """Prints the traceback from the project's first frame on, and says where it went wrong."""
    trace, inside = error.__traceback__, f"{project}{os.sep}"
    while trace and not trace.tb_frame.f_code.co_filename.startswith(inside):
        trace = trace.tb_next
    if trace or not isinstance(error, LakanaError):
        lines = traceback.format_exception(type(error), error, trace or error.__traceback__)
        os.write(2, ("\n" + "".join(lines).replace(inside, "")).encode(errors="replace"))
    places = [
        f"{frame.filename.removeprefix(inside)}:{frame.lineno}: "
        for frame in traceback.extract_tb(trace)
        if frame.filename.startswith(inside)
    ]
    said = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SystemExit):
        said = f"It called sys.exit({error.code!r}). Return a result, or raise an exception."
    elif isinstance(error, LakanaError) and not trace:
        said = str(error)
    elif isinstance(error, ModuleNotFoundError) and error.name:
        said += f". {_installing(error.name.partition('.')[0], project)}"
    is_lasting = isinstance(error, LakanaError | ModuleNotFoundError | SyntaxError)
    return {
        "failure": (places[-1] if places else "") + said,
        "may_pass": isinstance(error, Unavailable) or not is_lasting,
    }


def _installing(module: str, project: Path) -> str:
    if not (project / "uv.lock").exists():
        return "Install it beside Lakana, or give the project a uv.lock that has it."
    if module in _LIBRARIES:
        return (
            "The project's Python is not the worker's, so it needs Lakana's libraries: "
            "`uv add pyarrow duckdb msgspec pyyaml fastavro cachetools pytz`."
        )
    return "Add its package with `uv add`, and deploy again."


def _named(value: object) -> str:
    return "None" if value is None else f"a value of the type {type(value).__name__}"
