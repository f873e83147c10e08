"""The commands and programs in the docs run as a reader would run them: a page at a time.

A block whose first line is a comment with the path of a project's file is saved as that file.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import generated_docs
from tests.support.ports import free_ports

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *sorted((ROOT / "examples").glob("*/README.md"))]
TESTED_APART = [ROOT / "examples/scoring/README.md"]  # It runs in a copy of its own folder.
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"(?:#|--) ((?:assets|checks|macros|unit_tests)/\S+|lakana\.yaml)\n")
SET_UP = re.compile(
    r"^(git clone|pip install|python3? -m venv|make |\. \.venv|cd lakana).*\n", re.M
)
DEFAULT_PORT = "8765"
GIT_USER = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in {"NAME": "Example", "EMAIL": "example@example.com"}.items()
}


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The fragments that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def script(page):
    """The page as one shell script. Installing and `make` are what brought us here."""
    parts = []
    for language, body in BLOCK.findall(page.read_text()):
        if named := FILE.match(body):
            save = f"mkdir -p \"$(dirname '{named[1]}')\"; cat > '{named[1]}'"
            parts.append(f"{save} <<'END_OF_BLOCK'\n{body[named.end() :]}END_OF_BLOCK\n")
        elif language == "python":
            parts.append(f"python - <<'END_OF_BLOCK'\n{body}END_OF_BLOCK\n")
        elif language == "sh":
            parts.append(SET_UP.sub("", body))
    return "".join(parts)


@pytest.mark.docs
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if script(page) and page not in TESTED_APART], ids=name
)
def test_a_pages_commands_run(page, tmp_path, request):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    given = {"PATH": path, "EXAMPLES": str(ROOT / "examples"), **GIT_USER}
    if "$BUCKET" in script(page):
        given["BUCKET"] = request.getfixturevalue("s3").url
    environment = os.environ | given
    with (tmp_path / ".output").open("w+") as output:
        command = ["bash", "-e", "-c", script(page).replace(DEFAULT_PORT, str(free_ports(1)[0]))]
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code = subprocess.call(command, env=environment, **streams)
        output.seek(0)
        said = output.read()
    assert code == 0, said[-3000:]
    # A command that is meant to fail must fail for its own reason.
    assert not re.search("Usage: lakana|fault in Lakana|command not found", said), said[-3000:]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name(page)}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in MANUAL if f"({name(page)})" not in readme] == []


@pytest.mark.parametrize("of", ["project", "asset"])
def test_the_reference_has_every_key_of_a_projects_files(cli, of):
    page = (ROOT / "docs/reference/project-files.md").read_text()
    keys = json.loads(cli("schema", of).stdout)["properties"]
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_reference_pages_are_current():
    """If not, run `python -m tests.generated_docs`."""
    for path, text in generated_docs.pages().items():
        assert path.read_text() == text
