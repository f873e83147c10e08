"""Names in Spark's SQL."""


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
