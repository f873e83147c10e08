"""Every builder. The first that reads a file, or builds an asset, is the one."""

from lakana.builders.builder import Builder
from lakana.builders.database.builder import DatabaseBuilder
from lakana.builders.file import FileBuilder
from lakana.builders.load.builder import LoadBuilder
from lakana.builders.python.builder import PythonBuilder
from lakana.builders.spark.builder import SparkBuilder
from lakana.builders.sql import SqlBuilder
from lakana.project import values, versions
from lakana.project.manifest import Asset
from lakana.project.problems import Fault

BUILDERS: list[Builder] = [
    SqlBuilder(),
    SparkBuilder(),
    PythonBuilder(),
    FileBuilder(),
    LoadBuilder(),
    DatabaseBuilder(),
]


def builder_reading(path: str, data: bytes) -> Builder:
    if found := next((each for each in BUILDERS if each.reads(path, data)), None):
        return found
    suffixes = dict.fromkeys(f".{suffix}" for each in BUILDERS for suffix in each.suffixes)
    raise Fault(1, f"An asset's file ends in {values.either(suffixes)}. Rename or move it.")


def builder_of(asset: Asset) -> Builder:
    if found := next((each for each in BUILDERS if each.builds(asset)), None):
        return found
    raise versions.too_new(f"{asset.name} is a {asset.language} asset")
