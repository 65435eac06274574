"""Each domain against all the others: its columns, its labels and its inputs as a whole."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import Examples, Rows, Texts
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.data.coded_table import code_table
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.inputs.modality import Freezable
from dgbench.harness.data.loading import example_names
from dgbench.harness.data.messages import date_of, number_of, quoted
from dgbench.harness.data.plain_features import of_texts
from dgbench.harness.shift import columns, inputs, sentences
from dgbench.harness.shift.records import Difference, Domain, Example, Kind, Shift
from dgbench.harness.shift.sample import LEVEL, Sample

MOST_ROWS, MOST_CELLS = 200_000, 10_000_000  # that columns are compared on
CLASSIFIED, CLASSIFIED_ROWS = 4000, 20_000  # images or texts, and rows, that the classifier gets
FOR_A_DOMAIN = 16  # and so more, where domains are many
SHOWN_DOMAINS, SHOWN_EXAMPLES, SHOWN_TEXT = 6, 2, 100


class Features(NamedTuple):
    name: str
    examples: Examples
    of_rows: Callable[[Indices], Vectors]


def compare_domains(examples: Examples, names: list[str], cached: Features | None = None) -> Shift:
    """`names` are two or more domains, in their order. `cached` are a frozen backbone's."""
    given = examples.inputs
    width, texts = (given.frame.shape[1], given.texts) if isinstance(given, Rows) else (0, ())
    most = max(min(MOST_ROWS, MOST_CELLS // (width + 1)), CLASSIFIED, len(names))
    sample = Sample.of(code_table(examples.table), names, most)
    classified = max(
        CLASSIFIED_ROWS if width and not texts else CLASSIFIED, FOR_A_DOMAIN * len(names)
    )
    few = sample.where(sample.independent[0]).at_most(classified)
    differences, groups, vectors = _compare_columns(examples, sample, few.rows, width)
    findings = [*map(sentences.paragraph, groups)]

    features, modality = "their columns", modality_of(given)
    if cached:
        features, vectors = cached.name, cached.of_rows(few.rows)
    elif isinstance(modality, Freezable):
        features, vectors = modality.plain_by, modality.plain_features(few.rows)
    elif isinstance(given, Rows) and texts:
        vectors = np.hstack([vectors, of_texts(given.frame[[*texts]].iloc[few.rows])])
    vectors = inputs.standardised(vectors)
    accuracy, is_told = inputs.told_apart(few, vectors, LEVEL / 3)
    for domain in np.flatnonzero(is_told):
        name, size = names[domain], round(2 * accuracy[domain] - 1, 4)
        note = sentences.inputs_note(name, accuracy[domain])
        differences.append(Difference(domain=name, kind="inputs", size=size, note=note))
    if is_told.any():
        findings.append(sentences.inputs_finding(few, accuracy, is_told))

    differences.sort(key=lambda one: -one.size)
    ranked = dict.fromkeys([*(one.domain for one in differences), *names])
    ranks = {name: rank for rank, name in enumerate(ranked)}
    order = sorted(range(len(names)), key=lambda domain: ranks[names[domain]])
    odd = [] if width else [*_least_typical(examples, few, vectors, order)]
    for one in differences if odd else ():
        if one.kind == "inputs" and (own := [e.name for e in odd if e.domain == one.domain]):
            one.note += f" Least typical: {'; '.join(own)}."
    told = [None if np.isnan(value) else round(value, 4) for value in accuracy]
    return Shift(
        features=features,
        domains=[Domain(name=names[d], examples=few.sizes[d], told_apart=told[d]) for d in order],
        differences=sorted(differences, key=lambda one: ranks[one.domain]),
        findings=findings,
        largest=[str(group[0]) for group in groups],
        map=[*inputs.domain_map(few, vectors, order)],
        least_typical=odd,
    )


def _compare_columns(
    examples: Examples, sample: Sample, rows: Indices, width: int
) -> tuple[list[Difference], list[list[sentences.Finding]], Vectors]:
    """And the label. It also gives these `rows` of the sample as a classifier takes them."""
    places = pd.Index(sample.rows).get_indexer(pd.Index(rows))
    differences, findings, encoded = [], [], [np.zeros((len(rows), 1), np.float32)]
    for kind, column, binned in _binned(examples, sample.rows):
        if column is None:
            subject, level = sentences.LABEL, LEVEL / 3
            advice = sentences.FOR_AMOUNTS if binned.is_ordered else sentences.FOR_CLASSES
        else:
            subject, level, advice = quoted(column), LEVEL / 3 / (2 * width), ""
            encoded.append(binned.inputs()[binned.bins[places]])
        shares = columns.Shares(sample, binned, level)
        for domain in np.flatnonzero(shares.sizes).tolist():
            name, size = sample.names[domain], round(shares.sizes[domain], 4)
            note = sentences.note(sample, subject, shares, domain)
            one = Difference(domain=name, kind=kind, column=column, size=size, note=note)
            differences.append(one)
        if shares.sizes.any():
            findings.append(sentences.finding(sample, subject, shares, advice))
    return differences, sentences.by_advice(findings), np.hstack(encoded)


def _binned(examples: Examples, rows: Indices) -> Iterator[tuple[Kind, str | None, columns.Binned]]:
    labels = examples.table["label"].iloc[rows]
    if labels.dtype.kind == "f":  # no single amount matters, as where each year has its own scale
        yield "label", None, columns.numbers(labels.to_numpy(), number_of, piles=0)
    else:
        yield "label", None, columns.categories(labels)
    if not isinstance(examples.inputs, Rows):
        return
    dates = examples.inputs.read_options.get("date_columns", ())
    for name, whole in examples.inputs.frame.items():
        column, is_text = whole.iloc[rows], name in examples.inputs.texts
        is_missing = (column.fillna("") == "" if is_text else column.isna()).to_numpy(bool)
        if is_missing.any():
            yield "missing", str(name), columns.gaps(is_missing)
        if is_text or is_missing.all():
            continue
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            binned = columns.numbers(values, date_of if name in dates else number_of)
        else:
            binned = columns.categories(column)
        yield "column", str(name), binned


def _least_typical(
    examples: Examples, sample: Sample, vectors: Vectors, order: list[int]
) -> Iterator[Example]:
    given, names = examples.inputs, example_names(examples)
    for domain in order[:SHOWN_DOMAINS]:
        for row in inputs.least_typical(sample, vectors, domain)[:SHOWN_EXAMPLES].tolist():
            texts = given.frame.iloc[row].dropna() if isinstance(given, Texts) else ()
            text = " ".join(" ".join(map(str, texts)).split())
            yield Example(
                domain=sample.names[domain],
                name=names.iloc[row],
                text=text[:SHOWN_TEXT] + "..." * (len(text) > SHOWN_TEXT),
                picture=modality_of(given).thumbnail(row),
            )
