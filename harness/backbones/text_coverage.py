"""How much of each domain's texts an encoder does not get to read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgbench.harness.backbones.text import TextModels
from dgbench.harness.core.dataset import Texts

SAMPLED = 10_000  # texts in all, shared between the domains
FEWEST = 10  # of each domain, however many there are
CHARACTERS_A_TOKEN = 32  # no tokenizer averages more, so longer texts need not be read to the end
NOTABLE = 0.05  # of a domain's tokens: any text has a few symbols that are unknown
NAMED = 12  # domains in the first line


def unread_text(family: TextModels, texts: Texts, domains: "pd.Series[str]") -> list[str]:
    """From an even spread of each domain's texts."""
    groups = domains.reset_index(drop=True).pipe(lambda names: names.groupby(names)).indices
    each = max(SAMPLED // len(groups), FEWEST)
    rows = np.concatenate([own[:: -(-len(own) // each)] for own in groups.values()])
    longest = CHARACTERS_A_TOKEN * texts.max_tokens
    sample = texts.frame.iloc[rows].apply(lambda cells: cells.fillna("").astype(str).str[:longest])
    counts = family.count_tokens(replace(texts, frame=sample))
    limit = family.token_limit(texts)
    counts["cut"] = counts["tokens"] > limit if limit else False
    by_domain = counts.groupby(domains.to_numpy()[rows])
    cut = by_domain["cut"].mean()
    unknown = by_domain["unknown"].sum() / by_domain["own"].sum().clip(lower=1)

    found = []
    if cut.any():
        more = "Raise the dataset's max_tokens, or set" if limit == texts.max_tokens else "Set"
        advice = f"{more} `frozen: true`, which reads all of a text."
        found.append(_by_domain(f"texts are cut at {limit:,} tokens", cut, advice))
    if len(unknown := unknown[unknown >= NOTABLE]):
        advice = "Name an encoder that knows their script, such as a multilingual one."
        found.append(_by_domain("tokens are unknown to its tokenizer", unknown, advice))
    return found


def _by_domain(fault: str, shares: "pd.Series[float]", advice: str) -> str:
    worst = shares[shares > 0].sort_values(ascending=False, kind="stable")
    named = [
        f"{'under 1%' if share < 0.01 else f'{share:.0%}'} in {domain}"
        for domain, share in worst.items()
    ]
    rest = f", and no more in {len(named) - NAMED:,} other domains" if named[NAMED:] else ""
    return f"{fault}: {', '.join(named[:NAMED])}{rest}. {advice}"
