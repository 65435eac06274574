"""The notes under a table of figures, and those under all the tables."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.text.findings import doubts, first_sentence, leaks
from dgbench.harness.reporting.text.words import MOST_NOTES, capitalised, count, some
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE, Key
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import WEIGHTED, WORST_GROUP
from dgbench.harness.results.missing import ADVICE, NOT_PLANNED, UNDEFINED
from dgbench.harness.results.scores.layout import MOST_DOMAINS
from dgbench.harness.results.sources.folders import Results

MEANINGS = {
    "pooled": "Pooled scores all of a seed's held-out examples together.",
    "p10": "P10 lies a tenth of the way from the worst domain to the best, by rank.",
}


def on_splits(board: Leaderboard) -> Iterator[str]:
    """What holds for all of its metrics."""
    layout, first = board.layout, board.cells[0].cell
    if layout.folds == 1:
        sources = some(natural_order(first.sources))
        yield f"Trained on {sources}." if layout.targets else "The given test split of each domain."
    elif layout.folds < len(layout.targets):
        yield f"{len(layout.targets):,} domains in {layout.folds} folds, each held out in turn."
    if first.validation_domains:
        names = some(natural_order(first.validation_domains))
        yield f"Checkpoints and settings were validated on {names}, which nothing trained on."
    if first.scored_on == "target_80":
        yield "Scored on 80% of each target."
    yield from leaks(layout.cells)
    if any(score.missing == NOT_PLANNED for score in board.scores):
        fix = f"add {board.rule} to the study's `selection` and run it again"
        if board.from_domainbed:
            fix = "sweep without --single_test_envs"
        yield f"Not planned: this rule needs trials of its own. To get them, {fix}."


def on_columns(board: Leaderboard, metric: str, keys: Collection[Key]) -> Iterator[str]:
    """What they mean, and what is missing from them and why."""
    meanings = [meaning for how, meaning in MEANINGS.items() if (metric, how) in keys]
    if (metric, "pooled") in keys and board.layout.folds > 1:
        meanings.insert(1, "It mixes the outputs of several models.")
    if (domains := len(board.domains(metric))) > MOST_DOMAINS:
        meanings.append(f"The CSV and JSON formats have each of the {domains:,} domains.")
    if meanings and metric == board.headline:
        yield " ".join(meanings)
    beside = {name for name, _ in keys} - {metric}
    if WEIGHTED in beside:
        yield "Average weights the domains alike; Weighted weights groups by their training shares."
    if WORST_GROUP in beside and len(board.layout.targets) > 1:
        yield "Worst group is the mean over the targets of each one's worst class."
    yield from on_undefined(board, metric)
    gaps = defaultdict(list)
    for row in board.rows:
        average = board.columns[metric, AVERAGE][row.label]
        for reason in sorted(set(average.gaps.values())) if average.values else []:
            seeds = [str(seed) for seed, why in average.gaps.items() if why == reason]
            gaps[f"seed{'s' * (len(seeds) > 1)} {some(seeds)} ({reason})"].append(row.label)
    for gap, labels in gaps.items():
        yield f"Missing from the average of {some(labels)}: {gap}."
    shown = (one for key in keys for one in board.columns[key].values())
    reasons = {why for one in shown for why in one.gaps.values()}
    yield from (f"{capitalised(why)}: {ADVICE[why]}" for why in ADVICE if why in reasons)


def on_undefined(board: Leaderboard, metric: str) -> Iterator[str]:
    domains, title = board.domains(metric), capitalised(board.facts(metric).title)

    def undefined_in(label: str) -> tuple[str, ...]:
        return tuple(
            d for d in domains if UNDEFINED in board.columns[metric, d][label].gaps.values()
        )

    by_domains = group_by((row.label for row in board.rows), undefined_in)
    groups = [(own, labels) for own, labels in by_domains.items() if own]
    for own, labels in groups[:MOST_NOTES]:
        whose = "" if len(labels) == len(board.rows) else f" for {some(labels)}"
        text = f"{title} is undefined{whose} in {len(own):,} of {count(len(domains), 'domain')}"
        if len(own) < len(domains):
            text += f" ({some(own, 5)}). Combinations of the domains' figures leave those out"
        yield f"{text}."
    if others := [label for _, labels in groups[MOST_NOTES:] for label in labels]:
        yield f"It is also undefined in some domains for {some(others)}."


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
    if by := results.by:
        yield (
            f"By {by}: each row chose among the trials with its value. Picking a value by its "
            "held-out figure looks at the target, so pick by the validation table."
        )
        if merging := natural_order(one.row.label for one in results.cells if one.cell.merges):
            yield f"{', '.join(merging)}: a merge of a whole search, so not split by {by}."
    disputed = (one for one in results.cells if one.side is not None)
    for cells in group_by(disputed, lambda one: (one.row[:2], one.cell.label)).values():
        yield (
            f"{', '.join(sorted({one.row.label for one in cells}))}: their folders hold the same "
            "trial with different figures, as after a change of code or of machine. So each has "
            "its own row."
        )
    if unasked := results.unasked_trials():
        yield f"Trials left out, because no study now asks for them: {len(unasked)}."
