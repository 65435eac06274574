"""Whether domains show the same objects, told from their inputs without ids.

Among unrelated points, the gap in log distance from the k-th nearest to the next is spread as the
first gap over k (Rényi 1953). An example's own object stands out by a wider first gap.
"""

import math

import numpy as np
import torch
from torch import Tensor

from dgbench.harness.core.match_tables import class_blocks, count_domains
from dgbench.harness.core.matches import Tags
from dgbench.harness.matching.distances import distance_blocks

GAPS = 5
MOST_ASKED = 200  # of a class in a domain
LEAST_LEAD = 0.1  # over a half: the model is rough for columns of a few values
STANDARD_ERRORS = 3


def shares_objects(points: Tensor, tags: Tags) -> bool:
    """Whether the first gap beats the later ones well over half of the time."""
    wins = []
    for block in class_blocks(tags, count_domains(tags)):
        anchors = points[block.anchors] - points[block.anchors].mean(0)
        for _, members in block.other_domains():
            if len(members) > GAPS:  # centring would put fewer at much the same place
                asked = points[members[:: math.ceil(len(members) / MOST_ASKED)]]
                wins += _wins(asked - points[members].mean(0), anchors)
    variance = (GAPS + 1) / (GAPS - 1) / 12  # of one example's, by chance
    error = math.sqrt(variance / max(len(wins), 1))
    return bool(wins and np.mean(wins) - 0.5 > max(LEAST_LEAD, STANDARD_ERRORS * error))


def _wins(asked: Tensor, pool: Tensor) -> list[float]:
    """For each example, the share of its later gaps that its first is wider than."""
    found = (block.topk(GAPS + 1, largest=False) for _, block in distance_blocks(asked, pool))
    distances, places = (torch.cat(part) for part in zip(*found, strict=True))
    distances += asked.square().sum(1, keepdim=True)
    gaps = distances.clamp(min=1e-12).log().diff() * torch.arange(1, GAPS + 1)
    # Examples with one nearest neighbour see much the same gaps, so they count once.
    once = np.unique(places[:, 0], return_index=True)[1]
    return (gaps[once, :1] > gaps[once, 1:]).float().mean(1).tolist()
