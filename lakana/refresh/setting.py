"""The key `refresh`, and which assets can have `auto`."""

from lakana.project.manifest import Asset, Engine, Language, Materialize

REFRESH, AUTO, FULL = "refresh", "auto", "full"
QUARANTINES = "a check quarantines rows, and so must see them all"


def obstacle_to_refresh(asset: Asset) -> str | None:
    """Why the asset cannot have `refresh: auto`, if it cannot."""
    if asset.materialize != Materialize.TABLE:
        return f"it has materialize: {asset.materialize}"
    if asset.engine is not Engine.DUCKDB:
        return f"it has engine: {asset.engine}"
    return None if asset.language == Language.SQL else f"it is a {asset.language} asset"
