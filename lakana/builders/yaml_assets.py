"""Assets that are a YAML file alone, in which one key says where the rows come from."""

import re
from collections.abc import Mapping
from typing import Any

from lakana.builders.builder import AssetFile, Builder, Definition
from lakana.project import document, layout, text, values
from lakana.project.document import Node
from lakana.project.problems import Fault, Report

SUFFIXES = ("yaml", "yml")


class YamlBuilder(Builder):
    """Its `language` is also that key."""

    suffixes = ()

    def reads(self, path: str, data: bytes) -> bool:
        if layout.suffix(path) not in SUFFIXES:
            return False
        try:
            front = document.load(text.decode(data), "the file", Report(path, []))
        except Fault:  # `define` will say what is wrong with it
            return bool(re.search(rf"(?m)^\W*{self.language} *:".encode(), data))
        return isinstance(front.value, dict) and self.language in front.value

    def define(self, file: AssetFile) -> Definition:
        front = document.load(text.decode(file.data), "the file", file.report)
        values.require(front, self.language)
        found = file.settings(front)
        return Definition(front, found, "" if self.language in found else None)


def section(readers: Mapping[str, values.Reader], *required: str) -> values.Reader:
    """The reader of a mapping with these keys. It stops at the first fault."""

    @values.shaped(values.object_of(readers))
    def read(node: Node) -> dict[str, Any]:
        found = values.sound_fields(node, readers)
        values.require(node, *required)
        return dict(sorted(found.items()))

    return read
