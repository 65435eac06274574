"""Published sets in `image_folder`'s layout, which their users fetch by hand."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import ClassVar

import pandas as pd
from pydantic import Field

from dgbench.datasets.image_folder import ImageFolder
from dgbench.harness.core import Examples, ImageFiles, InputError, register_dataset
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.core.settings import Augmentation
from dgbench.harness.readers.images.folders import subfolders
from dgbench.harness.readers.images.layouts import DEFAULT_LAYOUT, are_splits
from dgbench.harness.readers.tables.columns import SPLITS

SPLIT_LAYOUT = "{domain}/{split}/{label}"  # Dassl's, for VLCS and Office-Home
CLEANED_DOMAINNET = 586_575  # images


class Preset(ImageFolder):
    """Known domains, found in `root` or up to two folders below it, as archives unpack."""

    known_domains: ClassVar[tuple[str, ...]]
    other_names: ClassVar[dict[str, str]] = {}  # of their folders, in other copies
    source: ClassVar[str]  # a sentence on where to get it

    augment: Augmentation = Augmentation(crop=0.7, flip=True, jitter=0.3, greyscale=0.1)
    official_splits: bool = True  # False: each seed draws its own, whatever lists or folders say
    read_truncated: bool = True

    def find_domains(self) -> dict[str, Path]:
        """Those of the folder that has the most, as other sets have a clipart or a sketch too."""
        wanted = {_plain(name): name for name in self.known_domains}
        wanted |= {_plain(other): name for other, name in self.other_names.items()}
        best: dict[str, Path] = {}
        level = [self.root] if self.root.is_dir() else []
        for depth in range(3):
            children = [subfolders(folder) for folder in level]
            for folders in children:
                found = {wanted[n]: f for f in folders if (n := _plain(f.name)) in wanted}
                is_another_set = depth > 0 and len(found) == 1 and len(folders) > 3
                if len(found) > len(best) and not is_another_set:
                    best = found
            if len(best) > 1:
                break
            level = [folder for folders in children for folder in folders]
        return best

    def domain_folders(self) -> dict[str, Path]:
        if not self.layout.startswith("{domain}"):
            return super().domain_folders()
        if not (found := self.find_domains()):
            raise InputError(f"There are no domain folders in {self.root}. {self.by_hand()}")
        above = next(iter(found.values())).parent
        beside = [] if above == self.root else [folder.name for folder in subfolders(above.parent)]
        if len(beside) > 1 and above.name.lower() in SPLITS and are_splits(beside):
            raise InputError(
                f"The domain folders in {above} hold only one split. Give `root: {above.parent}` "
                'and `layout: "{split}/{domain}/{label}"`.'
            )
        return found

    def by_hand(self) -> str:
        layout = self.root / "DOMAIN" / "CLASS" / "IMAGE"
        return (
            f"{self.source} Lay the images out as {layout}, with the domains "
            f"{', '.join(self.known_domains)}; or point `root` or DGBENCH_DATA at your copy."
        )

    def prepare(self) -> None:
        self.domain_folders()

    def load(self, seed: int) -> Examples:
        if self.layout == DEFAULT_LAYOUT and self._has_split_folders():
            return self.model_copy(update={"layout": SPLIT_LAYOUT}).load(seed)
        examples = super().load(seed)
        if not self.official_splits:
            examples = replace(
                examples, table=examples.table.drop(columns="split", errors="ignore")
            )
        present = set(examples.table["domain"])
        if absent := [name for name in self.known_domains if name not in present]:
            warning = f"{self.root} lacks the published set's {', '.join(absent)}."
            return replace(examples, warnings=[*examples.warnings, warning])
        return examples

    def _has_split_folders(self) -> bool:
        domains = self.domain_folders().values()
        return are_splits({folder.name for domain in domains for folder in subfolders(domain)})


@register_dataset("vlcs")
class Vlcs(Preset):
    """VLCS (Fang, Xu and Rockmore 2013): five classes from four photo collections."""

    known_domains = ("Caltech101", "LabelMe", "SUN09", "VOC2007")
    other_names: ClassVar = {"CALTECH": "Caltech101", "SUN": "SUN09", "PASCAL": "VOC2007"}
    source = "DomainBed's download script (github.com/facebookresearch/DomainBed) fetches VLCS."
    root: Path = Field(default_factory=lambda: data_folder("vlcs", "VLCS"))


@register_dataset("office_home")
class OfficeHome(Preset):
    """Office-Home (Venkateswara et al. 2017): 65 everyday objects in four styles."""

    known_domains = ("Art", "Clipart", "Product", "Real World")
    source = "Get Office-Home from https://www.hemanthdv.org/officeHomeDataset.html."
    root: Path = Field(default_factory=lambda: data_folder("office_home", "office_home_dg"))


@register_dataset("terra_incognita")
class TerraIncognita(Preset):
    """Terra Incognita (Beery, Van Horn and Perona 2018): animals at four camera traps."""

    known_domains = ("location_38", "location_43", "location_46", "location_100")
    source = (
        "DomainBed's download script (github.com/facebookresearch/DomainBed) builds Terra "
        "Incognita from Caltech Camera Traps."
    )
    root: Path = Field(default_factory=lambda: data_folder("terra_incognita"))


@register_dataset("domainnet")
class DomainNet(Preset):
    """DomainNet (Peng et al. 2019): 345 classes in six styles."""

    known_domains = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")
    source = "Get DomainNet's cleaned version from http://ai.bu.edu/M3SDA/."
    root: Path = Field(default_factory=lambda: data_folder("domainnet", "domain_net"))
    duplicates: Path | None = None  # a list of domain/class/image to leave out, as DomainBed's

    def load(self, seed: int) -> Examples:
        found = super().load(seed)
        assert isinstance(found.inputs, ImageFiles)
        paths, warnings = found.inputs.paths, list(found.warnings)
        names = pd.Series([path.name for path in paths])  # such as clipart_006_000227.jpg
        kept = ~names.isin(_listed_names([self.duplicates] if self.duplicates else []))
        if lists := self._cleaned_lists():
            kept &= names.isin(_listed_names(lists))
        if not kept.any():
            raise InputError(f"The lists leave no image of {self.root}. Check them.")
        if left_out := (~kept).sum():
            warnings.append(f"Left out {left_out:,} images that the cleaned DomainNet lacks.")
        if kept.sum() > CLEANED_DOMAINNET:
            warnings.append(
                f"There are {kept.sum():,} images, and the cleaned DomainNet has "
                f"{CLEANED_DOMAINNET:,}. To leave out the duplicates, put its DOMAIN_train.txt and "
                "DOMAIN_test.txt beside the domains, or name DomainBed's list in `duplicates`."
            )
        inputs = self.image_files(list(compress(paths, kept)))
        return Examples(found.table[kept.to_numpy()].reset_index(drop=True), inputs, warnings)

    def _cleaned_lists(self) -> list[Path]:
        """Every domain's two official lists, or none."""
        folders = self.find_domains()
        names = [f"{domain}_{part}.txt" for domain in folders for part in ("train", "test")]
        for above in {folder.parent for folder in folders.values()}:
            for place in (above, above / "splits"):
                if all((place / name).is_file() for name in names):
                    return [place / name for name in names]
        return []


def _listed_names(lists: list[Path]) -> set[str]:
    """The file names in lines of a path, and perhaps a label."""
    try:
        words = (word for file in lists for word in file.read_text("utf-8-sig").split())
        return {word.rpartition("/")[2] for word in words}
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read a list of DomainNet's images: {error}.") from error


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
