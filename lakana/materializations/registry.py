"""Every materialization. The first that fits an asset is the one."""

from lakana.materializations.append import Append
from lakana.materializations.artifact import Artifact
from lakana.materializations.history import History
from lakana.materializations.materialization import Materialization
from lakana.materializations.merge import Merge
from lakana.materializations.refreshed_table import RefreshedTable
from lakana.materializations.replace import Replace
from lakana.materializations.table import Table
from lakana.materializations.view import View
from lakana.materializations.windows.materialization import Windows
from lakana.project import versions
from lakana.project.manifest import Asset

MATERIALIZATIONS: list[type[Materialization]] = [
    RefreshedTable,
    Table,
    Windows,
    Merge,
    Replace,
    Append,
    History,
    View,
    Artifact,
]


def materialization_of(asset: Asset) -> Materialization:
    if found := next((each for each in MATERIALIZATIONS if each.fits(asset)), None):
        return found(asset)
    raise versions.too_new(f"{asset.name} has materialize: {asset.materialize}")
