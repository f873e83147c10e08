"""The builder: what a deploy can say of a load asset, and which of its files are waiting."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from lakana.attempts import Attempt
from lakana.builders.builder import AssetFile, Definition, RowRequest
from lakana.builders.load import settings
from lakana.builders.yaml_assets import YamlBuilder
from lakana.project import sources
from lakana.project.manifest import Asset, Manifest, Materialize
from lakana.project.problems import Problem
from lakana.query.reader import Reader
from lakana.tables import loaded_files
from lakana.write.batch import Batch


class LoadBuilder(YamlBuilder):
    language = settings.KEY
    keys = {language: settings.read, **settings.POLICIES}
    ignored_defaults = ("engine", "dialect", "materialize")
    own_columns = (loaded_files.COLUMN,)

    def define(self, file: AssetFile) -> Definition:
        definition = super().define(file)
        front, found = definition.front, definition.settings
        assert front
        for key in found.keys() & {"incremental_key", "window"}:
            file.report.add(
                front.line_of(key),
                f"A load asset knows its new rows by their files, and {key} would drop those that "
                f"come late. Remove it. To keep the newest row of each unique_key, use latest_by.",
            )
        if found.get("materialize") == Materialize.INCREMENTAL and not any(
            map(front.get, ("unique_key", "replace_by", "incremental_key", "window"))
        ):
            found["materialize"] = Materialize.TABLE  # to which it adds each new file as it is
        return definition

    def problems(self, reader: Reader, project: Manifest, asset: Asset) -> Iterator[Problem]:
        if not sources.covers(project.sources, pattern := settings.of(asset).pattern):
            yield Problem(
                asset.path,
                1,
                f"{pattern!r} is not under the project's sources "
                f"({', '.join(project.sources) or 'there are none'}). List its folder under "
                "sources in lakana.yaml.",
            )

    def rows(
        self, attempt: Attempt, asset: Asset, request: RowRequest
    ) -> AbstractContextManager[Batch]:
        from lakana.builders.load import running

        return running.rows(attempt, asset, request)
