"""The learning rate of a study that gives none."""

from dgbench.harness.core.settings import Backbone, Optimizer, Training

# For SGD with momentum, and for Adam or AdamW.
FROM_SCRATCH = 1e-2, 1e-3  # the second is Kingma and Ba's
ADAPTERS = 1e-2, 3e-4  # the LoRA paper has 2e-4 to 5e-4 for all but its smallest tasks
FINE_TUNING = 1e-3, 5e-5  # as in WILDS and GroupDRO; as in DomainBed and BERT
# A network that starts from text is near its goal, and its logits are cosines times about 100.
FROM_TEXT = {"frozen": (3e-3, 3e-4), "lora": (1e-3, 3e-4), "whole": (1e-4, 1e-5)}


def usual_rate(optimizer: Optimizer, backbone: Backbone, head: str = "random") -> float:
    """`backbone` is resolved, so that it is known whether it is pretrained."""
    if backbone.frozen or not (backbone.pretrained or backbone.weights):
        sgd, adam = FROM_SCRATCH
    else:
        sgd, adam = ADAPTERS if backbone.lora else FINE_TUNING
    if head == "text":
        sgd, adam = FROM_TEXT["frozen" if backbone.frozen else "lora" if backbone.lora else "whole"]
    return sgd if optimizer == "sgd" else adam


def with_rate(train: Training, backbone: Backbone) -> Training:
    return train.model_copy(
        update={"lr": train.lr or usual_rate(train.optimizer, backbone, train.head)}
    )


def rate_carries_over(one: Optimizer, other: Optimizer) -> bool:
    return (one == "sgd") == (other == "sgd")
