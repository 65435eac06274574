import subprocess
import sys

LOAD_EACH_KIND = """
import sys
import numpy as np, pandas as pd
from dgbench.harness.core.dataset import Dataset, Examples, ImageArray, Rows, Texts
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.loading import fingerprint

rng = np.random.default_rng(0)
table = pd.DataFrame({"domain": list("abc") * 20, "label": list("xy") * 30})
KINDS = [
    Rows(pd.DataFrame(rng.normal(size=(60, 3)))),
    Texts(pd.DataFrame({"text": [f"text {n}" for n in range(60)]})),
    ImageArray(rng.integers(256, size=(60, 1, 8, 8), dtype=np.uint8)),
]

class Given(Dataset):
    place: int

    def load(self, seed):
        return Examples(table, KINDS[self.place])

for place in range(len(KINDS)):
    assert not inspect_data(Given(place=place)).errors and fingerprint(Given(place=place))
assert "torch" not in sys.modules
"""


def test_data_is_loaded_and_checked_without_torch():
    subprocess.run([sys.executable, "-c", LOAD_EACH_KIND], check=True)
