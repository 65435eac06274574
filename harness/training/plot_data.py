"""What the HTML report draws but cannot compute without torch or the data."""

import base64
from itertools import islice

import numpy as np
import torch
from torch import nn

from dgbench.harness.core.batch_mean import joint_size
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.match_tables import has_true_matches, perfect_matches
from dgbench.harness.core.matches import Indices, MatchTable
from dgbench.harness.core.records import GalleryRow, Regions
from dgbench.harness.data.inputs.images import as_png
from dgbench.harness.data.splits import Split
from dgbench.harness.training.inputs import DeviceInputs, to_device
from dgbench.harness.training.outputs import evaluating
from dgbench.harness.training.task import SourceTask

DIGITS = np.array(list("0123456789abcdefghijklmnopqrstuvwxyz"))
GRID = 64
POINTS_PER_DOMAIN = 50
MOST_DOMAINS = 12
GALLERY_ROWS = 6


def decision_regions(
    network: nn.Module, split: Split, inputs: DeviceInputs, task: SourceTask
) -> Regions | None:
    if inputs.shape != [2] or len(task.input_names) != 2 or not 1 < task.n_classes <= len(DIGITS):
        return None
    if joint_size(network):  # a point's class then depends on the batch that it comes in
        return None
    rng = random_stream(task.seed, "exhibits")
    known = (split.tags.domains >= 0) & (split.tags.labels >= 0)
    drawn = np.unique(np.linspace(0, len(split.domains) - 1, MOST_DOMAINS).round())
    domains = (np.flatnonzero(known & (split.tags.domains == domain)) for domain in drawn)
    shown = np.concatenate([rng.permutation(rows)[:POINTS_PER_DOMAIN] for rows in domains])
    rows = inputs.convert(to_device(inputs.gather(shown), task.device))
    points = rows.cpu().numpy().astype(float)
    whole = np.isfinite(points).all(axis=1)  # a row with a gap has no place in the plane
    if not whole.any():
        return None
    shown, points = shown[whole], points[whole]
    spread = np.ptp(points, axis=0)
    # A constant column's margin must be large enough to show beside its value.
    margin = 0.05 * np.where(spread > 0, spread, np.maximum(np.abs(points[0]), 1))
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    centres = (np.arange(GRID) + 0.5) / GRID
    mesh = np.meshgrid(left + centres * (right - left), bottom + centres * (top - bottom))
    plane = torch.tensor(np.stack(mesh, axis=-1).reshape(-1, 2), dtype=rows.dtype)
    with evaluating(network):
        predicted = network(plane.to(task.device)).argmax(1).cpu().numpy().reshape(GRID, GRID)
    tags = split.tags[shown]
    return Regions(
        axes=task.input_names,
        extent=[left, right, bottom, top],
        grid=["".join(row) for row in DIGITS[predicted].tolist()],
        points=[
            (x, y, int(label), split.domains[domain])
            for (x, y), label, domain in zip(
                points.round(3), tags.labels, tags.domains, strict=True
            )
        ],
    )


def match_gallery(learnt: MatchTable, split: Split, task: SourceTask) -> list[GalleryRow]:
    """A random sample of rows: no row is picked for looking good."""
    if task.kind != "images" or task.regression:
        return []
    rng = random_stream(task.seed, "exhibits")
    rows = rng.permutation(len(learnt.anchors))[:GALLERY_ROWS]
    true = perfect_matches(task.train, rng).draw(rows, rng)

    def picture(example: int) -> str:
        return base64.b64encode(as_png(task.inputs.gather(np.array([example]))[0])).decode()

    objects, has_truth = task.train.objects, has_true_matches(task.train)

    def by_domain(cells: Indices, anchor: int) -> dict[str, int]:
        others = ((d, int(cell)) for d, cell in enumerate(cells) if cell not in (-1, anchor))
        return {split.domains[d]: cell for d, cell in islice(others, MOST_DOMAINS)}

    def row(anchor: int, found: dict[str, int], truth: dict[str, int]) -> GalleryRow:
        is_known = has_truth and objects[anchor] >= 0
        is_true = {d: bool(objects[cell] == objects[anchor]) for d, cell in found.items()}
        return GalleryRow(
            label=split.classes[task.train.labels[anchor]],
            anchor_domain=split.domains[task.train.domains[anchor]],
            anchor=picture(anchor),
            learnt={domain: picture(cell) for domain, cell in found.items()},
            true={domain: picture(cell) for domain, cell in truth.items() if is_known},
            is_true=is_true if is_known else {},
        )

    return [
        row(anchor, by_domain(found, anchor), by_domain(truth, anchor))
        for anchor, found, truth in zip(
            learnt.anchors[rows], learnt.draw(rows, rng), true, strict=True
        )
    ]
