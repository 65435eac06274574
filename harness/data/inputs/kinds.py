"""From what a dataset gives, or what a model takes, to its class."""

from typing import Any

from dgbench.harness.core.dataset import ImageArray, ImageFiles, InputKind, Inputs, Rows, Texts
from dgbench.harness.data.inputs.image_files import ImagesOnDisk
from dgbench.harness.data.inputs.images import ImagesInMemory
from dgbench.harness.data.inputs.modality import Modality
from dgbench.harness.data.inputs.rows import RowInputs
from dgbench.harness.data.inputs.texts import TextInputs

MODALITIES: dict[type, type[Modality[Any]]] = {
    ImageArray: ImagesInMemory,
    ImageFiles: ImagesOnDisk,
    Rows: RowInputs,
    Texts: TextInputs,
}
# Either class of images will do for a trained model, which does not mind where they came from.
BY_KIND: dict[InputKind, type[Modality[Any]]] = {cls.kind: cls for cls in MODALITIES.values()}


def modality_of(inputs: Inputs) -> Modality[Any]:
    return next(cls for given, cls in MODALITIES.items() if isinstance(inputs, given))(inputs)
