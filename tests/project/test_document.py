"""YAML as a project's files hold it."""

import pytest

from lakana.project import document
from lakana.project.problems import Fault, Report

LONG = "x" * 100_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"a: &a {LONG}\nb: [{'*a, ' * 5000}]", "over 4,000,000 characters"),
        (f"a: &a\n  ? {LONG}\n  : 1\nb: [{'*a, ' * 5000}]", "over 4,000,000 characters"),
        ("```yaml\nrepo: shop\n```\n", "code fences"),
    ],
    ids=["aliases of a value", "aliases of a key", "pasted from Markdown"],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(Fault, match=cause):
        document.load(text, "lakana.yaml", Report("lakana.yaml", []))
