"""The tree of commands, loaded on demand, and the options that every level of it takes."""

import importlib
import os
from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer import Option
from typer.core import TyperArgument, TyperCommand, TyperGroup
from typer.main import get_command, get_group

import lakana
from lakana.cli.directory import SECTIONS, WORDS
from lakana.cli.invocation import Invocation

PROGRAM = "lakana"
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _remember(call: Invocation, option: typer.CallbackParam, value: str | bool | None) -> None:
    if value == "":
        # An unset shell variable must not send a command to the default lake or environment.
        raise typer.BadParameter("it is empty. Give a value, or leave the option out.")
    if value and not call.resilient_parsing:
        setattr(call.shared, str(option.name), value)


def _shared(flag: str, metavar: str | None, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, callback=_remember, expose_value=False)


_LAKE = "A folder or s3://bucket/prefix. Default: LAKANA_LAKE, then the project's lake."
_URL = "Go through this server. Default: LAKANA_URL."
_ENV = "The environment. Default: LAKANA_ENV, then dev."
_OUTPUT = "With json, standard output is one JSON document, also on failure."
_every_level = typer.Typer(add_completion=False)


@_every_level.command()
def _shared_options(
    lake: Annotated[str | None, _shared("--lake", "LOCATION", _LAKE)] = None,
    url: Annotated[str | None, _shared("--url", "URL", _URL)] = None,
    environment: Annotated[str | None, _shared("--env", "NAME", _ENV)] = None,
    output: Annotated[Literal["text", "json"] | None, _shared("--output", None, _OUTPUT)] = None,
    verbose: Annotated[bool, _shared("--verbose", None, "Show the traceback of an error.")] = False,
) -> None:
    """Only declares them. Their values go to `Invocation.shared`."""


SHARED_OPTIONS = get_command(_every_level).params


def _format_options(ctx: Any, formatter: Any) -> None:
    own = [p for p in ctx.command.get_params(ctx) if p not in SHARED_OPTIONS]
    for title, listed in (("Options", own), ("Options of every command", SHARED_OPTIONS)):
        with formatter.section(title):
            options = (each for each in listed if not isinstance(each, TyperArgument))
            formatter.write_dl([option.get_help_record(ctx) for option in options])


class _Command(TyperCommand):
    context_class = Invocation

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        for argument in self.arguments:
            argument.metavar = argument.metavar or str(argument.name).upper()

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), *SHARED_OPTIONS]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = (str(a.metavar) if a.required else f"[{a.metavar}]" for a in self.arguments)
        return ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _format_options(ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        from lakana import settings

        settings.load()
        return super().invoke(ctx)


class _Group(TyperGroup):
    context_class = Invocation

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), *SHARED_OPTIONS]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        _format_options(ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        super().invoke(ctx)
        if ctx.invoked_subcommand is None:
            choices = ", ".join(self.list_commands(ctx))
            ctx.fail(f"`{ctx.command_path}` needs one of its commands: {choices}.")


class App(typer.Typer):
    """Commands that take an `Invocation` first, and the shared options beside their own."""

    def __init__(self) -> None:
        super().__init__(cls=_Group, invoke_without_command=True, rich_markup_mode=None)

    def command(self, name: str | None = None, **settings: Any) -> Callable[[_Function], _Function]:
        return super().command(name, cls=_Command, **settings)


class _Root(_Group):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(WORDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in WORDS:
            if ctx.resilient_parsing:
                return None
            near = "".join(f" Did you mean {w!r}?" for w in get_close_matches(cmd_name, WORDS, 1))
            ctx.fail(f"No such command {cmd_name!r}.{near}")
        place, summary = WORDS[cmd_name]
        module, _, app = place.partition(":")
        loaded = importlib.import_module(f"lakana.cli.commands.{module}")
        group = get_group(getattr(loaded, app or "app"))
        group.name, group.help = cmd_name, summary
        return group.commands.get(cmd_name, group)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[-1:] == ["--show-completion"]:  # In typer, an option cannot go without its value.
            args = [*args, os.environ.get("SHELL", "")]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        widest = max(map(len, WORDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(w.ljust(widest), line) for w, (_, line) in section.items()])


def _show_completion(call: Invocation, shell: str | None) -> None:
    if shell is not None and not call.resilient_parsing:
        from lakana.cli import completion

        typer.echo(completion.completer(call.command, os.path.basename(shell)).source(), nl=False)
        raise typer.Exit


def _show_version(call: Invocation, asked: bool) -> None:
    if asked and not call.resilient_parsing:
        typer.echo(f"{PROGRAM} {lakana.__version__}")
        raise typer.Exit


_root = App()


@_root.callback(
    cls=_Root,
    epilog="New here? Run `lakana init`, then `lakana build`.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
def _lakana(
    show_completion: Annotated[
        str | None,
        Option(
            metavar="[SHELL]",
            callback=_show_completion,
            help="Print the completion script for bash, zsh or fish, to source from its start-up "
            "file.",
        ),
    ] = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Data pipelines with checks, on Apache Iceberg, with no server to run."""


def root() -> TyperGroup:
    return get_group(_root)
