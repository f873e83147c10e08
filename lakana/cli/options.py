"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from lakana import durations

_LARGEST = 2**63 - 1


def valued(metavar: str, text: str, *flags: str) -> Any:
    """An option that takes a value. Its flag is the parameter's name, unless one is given."""
    return Option(*flags, metavar=metavar, help=text)


def whole(text: str, low: int = 1, metavar: str = "N") -> Any:
    """An option for a whole number that SQL can hold."""

    def in_range(number: int | None) -> int | None:
        if number is not None and not low <= number <= _LARGEST:
            raise BadParameter(f"{number} is not from {low:,} to {_LARGEST:,}.")
        return number

    return Option(help=text, metavar=metavar, callback=in_range)


def file_to_write(text: str) -> Any:
    return Option(help=text, metavar="FILE", parser=_file)


def _file(value: str) -> Path:
    if "://" in str(value):
        raise BadParameter("it is an address. Write a file on this machine, and upload it.")
    if Path(value).is_dir():
        raise BadParameter(f"{value} is a directory. Name a file.")
    return Path(value)


def _file_or_object(value: str) -> str:
    from lakana import storage

    if not storage.is_remote(value):
        return str(_file(value))
    if not storage.names_a_bucket(value) or value.endswith("/") or value.count("/") < 3:
        raise BadParameter("it names no object. Write it like s3://bucket/folder/rows.csv.")
    return value


def assignments(given: list[str] | None, flag: str = "--var") -> dict[str, str]:
    """The values of a flag that takes NAME=VALUE, by name."""
    pairs = [text.partition("=") for text in given or ()]
    for name, sign, _ in pairs:
        if not sign:
            raise BadParameter(f"{name!r} has no value. Write NAME=VALUE.", param_hint=flag)
    return {name.strip(): value for name, _, value in pairs}


def _seconds(text: str) -> float:
    try:
        return durations.above_zero(text)
    except ValueError as error:
        raise BadParameter(f"{text!r} {error}.") from None


RunId = Annotated[str, Argument(metavar="RUN")]
Id = Annotated[str, Argument(metavar="ID")]
Omissible = Annotated[str | None, Argument()]
Limit = Annotated[int, whole("List at most this many.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
NoWait = Annotated[bool, Option("--no-wait", help="Queue the run for a worker and return.")]
Repo = Annotated[
    str | None,
    valued("NAME", "The project. Default: the one in this folder, or the only one deployed."),
]
_SELECT = (
    "Only the tables that match: a glob such as 'gold.*', tag:NAME or owner:NAME. A + before it "
    "adds what they read, and one after it what reads them. May be repeated."
)
Select = Annotated[list[str] | None, valued("GLOB", _SELECT, "-s", "--select")]
Exclude = Annotated[
    list[str] | None, valued("GLOB", "Leave out the tables that match, as for --select.")
]
NoChecks = Annotated[
    bool,
    Option("--no-checks", help="Write to a guarded table unchecked. Needs ADMIN, and is audited."),
]
NoTests = Annotated[bool, Option("--no-tests", help="Do not run the unit tests first.")]
Vars = Annotated[
    list[str] | None,
    valued(
        "NAME=VALUE", "A variable's value, in place of lakana.yaml's. May be repeated.", "--var"
    ),
]
Out = Annotated[
    str | None,
    Option(
        help="Write every row to this file or s3:// object, in the format that its name suggests.",
        metavar="FILE",
        parser=_file_or_object,
    ),
]
Format = Annotated[
    Literal["csv", "json", "parquet"] | None,
    Option(help="Write every row in this format, to standard output unless --out is given."),
]
Spreadsheet = Annotated[
    bool,
    Option("--spreadsheet", help="Guard the CSV cells that a spreadsheet would run as formulas."),
]
MaxRows = Annotated[int | None, whole("Stop after this many rows. On screen the default is 50.", 0)]
Timeout = Annotated[
    float | None,
    Option(parser=_seconds, metavar="DURATION", help="Give up after this long, such as 90s."),
]
