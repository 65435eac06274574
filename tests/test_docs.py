"""The manual's generated lists are current, its studies are valid, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

from dgbench.harness.config.reading import read_study
from dgbench.harness.core.records import TrialRecord

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_lists_are_current():
    filled = runpy.run_path(str(ROOT / "docs" / "generate.py"))["filled"]
    stale = [page.name for page in MANUAL if filled(page.read_text()) != page.read_text()]
    assert stale == [], "run `make docs`"


def test_every_field_of_a_record_is_documented():
    page = (ROOT / "docs" / "reference" / "results-format.md").read_text()
    assert [name for name in TrialRecord.model_fields if f"`{name}`" not in page] == []


def test_the_example_study_is_valid(tmp_path):
    page = (ROOT / "docs" / "reference" / "study.md").read_text()
    (tmp_path / "study.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert read_study(tmp_path / "study.yaml").recipes


def test_the_study_behind_the_wages_results_is_valid():
    assert read_study(ROOT / "benchmarks" / "studies" / "gss_wages.yaml").recipes


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *MANUAL]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL if f"({page.relative_to(ROOT)})" not in readme] == []
