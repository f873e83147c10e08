"""Runs the benchmarks and prints one Markdown table, or prepares one to profile by hand."""

import argparse
import compileall
import importlib
import importlib.metadata
import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
import traceback
from pathlib import Path

import psutil

from tests.benchmarks import scratch
from tests.benchmarks.harness import Bench

_HEADER = ("benchmark", "what", "Lakana", "against", "ratio", "target", "verdict")


def _modules():
    """Found by their text, so that one which cannot be imported stops no other."""
    files = Path(__file__).parent.glob("*.py")
    names = [file.stem for file in files if re.search(r"^def measure\(", file.read_text(), re.M)]
    return sorted(names, key=lambda name: (not re.match(r"w\d", name), name))


def _label(module):
    return module.partition("_")[0].upper() if re.match(r"w\d+_", module) else module


def _options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        usage="%(prog)s [prepare] [NAME ...] [options]",
        description=__doc__,
        epilog=f"Names: {', '.join(_modules())}. A first word is enough, as in W1.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--repeat", type=int, default=3, metavar="N", help="rounds (default 3)")
    parser.add_argument("--no-peers", action="store_true", help="only Lakana and the floor")
    parser.add_argument("--small", action="store_true", help="a quick trial, with no verdicts")
    parser.add_argument("--keep", action="store_true", help="leave the projects and lakes")
    options = parser.parse_intermixed_args()
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    options.prepare = options.names[:1] == ["prepare"]
    names = options.names[options.prepare :]
    if options.prepare and not names:
        parser.error("prepare needs a name, as in: prepare W1")
    options.modules = [] if names else _modules()
    for name in names:
        matches = [module for module in _modules() if f"{module}_".startswith(f"{name.lower()}_")]
        options.modules += matches or parser.error(f"{name} is none of {', '.join(_modules())}")
    return options


def _compile():
    """Where bytecode is not written, every timed start would compile its imports again."""
    ours = [scratch.REPOSITORY / package for package in ("lakana", "system_tables")]
    for folder in (*ours, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def _machine(options):
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    packages = ("lakana", "duckdb", "pyarrow", "pyiceberg")
    ours = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return [
        f"Medians of whole-process wall time and peak memory, with --repeat {options.repeat}.",
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}.",
        f"{'; '.join([ours, *scratch.versions()])}.",
    ]


def _prepare(module, bench):
    if not hasattr(module, "prepare"):
        sys.exit(f"{bench.name} has no prepare(). Run it with --keep instead.")
    contender = module.prepare(bench)
    folder = shlex.quote(str(contender.folder))
    variables = [f"{name}={value}" for name, value in contender.env.items()]
    print(f"# {bench.name}: start afresh, then run")
    print(f"cd / && rm -rf {folder} && cp -a {folder}.saved {folder} && cd {folder}")
    print(shlex.join([*variables, *map(str, contender.command)]))


def main():
    options = _options()
    _compile()
    (scratch.SCRATCH / "work").mkdir(parents=True, exist_ok=True)
    rows, failed = [], False
    for name in options.modules:
        root = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=scratch.SCRATCH / "work"))
        bench = Bench(_label(name), root, options.repeat, not options.no_peers, options.small)
        try:
            module = importlib.import_module(f"{__package__}.{name}")
            _prepare(module, bench) if options.prepare else module.measure(bench)
        except Exception:
            traceback.print_exc()
            bench.rows.append((bench.name, "see standard error", "", "", "", "", "**failed**"))
            failed = True
        finally:
            if options.keep:
                print(f"{bench.name}: kept {root}", file=sys.stderr)
            elif not options.prepare:
                shutil.rmtree(root)
        rows += bench.rows
    if not options.prepare:
        for row in (_HEADER, ["---"] * len(_HEADER), *rows):
            print(f"| {' | '.join(row)} |")
        print("", *_machine(options), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
