"""One-to-one matches between neighbouring domains, carried along a tree of the domains."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from dgbench.harness.core.matches import Indices, Matcher
from dgbench.harness.core.registry import register_matcher
from dgbench.harness.matching.balanced import balanced_assignment


@register_matcher("assignment")
class AssignmentMatcher(Matcher):
    """Uses every example equally often, at the least total squared distance."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "start": "inputs",
        "rematch_every": 2,
        "needs_evidence": True,
    }

    def match(self, domains: Sequence[Tensor], neighbours: int) -> list[Indices]:
        means = torch.stack([points.mean(0) for points in domains])
        matched = {0: np.arange(len(domains[0]))}
        for parent, child in spanning_tree(means):
            stand_ins = domains[parent][matched[parent]].sub_(means[parent])  # for the anchors
            matched[child] = balanced_assignment(stand_ins, domains[child].sub_(means[child]))
        return [matched[domain] for domain in range(1, len(domains))]


def spanning_tree(points: Tensor) -> Iterator[tuple[int, int]]:
    """The (parent, child) edges of the shortest tree, growing from the first point.

    This is Prim's method. SciPy's would take the distance between equal points for no edge.
    """
    centred = points - points.mean(0)
    gaps = torch.cdist(centred, centred).cpu().numpy()
    outside = np.arange(1, len(points))
    parents = np.zeros(len(points), np.int64)
    while len(outside):
        child = int(outside[gaps[parents[outside], outside].argmin()])
        yield int(parents[child]), child
        outside = outside[outside != child]
        parents[outside[gaps[child, outside] < gaps[parents[outside], outside]]] = child
