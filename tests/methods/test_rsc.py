import pytest
import torch
from torch.nn.functional import cross_entropy

WEIGHTS = [[3, 1, 0], [0, 1, 2]]  # class 0 leans on the first feature, class 1 on the last
X = [[1, 1, 1], [0.1, 1, 0], [1, 0, 0], [0, 5, 1]]


@pytest.mark.parametrize(
    ("feature_share", "batch_share", "seen"),
    [
        # Muting costs the four examples 0.61, 0.07, 0 and 0.38 of their confidence.
        (1 / 3, 1 / 4, [[0, 1, 1], X[1], X[2], X[3]]),
        (1 / 3, 1 / 2, [[0, 1, 1], X[1], X[2], [0, 5, 0]]),
        (2 / 3, 1, [[0, 0, 1], [0, 0, 0], [1, 0, 0], [0, 0, 0]]),
        (0, 1, X),
        (1 / 3, 0, X),
    ],
)
def test_loss_by_hand(feature_share, batch_share, seen, batch_of, method_for, linear):
    batch, head = batch_of([[0, 0], [1, 1]], x=X), linear(WEIGHTS)
    shares = {"feature_share": feature_share, "batch_share": batch_share}
    loss = method_for("rsc", batch, head=head, **shares).loss(batch)
    torch.testing.assert_close(loss, cross_entropy(head(torch.tensor(seen).float()), batch.y))
    assert head.weight.grad is None
