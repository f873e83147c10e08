"""The JSON Schemas of a project's files, for editors. They come from the readers that validate."""

from lakana.builders.registry import BUILDERS
from lakana.compiler import config, options
from lakana.project import values
from lakana.project.problems import Report

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def of_project() -> values.Shape:
    readers = config.readers((), None, Report("", []))
    overlay = values.object_of({key: readers[key] for key in readers if key != "environments"})
    shape = values.object_of(readers)
    shape["properties"]["environments"] = values.nullable(values.mapping_of(overlay))
    return document("lakana.yaml", shape | {"required": ["repo"]})


def of_asset() -> values.Shape:
    """A builder's own key is taken too, since a file's front matter does not say its kind."""
    own = {key: read for builder in BUILDERS for key, read in builder.keys.items()}
    return document("An asset's front matter", values.object_of(own | options.asset_readers(None)))


def document(title: str, shape: values.Shape) -> values.Shape:
    return {"$schema": _DIALECT, "title": title, **shape}
