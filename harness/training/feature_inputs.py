"""A frozen backbone's cached features as a trial's inputs."""

import numpy as np
import torch

from dgbench.harness.backbones.scaling import FeatureScale
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.training.extraction import Extractor
from dgbench.harness.training.feature_sets import FeatureSet
from dgbench.harness.training.inputs import DeviceInputs


def open_features(spec: TrialSpec, train: Indices, device: torch.device) -> DeviceInputs:
    """Their scale is fitted on `train` alone."""
    features = FeatureSet(spec)
    # A run fills the cache beforehand, so this finds work only if the cache was lost since.
    features.fill(Extractor(features, device).compute_all, device.type != "cpu")
    rows, vectors = features.cache.find(features.keys), features.cache.vectors()
    fitted = FeatureScale.fit(vectors.__getitem__, rows[train], features.kind, features.shape)
    centre = np.array(fitted.centre, np.float32)

    def gather(index: Indices) -> Vectors:
        batch: Vectors = vectors[rows[index]]
        batch /= fitted.scale
        batch -= centre
        return batch

    return DeviceInputs(
        kind="rows",
        shape=[len(centre)],
        device=device,
        count=len(features.inputs),
        gather=gather,
        bytes_each=centre.nbytes,
        views=features.backbone.views,
        preprocessing=features.inputs.preprocessing | {"frozen": fitted.model_dump()},
        input_names=[f"feature {number}" for number in range(len(centre))],
        categorical=[False] * len(centre),
    )
