"""From a project's files to its manifest, with every problem that the files alone can show."""

import hashlib
from contextlib import suppress

from msgspec.structs import replace

from lakana import names
from lakana.builders.registry import builder_of, builder_reading
from lakana.checks.compiling import file_check
from lakana.compiler import columns, jobs, links, variables
from lakana.compiler.assets import AssetReader, lacking_docs
from lakana.compiler.config import Config, read_config
from lakana.compiler.macros import Expander
from lakana.project import layout, text, versions
from lakana.project.files import ProjectFiles
from lakana.project.layout import CONFIG
from lakana.project.manifest import Check, Language, Manifest
from lakana.project.problems import Fault, Problem, Report
from lakana.project.sql_file import Queries
from lakana.settings import Settings


def compile_project(
    files: ProjectFiles, environment: str, settings: Settings
) -> tuple[Manifest, list[Problem]]:
    """With problems, the manifest holds what is sound, so that a deploy can look for more."""
    problems = list(files.problems)
    contents = _admitted(files.files, problems)
    paths = _asset_paths(contents, problems)
    known = list(dict.fromkeys([*paths, *_names_in(problems)]))
    config = _config(contents, environment, known, settings, problems)
    if len(paths) > layout.MAX_ASSETS:
        message = (
            f"The project has {len(paths):,} assets. Split it: the limit is {layout.MAX_ASSETS:,}."
        )
        problems.append(Problem(CONFIG, 1, message))
        return Manifest(1, config.repository, broken=tuple(known)), sorted(set(problems))

    of_config, max_chars = Report(CONFIG, problems), settings.query_limits__max_statement_chars
    constants = variables.with_given(config.variables, files.vars, of_config)
    expander = Expander(contents, constants, max_chars, problems)
    queries = Queries(contents, max_chars, expander)
    reader = AssetReader(config, settings, queries, _shared_code(contents))
    assets = {}
    for name, path in paths.items():
        report = Report(path, problems)
        if asset := report.attempt(reader.read, name, contents[path], report):
            assets[name] = asset
    for each in config.inputs:
        if names.key(each.table.name) in map(names.key, known):
            cause = f"{each.table.name} is under inputs, but the project builds it."
            of_config.add(each.line, f"{cause} Move these settings to its file.")
        else:
            reader.declare(each.table.name, each.checks, of_config)
    data_files = {names.key(a.name): a.name for a in assets.values() if a.language == Language.FILE}
    for each in config.seeds:
        if table := data_files.get(names.key(each.table.name)):
            reader.declare(table, each.checks, of_config)
        else:
            cause = f"{each.table.name} is under seeds, but no data file under assets/ builds it."
            of_config.add(each.line, f"{cause} Correct the name.")
    has_python = layout.has_python_asset(contents)
    needed = (
        contents if has_python else [a.path for a in assets.values() if builder_of(a).needs_file]
    )
    manifest = Manifest(
        1,
        config.repository,
        assets=tuple(assets.values()),
        checks=(*reader.checks, *_file_checks(contents, config, queries, problems)),
        jobs=config.jobs,
        sources=config.sources or (),
        properties=config.properties,
        catalogs=config.catalogs,
        mirror=config.mirror,
        openlineage=config.openlineage,
        guard=config.guard,
        files={path: hashlib.sha256(contents[path]).hexdigest() for path in needed},
        broken=tuple(name for name in known if name not in assets),
        vars={name: each.sql for name, each in constants.items()},
        inputs=tuple(each.table for each in config.inputs),
    )
    for name in () if problems else constants.keys() - config.variables.keys() - expander.used:
        hint = names.suggestion(name, config.variables)
        of_config.add(1, f"The project has no variable {name!r}.{hint} Add it under vars.")
    problems += links.query_problems(manifest, config.sources)
    problems += links.catalog_problems(manifest)
    unread = b"".join(contents[path] for name, path in paths.items() if name not in assets)
    checks = links.sound_checks(manifest, names.key(unread.decode(errors="replace")), problems)
    manifest = links.linked(replace(manifest, checks=checks), problems)
    manifest = replace(manifest, assets=columns.with_inherited(manifest.assets, manifest.inputs))
    for asset in manifest.assets:
        problems += lacking_docs(asset, *reader.undescribed.get(asset.name, (1, [])))
    problems += jobs.unmatched(manifest, contents.get(CONFIG, b""))
    return replace(manifest, format=versions.format_of(manifest)), sorted(set(problems))


def _admitted(files: dict[str, bytes], problems: list[Problem]) -> dict[str, bytes]:
    """The files may come from a client, so the limits of reading them are held again here."""
    contents = {}
    for path, data in sorted(files.items()):
        if fault := layout.path_fault(path) or layout.size_fault(path, len(data)):
            problems.append(Problem(layout.printable(path), 1, fault))
        elif not layout.is_litter(path):
            contents[path] = data
    if fault := layout.total_fault({path: len(data) for path, data in contents.items()}):
        problems.append(Problem(CONFIG, 1, fault))
        return {}
    clashes = layout.clashes(contents)
    problems += clashes.values()
    return {path: data for path, data in contents.items() if path not in clashes}


def _asset_paths(contents: dict[str, bytes], problems: list[Problem]) -> dict[str, str]:
    """From each asset's name to its file."""
    found: dict[str, tuple[str, str]] = {}
    for path in filter(layout.is_asset, contents):
        report = Report(path, problems)
        is_known = report.attempt(builder_reading, path, contents[path])
        if is_known and (name := report.attempt(layout.asset_name, path)):
            _, first = found.setdefault(names.key(name), (name, path))
            if first != path:
                report.add(1, f"{first} also builds {name}. Remove or rename one of the two.")
    return dict(found.values())


def _names_in(problems: list[Problem]) -> list[str]:
    """The assets whose files were refused unread."""
    found = []
    for problem in problems:
        with suppress(Fault):
            if layout.is_asset(problem.path):
                builder_reading(problem.path, b"")
                found.append(layout.asset_name(problem.path))
    return found


def _config(
    contents: dict[str, bytes],
    environment: str,
    assets: list[str],
    settings: Settings,
    problems: list[Problem],
) -> Config:
    report = Report(CONFIG, problems)
    if CONFIG in contents:
        arguments = (contents[CONFIG], environment, assets, settings, report)
        return report.attempt(read_config, *arguments) or Config()
    if all(problem.path != CONFIG for problem in problems):
        report.add(1, "The file is missing. Start a project with `lakana init`.")
    return Config()


def _shared_code(contents: dict[str, bytes]) -> str:
    return text.fingerprint(
        {
            path: text.content_hash(path, data)
            for path, data in contents.items()
            if layout.is_shared(path, data) and layout.suffix(path) not in ("md", "rst")
        }
    )


def _file_checks(
    contents: dict[str, bytes], config: Config, queries: Queries, problems: list[Problem]
) -> list[Check]:
    found = []
    for path, data in contents.items():
        report = Report(path, problems)
        if path.startswith(layout.CHECKS + "/") and (
            name := report.attempt(layout.check_name, path)
        ):
            found.append(
                report.attempt(file_check, *name, data, config.on_failure, queries, report)
            )
    return [check for check in found if check]
