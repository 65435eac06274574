"""Four image sets of WILDS (Koh et al. 2021)."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from dgbench.datasets.wilds_folders import TEXT, WHOLE, Wilds, domain_names
from dgbench.harness.core import Examples, register_dataset, setting
from dgbench.harness.core.dataset import ImageDataset, data_folder

# By the file's split and the period. Any other combination belongs to no split.
FMOW_SPLITS = {
    "train before 2013": "train",
    "val before 2013": "id_val",
    "test before 2013": "id_test",
    "val 2013 to 2015": "val",
    "test from 2016": "test",
}


class WildsImages(Wilds, ImageDataset):
    def examples(self, folder: str, files: Iterable[str], **columns: "pd.Series[Any]") -> Examples:
        images, table = self.find(folder), pd.DataFrame(columns).reset_index(drop=True)
        return Examples(table, self.image_files([images / file for file in files]))


@register_dataset("camelyon17")
class Camelyon17(WildsImages):
    """WILDS: tumours in patches of tissue from five hospitals."""

    release = "camelyon17_v1.0"
    root: Path = Field(default_factory=lambda: data_folder(Camelyon17.release))
    image_size: int = setting(96, ge=8, le=2048)

    def load(self, seed: int) -> Examples:
        names = dict.fromkeys(("patient", "node", "x_coord", "y_coord", "slide", "center"), TEXT)
        rows = self.read("metadata.csv", {**names, "tumor": WHOLE, "split": WHOLE})
        held_out = rows["center"].map({"1": "val", "2": "test"})
        splits = held_out.where(held_out.notna(), rows["split"].map({0: "train", 1: "id_val"}))
        slides = "patient_" + rows["patient"] + "_node_" + rows["node"]
        places = "_x_" + rows["x_coord"] + "_y_" + rows["y_coord"]
        return self.examples(
            "patches",
            slides + "/patch_" + slides + places + ".png",
            domain=domain_names(splits, "hospital " + rows["center"]),
            label=rows["tumor"].map({0: "normal", 1: "tumor"}),
            object=rows["slide"],  # no split group: id_val shares the slides on purpose
        )


@register_dataset("iwildcam")
class IWildCam(WildsImages):
    """WILDS: 182 species at camera traps."""

    release = "iwildcam_v2.0"
    root: Path = Field(default_factory=lambda: data_folder(IWildCam.release))
    image_size: int = setting(448, ge=8, le=2048)

    def load(self, seed: int) -> Examples:
        columns = ("split", "location_remapped", "sequence_remapped", "y", "filename")
        rows = self.read("metadata.csv", dict.fromkeys(columns, TEXT))
        return self.examples(
            "train",  # whatever the split
            rows["filename"],
            domain=domain_names(rows["split"], "location " + rows["location_remapped"]),
            label=rows["y"],
            split_group=rows["sequence_remapped"],
        )


@register_dataset("fmow")
class Fmow(WildsImages):
    """WILDS: 62 uses of land in satellite images, trained by year and scored by region."""

    release = "fmow_v1.1"
    root: Path = Field(default_factory=lambda: data_folder(Fmow.release))

    def load(self, seed: int) -> Examples:
        columns = ("split", "category", "timestamp", "country_code")
        rows = self.read("rgb_metadata.csv", dict.fromkeys(columns, TEXT))
        countries = self.read("country_code_mapping.csv", {"alpha-3": TEXT, "region": TEXT})
        known = {code: region for code, region in countries.to_numpy() if region}
        regions = rows["country_code"].map(lambda code: known.get(code, "Other"))
        years = rows["timestamp"].str[:4]
        periods = pd.Series(" before 2013", years.index).case_when(
            [(years >= "2016", " from 2016"), (years >= "2013", " 2013 to 2015")]
        )
        splits = (rows["split"] + periods).map(FMOW_SPLITS)
        used, trains = splits.notna(), splits == "train"
        # The worst region is never this one, so `test/*` must not match it.
        splits = splits.mask(used & ~trains & (regions == "Other"), splits + "_other")
        return self.examples(
            "images",
            (f"rgb_img_{row}.png" for row in rows.index[used]),
            domain=domain_names(splits, years.where(trains, regions))[used],
            label=rows["category"][used],
        )


@register_dataset("rxrx1")
class RxRx1(WildsImages):
    """WILDS: 1,139 genetic treatments of cells, in 51 experiments."""

    release = "rxrx1_v1.0"
    root: Path = Field(default_factory=lambda: data_folder(RxRx1.release))
    image_size: int = setting(256, ge=8, le=2048)

    def load(self, seed: int) -> Examples:
        columns = ("dataset", "experiment", "plate", "well", "site", "sirna_id")
        rows = self.read("metadata.csv", dict.fromkeys(columns, TEXT))
        second_site = (rows["dataset"] == "train") & (rows["site"] == "2")
        wells = rows["experiment"] + "/Plate" + rows["plate"] + "/" + rows["well"]
        return self.examples(
            "images",
            wells + "_s" + rows["site"] + ".png",
            domain=domain_names(rows["dataset"].mask(second_site, "id_test"), rows["experiment"]),
            label=rows["sirna_id"],
            object=wells,  # no split group: id_test shares the wells on purpose
        )
