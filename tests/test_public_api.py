"""The public names, their parameters and the command's flags keep working in later releases."""

import re
from pathlib import Path

import turnstep
from tests.public_api import MODULES, surface

ROOT = Path(__file__).parent.parent


def test_the_public_surface_is_the_pinned_one():
    """A line may be added, or gain a parameter with a default. Any other change breaks programs."""
    pinned = (ROOT / "tests/public-api.txt").read_text(encoding="utf-8").splitlines()
    assert list(surface()) == pinned


def test_the_reference_names_every_public_module_and_all_that_authors_import():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`@?([\w.]+)", page))
    assert {*MODULES, *turnstep.__all__} - named == set()
