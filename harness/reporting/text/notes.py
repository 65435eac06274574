"""What must be known beside the figures: failures, what was found in the data, what is outdated."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dgbench.harness.core.index import Cell, Finding
from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.text.words import MOST_NOTES, count, some
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.sources.folders import Results

LEAKS = ("copies", "split_groups")
MOST_DOUBTS = 8


def on_report(report: Report) -> list[str]:
    """Failures first, then what was found in the data, and the studies' and methods' remarks."""
    failures, remarks = [], defaultdict(list)
    for board in report.boards:
        for row in board.rows:
            name = f"{row.label} ({board.title})" if len(report.boards) > 1 else row.label
            failed, said = _failures(row), _remarks(row)
            for (message, advice), n in failed.most_common(MOST_NOTES):
                failure = f"{name}: {count(n, 'trial')} failed. {message.strip().rstrip('.')}."
                failures.append(f"{failure} {advice}".strip())
            for note, n in list(said.items())[:MOST_NOTES]:
                share = f" ({n} of {len(row.models)} models)" * (n != len(row.models))
                remarks[note].append(name + share)
            if hidden := max(len(failed) - MOST_NOTES, 0) + max(len(said) - MOST_NOTES, 0):
                remarks[f"{count(hidden, 'more message')} in the trials' records."].append(name)
    notes = [*failures, *report.results.damage()]
    notes += (f"{b.dataset}: {text}" for b in report.boards for text in doubts(b.layout.cells))
    notes += _on_results(report.results)
    notes += (f"{some(names)}: {note}" for note, names in remarks.items())
    return list(dict.fromkeys(notes))


def _failures(row: Row) -> Counter[tuple[str, str]]:
    failures = (trial.failure for trial in row.runs if trial.state == "failed")
    return Counter((one.message, one.advice) for one in failures if one)


def _remarks(row: Row) -> Counter[str]:
    """Each note of its trials and their preparations, with how many of its models it is about."""
    found: Counter[str] = Counter()
    for model in row.models:
        records = (
            model.record,
            *filter(None, map(row.preparations.get, model.candidate.preparations)),
        )
        found.update(dict.fromkeys((note for record in records for note in record.notes), 1))
    return found


def _on_results(results: Results) -> Iterator[str]:
    found = {(one.cell.dataset, f.message) for one in results.cells for f in one.cell.findings}
    said = {first_sentence(f"{dataset}: {message}") for dataset, message in found}
    for study in results.studies:
        yield from (note for note in study.notes if first_sentence(note) not in said)
    if by := " and ".join(results.by):
        yield (
            f"By {by}: each row chose among the trials with its value. Picking a value by its "
            "held-out figure looks at the target, so pick by the validation table."
        )
        if merging := natural_order(one.row.label for one in results.cells if one.cell.merges):
            yield f"{', '.join(merging)}: a merge of a whole search, so not split by {by}."
        if any(one.is_searched_once for one in results.cells):
            yield (
                "A search in mode once is shown on its one seed. To test its values, run the "
                "study with the search's mode set to per_seed."
            )
    disputed = (one for one in results.cells if one.side is not None)
    for cells in group_by(disputed, lambda one: (one.row[:2], one.cell.label)).values():
        yield (
            f"{', '.join(sorted({one.row.label for one in cells}))}: their folders hold the same "
            "trial with different figures, as after a change of code or of machine. So each has "
            "its own row."
        )
    if unasked := results.unasked_trials():
        yield f"Trials left out, because no study now asks for them: {len(unasked)}."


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
