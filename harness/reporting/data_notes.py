"""What must be known beside a figure: what was found in its data, and whether it is outdated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dgbench.harness.core.index import Cell, Finding
from dgbench.harness.core.names import natural_order

LEAKS = ("copies", "split_groups")
MOST_FINDINGS = 8


def first_line(finding: Finding) -> str:
    return finding.message.partition("\n")[0].rstrip(":. ")


def findings(cells: Iterable[Cell]) -> list[str]:
    cells = list(cells)
    return [*leaks(cells), *(f"{text}." for text in doubts(cells))]


def leaks(cells: Iterable[Cell]) -> Iterator[str]:
    """A sentence for each kind: that of the target that lost most, and the range of the rest."""
    found: dict[str, dict[str, Finding]] = defaultdict(dict)
    for cell in cells:
        for finding in cell.findings:
            if finding.kind in LEAKS:
                found[finding.kind][_names(cell.targets, 3)] = finding
    for by_target in found.values():
        (target, most), *rest = sorted(by_target.items(), key=lambda pair: -(pair[1].count or 0))
        counts = [f"{finding.count or 0:,}" for _, finding in rest]
        text = f"{first_line(most)}."
        if len(rest) > 3:
            span = " to ".join(dict.fromkeys([counts[-1], counts[0]]))
            text += f" Likewise {span} for each of {len(rest):,} other targets."
        elif rest:
            each = (f"{count} for {name}" for count, (name, _) in zip(counts, rest, strict=True))
            text += f" Likewise {', '.join(each)}."
        yield f"With {target} held out: {text}" if target else text


def doubts(cells: Iterable[Cell]) -> list[str]:
    found = dict.fromkeys(f for cell in cells for f in cell.findings if f.kind not in LEAKS)
    texts = list(dict.fromkeys(map(first_line, found)))
    if more := len(texts[MOST_FINDINGS:]):
        texts[MOST_FINDINGS:] = [f"{more:,} more warnings are in `dgbench data check --all`"]
    return texts


def outdated(causes: Iterable[str], rows: str = "This result") -> str:
    """Empty if there is no cause."""
    if not (why := "; ".join(dict.fromkeys(causes))):
        return ""
    return f"{rows} is outdated: {why}. `dgbench run` on the results folder trains it again."


def _names(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(natural_order(names)[:most]) + more
