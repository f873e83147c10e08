"""The commands and programs in the docs run as a reader would run them: a page at a time.

A block whose first line is a comment with the path of a project's file is saved as that file.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import generated_docs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"(?:#|--) ((?:assets|checks|macros|unit_tests)/\S+|lakana\.yaml)\n")
SET_UP = re.compile(
    r"^(git clone|pip install|python3? -m venv|make |\. \.venv|cd lakana).*\n", re.M
)
GIT_USER = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in {"NAME": "Example", "EMAIL": "example@example.com"}.items()
}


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
    "page", [page for page in PAGES if script(page)], ids=lambda page: page.name
)
def test_a_pages_commands_run(page, tmp_path, request):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    given = {"PATH": path, "EXAMPLES": str(ROOT / "examples"), **GIT_USER}
    if "$BUCKET" in script(page):
        given["BUCKET"] = request.getfixturevalue("s3").url
    environment = os.environ | given
    with (tmp_path / ".output").open("w+") as output:
        command = ["bash", "-e", "-c", script(page)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code = subprocess.call(command, env=environment, **streams)
        output.seek(0)
        said = output.read()
    assert code == 0, said[-3000:]
    # A command that is meant to fail must fail for its own reason.
    assert not re.search("Usage: lakana|fault in Lakana|command not found", said), said[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_pages_are_current():
    """If not, run `python -m tests.generated_docs`."""
    for path, text in generated_docs.pages().items():
        assert path.read_text() == text
