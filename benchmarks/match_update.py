"""A match update through the actor: beside faiss, and by `assignment` beside `nearest`.

    python benchmarks/match_update.py

An update sends every embedding to a running actor, in a trial's chunks, and gets the match table
back. faiss starts from the same array and sends nothing. Both have the same threads.

The matchers are compared at DomainNet's size, each through a new actor. The embeddings are noise,
which is the solver's slow case. Memory is the actor's peak resident size, which Linux reports.
The loss of the approximate assignment is measured at a size that the exact one can still do.
"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import faiss
import numpy as np
import psutil
import torch
from measuring import announce, interleaved, options, ratios, seconds, show, show_seconds
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from dgbench.harness.cluster.session import local_ray
from dgbench.harness.core.match_tables import class_blocks, count_domains
from dgbench.harness.core.matches import Bank, Indices, MatchTable, Tags
from dgbench.harness.matching.balanced import approximate_assignment, exact_assignment

if TYPE_CHECKING:
    from dgbench.harness.cluster.match_actor import ActorBank

Embeddings = NDArray[np.float32]
FEATURES = 512
MATCHERS = ("nearest", "assignment")
CHUNK = 512  # the most images that a trial embeds at once
GB = 1e9


def random_tags(examples: int, domains: int, classes: int) -> Tags:
    labels = np.random.default_rng(0).integers(classes, size=examples)
    return Tags(labels, np.arange(examples) * domains // examples, np.full(examples, -1))


def send(bank: Bank, tags: Tags, embeddings: Embeddings) -> None:
    bank.fill(tags, (embeddings[start : start + CHUNK] for start in range(0, len(tags), CHUNK)))


def update(bank: Bank, tags: Tags, embeddings: Embeddings, matcher: str = "nearest") -> MatchTable:
    send(bank, tags, embeddings)
    return bank.match(matcher)


def faiss_search(tags: Tags, embeddings: Embeddings) -> Indices:
    """Each anchor's match in every other domain, shaped (examples, domains); the rest is -1."""
    found = np.full((len(tags), count_domains(tags)), -1)
    for block in class_blocks(tags, count_domains(tags)):
        anchors = embeddings[block.anchors]
        found[block.anchors, block.anchor_domain] = block.anchors
        for domain, members in block.other_domains():
            _, nearest = faiss.knn(anchors, embeddings[members], 1)
            found[block.anchors, domain] = members[nearest[:, 0]]
    return found


def check_agreement(table: MatchTable, by_faiss: Indices, embeddings: Embeddings) -> None:
    """The two may differ only where float32 cannot tell two distances apart."""
    ours = table.draw(np.arange(len(table.anchors)), np.random.default_rng(0))
    theirs = by_faiss[table.anchors]
    rows, domains = np.nonzero(ours != theirs)
    anchors = embeddings[table.anchors[rows]].astype(np.float64)
    gaps = [np.square(anchors - embeddings[side[rows, domains]]).sum(1) for side in (ours, theirs)]
    if (ours >= 0).sum() != (by_faiss >= 0).sum() or not np.allclose(gaps[0], gaps[1], rtol=1e-5):
        sys.exit(f"The actor and faiss disagree on {len(rows):,} cells.")
    print(f"  {ours.size - len(rows):,} of {ours.size:,} cells are faiss's; any others are ties")


def compare_speed(bank: Bank, per_domain: int, repeats: int) -> None:
    tags = random_tags(5 * per_domain, domains=5, classes=10)
    embeddings = np.random.default_rng(0).standard_normal((len(tags), FEATURES), np.float32)
    # The check also warms up both sides.
    check_agreement(update(bank, tags, embeddings), faiss_search(tags, embeddings), embeddings)
    sides = {
        "actor": partial(seconds, update, bank, tags, embeddings),
        "faiss": partial(seconds, faiss_search, tags, embeddings),
    }
    times = interleaved(sides, repeats)
    show_seconds(times)
    show("actor / faiss", ratios(times["actor"], times["faiss"]), at_most=1)


def timed_update(bank: "ActorBank", matcher: str, tags: Tags) -> tuple[float, float]:
    """Its seconds, and the actor's peak in GB."""
    embeddings = np.random.default_rng(0).standard_normal((len(tags), FEATURES), np.float32)
    bank.close()
    send(bank, tags[:2], embeddings[:2])  # starts the actor, and imports its matchers
    bank.match(matcher)
    taken = seconds(update, bank, tags, embeddings, matcher)
    children = psutil.Process().children(recursive=True)
    actor = max((p for p in children if "MatchActor" in p.name()), key=psutil.Process.create_time)
    status = Path(f"/proc/{actor.pid}/status").read_text()
    return taken, int(status.split("VmHWM:")[1].split()[0]) * 1024 / GB


def compare_matchers(bank: "ActorBank", tags: Tags, repeats: int) -> None:
    sides = {name: partial(timed_update, bank, name, tags) for name in MATCHERS}
    results = interleaved(sides, repeats)
    for column, (what, unit, limit) in enumerate([("time", "s", 5), ("memory", "GB", 1.5)]):
        nearest, assignment = ([run[column] for run in results[name]] for name in MATCHERS)
        show(f"{what}, nearest", nearest, unit)
        show(f"{what}, assignment", assignment, unit)
        show(f"{what}, assignment / nearest", ratios(assignment, nearest), at_most=limit)


def measure_loss(examples: int) -> None:
    rng = np.random.default_rng(0)
    for width, noise in ((64, 1.0), (64, 1.5), (64, None), (8, None)):
        objects, other = torch.from_numpy(rng.standard_normal((2, examples, width), np.float32))
        pool = (other if noise is None else objects + noise * other)[rng.permutation(examples)]
        found = [solve(objects, pool) for solve in (exact_assignment, approximate_assignment)]
        exact, approximate = ((objects - pool[rows]).square().sum().item() for rows in found)
        pairs = "unrelated points" if noise is None else f"pairs under noise {noise}"
        show(f"{width} features, {pairs}", [approximate / exact])


def main() -> None:
    parser = options(__doc__, repeats=3)
    parser.add_argument("--threads", type=int, default=1, help="for each side")
    parser.add_argument("--per-domain", type=int, default=10_000, help="examples, beside faiss")
    parser.add_argument("--large", type=int, default=600_000, help="examples, for the matchers")
    parser.add_argument("--pairs", type=int, default=1, help="runs of each matcher")
    parser.add_argument("--exact", type=int, default=8192, help="examples a domain, for the loss")
    args = parser.parse_args()
    threadpool_limits(args.threads)
    faiss.omp_set_num_threads(args.threads)
    announce(f"Total distance, approximate / exact assignment, 2 domains of {args.exact:,}")
    measure_loss(args.exact)
    with local_ray():
        from dgbench.harness.cluster.match_actor import ActorBank  # imports Ray

        bank = ActorBank(threads=args.threads)
        announce(f"5 domains of {args.per_domain:,}, 10 classes, {args.threads} threads")
        compare_speed(bank, args.per_domain, args.repeats)
        announce(f"{args.large:,} examples in 6 domains, 345 classes, {FEATURES} features")
        compare_matchers(bank, random_tags(args.large, 6, 345), args.pairs)


if __name__ == "__main__":
    main()
