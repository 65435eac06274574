"""What of a dataset decides a result."""

from collections.abc import Sequence

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.records import Component


def data_key(
    dataset: Component, fingerprint: str, validation_domains: Sequence[str], handling: Sequence[str]
) -> str:
    """Rows that chose on different domains are different studies of the data.

    `handling` has the versions of the harness's own steps that bear on this data.
    """
    return digest([dataset.name, dataset.version, fingerprint, *validation_domains, *handling])
