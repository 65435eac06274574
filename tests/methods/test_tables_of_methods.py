"""The manual claims a match with DomainBed only where a fixture shows one."""

import re
from pathlib import Path

from .reference import FIXTURES

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "method-details.md"


def test_a_match_is_claimed_only_with_a_fixture():
    rows = re.findall(r"^\| Matches.*", PAGE.read_text(), re.MULTILINE)
    claimed = set(re.findall(r"`(\w+)`", "".join(rows)))
    assert len(claimed) == 34 and claimed <= {path.stem for path in FIXTURES.iterdir()}
