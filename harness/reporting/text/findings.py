"""What must be known beside a figure: what was found in its data, and whether it is outdated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dgbench.harness.core.index import Cell, Finding
from dgbench.harness.reporting.text.words import some
from dgbench.harness.results.leaderboard import Leaderboard

LEAKS = ("copies", "split_groups")
MOST_DOUBTS = 8


def findings(cells: Sequence[Cell]) -> list[str]:
    return [*leaks(cells), *doubts(cells)]


def leaks(cells: Iterable[Cell]) -> Iterator[str]:
    """A sentence for each kind: that of the target that lost most, and the counts of the rest."""
    found: dict[str, dict[str, Finding]] = defaultdict(dict)
    for cell in cells:
        for finding in cell.findings:
            if finding.kind in LEAKS:
                found[finding.kind][some(cell.targets, 3)] = finding
    for by_target in found.values():
        (target, most), *rest = sorted(by_target.items(), key=lambda pair: -(pair[1].count or 0))
        counts = [f"{finding.count or 0:,}" for _, finding in rest]
        text = first_sentence(most.message)
        if len(rest) > 3:
            span = " to ".join(dict.fromkeys([counts[-1], counts[0]]))
            text += f" Likewise {span} for each of {len(rest):,} other targets."
        elif rest:
            each = (f"{count} for {name}" for count, (name, _) in zip(counts, rest, strict=True))
            text += f" Likewise {', '.join(each)}."
        yield f"With {target} held out: {text}" if target else text


def doubts(cells: Iterable[Cell]) -> list[str]:
    messages = (one.message for cell in cells for one in cell.findings if one.kind not in LEAKS)
    texts = list(dict.fromkeys(map(first_sentence, dict.fromkeys(messages))))
    if more := len(texts[MOST_DOUBTS:]):
        texts[MOST_DOUBTS:] = [f"{more:,} more warnings are in `dgbench data check --all`."]
    return texts


def first_sentence(message: str) -> str:
    """Without the files and rows that are listed under it."""
    return message.partition("\n")[0].rstrip(":. ") + "."


def outdated(causes: Sequence[str], subject: str = "This result") -> str | None:
    why, fix = "; ".join(causes), "`dgbench run` on the results folder trains it again."
    return f"{subject} is outdated: {why}. {fix}" if causes else None


def outdated_rows(board: Leaderboard) -> Iterator[str]:
    """A sentence for each cause."""
    for cause in dict.fromkeys(cause for row in board.rows for cause in row.outdated):
        labels = [row.label for row in board.rows if cause in row.outdated]
        several = "Every row" if len(labels) == len(board.rows) else f"Each of {some(labels, 5)}"
        yield outdated([cause], several if labels[1:] else labels[0]) or ""
