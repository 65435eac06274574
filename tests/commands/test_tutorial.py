"""The first guide's commands, as they are written, on a few real images."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import try_to_load_from_cache

PAGE = (Path(__file__).parents[2] / "docs" / "guides" / "first-study.md").read_text()
BACKBONE = "google/siglip-base-patch16-224"
CLASSES = ("dog", "house")


@pytest.mark.ray
def test_the_tutorial_ends_in_a_model_that_labels_new_images(real_data, tmp_path):
    pytest.importorskip("transformers", reason="needs the extra `text`")
    if not isinstance(try_to_load_from_cache(BACKBONE, "model.safetensors"), str):
        pytest.skip(f"needs {BACKBONE} in the Hugging Face cache")
    for label in CLASSES:
        for domain in ("photo", "cartoon", "art_painting"):
            folder = tmp_path / ("new_photos" if domain == "art_painting" else f"photos/{domain}")
            (folder / label).mkdir(parents=True)
            for image in sorted((real_data("pacs") / domain / label).iterdir())[:10]:
                shutil.copy(image, folder / label)

    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | path, check=True)

    assert (tmp_path / "results/study/report.html").exists()
    assert r"\begin{tabular}" in (tmp_path / "tables.tex").read_text()
    labels = pd.read_csv(tmp_path / "labels.csv")
    truth = labels["input"].map(lambda name: Path(name).parent.name)
    assert len(labels) == 20 and (labels["label"] == truth).mean() >= 0.9
