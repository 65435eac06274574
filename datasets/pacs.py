"""PACS (Li, Yang, Song and Hospedales 2017), with its official split lists."""

import tempfile
from pathlib import Path, PureWindowsPath

import pandas as pd
from PIL import Image
from pydantic import Field

from dgbench.datasets.image_presets import Preset
from dgbench.harness.core import Examples, ImageFiles, InputError, register_dataset
from dgbench.harness.core.dataset import data_folder
from dgbench.harness.readers.downloads import download
from dgbench.harness.readers.images.layouts import DEFAULT_LAYOUT
from dgbench.harness.readers.locks import file_lease

URL = (
    "https://huggingface.co/datasets/flwrlabs/pacs/resolve/"
    "394113073258ead631f617d2e13bb377c0715c4b/data/train-00000-of-00001.parquet"
)
CHECKSUM = "sha256:4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5"
DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
# A `test` list is its whole domain, which is how a held-out domain is used anyway.
LISTS = {"train": "train", "crossval": "validation"}
OFTEN_BROKEN = "sketch/dog/n02103406_4068-1.png"


@register_dataset("pacs")
class Pacs(Preset):
    """PACS: seven classes as photos, art paintings, cartoons and sketches."""

    known_domains = DOMAINS
    source = "`dgbench data prepare` downloads PACS from Hugging Face (flwrlabs/pacs)."
    root: Path = Field(default_factory=lambda: data_folder("pacs", "PACS"))
    splits: Path | None = None  # the folder of the official lists; None: look near `root`

    def prepare(self) -> None:
        if self.find_domains():
            return
        parquet = download([URL], CHECKSUM, self.root, by_hand=self.by_hand())
        with file_lease(self.root / ".images.lease"):
            if not self.find_domains():
                _write_images(parquet, self.root / "images")

    def load(self, seed: int) -> Examples:
        found = super().load(seed)
        if self.layout != DEFAULT_LAYOUT or self._has_split_folders():
            return found  # the official lists name domain/class/image
        assert isinstance(found.inputs, ImageFiles)
        folders, warnings = self.domain_folders(), list(found.warnings)
        files = {
            f"{domain}/{path.relative_to(folders[domain]).as_posix()}": path
            for domain, path in zip(found.table["domain"], found.inputs.paths, strict=True)
        }
        splits = self._listed_splits(folders) if self.official_splits else {}
        if self.official_splits and not splits:
            warnings.append(
                "PACS's official split lists were not found, so each seed draws its own split. "
                f"To use them, put the *_kfold.txt files in {self.root / 'splits'}."
            )
        elif splits and (unlisted := [str(p) for name, p in files.items() if name not in splits]):
            title = f"Images that are in no split list get a seeded split ({len(unlisted)}):"
            warnings.append("\n  ".join([title, *unlisted]))
        for name in splits.keys() - files.keys():  # so that they are reported as missing
            domain, _, rest = name.partition("/")
            files[name] = folders[domain] / rest
        if OFTEN_BROKEN in files and not _is_whole(files[OFTEN_BROKEN]):
            path = files.pop(OFTEN_BROKEN)
            warnings.append(f"Skipped 1 image that is broken in many copies of PACS: {path}")

        names = sorted(files)
        rows = [(*name.split("/")[:2], splits.get(name)) for name in names]
        table = pd.DataFrame(rows, columns=["domain", "label", "split"])
        return Examples(table, self.image_files([files[name] for name in names]), warnings)

    def _listed_splits(self, folders: dict[str, Path]) -> dict[str, str]:
        """The split of each listed image, by its domain/class/name."""
        images = next(iter(folders.values())).parent
        near = [self.root, self.root / "splits", images, self.root.parent / "pacs_splits"]
        place = self.splits or next((p for p in near if any(p.glob("[!.]*_kfold.txt"))), None)
        if place is None:
            return {}
        return {
            name: split
            for domain in folders
            for part, split in LISTS.items()
            for name in _read_list(place / f"{domain}_{part}_kfold.txt", domain)
        }


def _read_list(file: Path, domain: str) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the split list {file} ({error}). Every domain needs its train and "
            "crossval lists; `splits` names their folder."
        ) from error
    names = []
    for number, line in enumerate(lines, start=1):
        if line.strip():
            parts = PureWindowsPath(line.strip().rsplit(maxsplit=1)[0]).parts[-3:]
            if len(parts) < 3 or parts[0] != domain:
                raise InputError(f"{file}, line {number}: expected '{domain}/CLASS/IMAGE LABEL'.")
            names.append("/".join(parts))
    return names


def _is_whole(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            image.verify()
    except (OSError, SyntaxError):
        return False
    return True


def _write_images(parquet: Path, folder: Path) -> None:
    """The Hugging Face table as domain/class/image; the folder appears only when it is whole."""
    import pyarrow.parquet

    try:
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as scratch:
            draft = Path(scratch, folder.name)
            for number, row in enumerate(pyarrow.parquet.read_table(parquet).to_pylist()):
                if row["domain"] not in DOMAINS:
                    raise ValueError(f"row {number} has the domain {row['domain']!r}")
                name = PureWindowsPath(row["image"]["path"] or f"{number}.jpg").name
                file = draft / row["domain"] / CLASSES[row["label"]] / name
                file.parent.mkdir(parents=True, exist_ok=True)
                if file.exists():
                    file = file.with_stem(f"{file.stem}-{number}")
                file.write_bytes(row["image"]["bytes"])
            draft.rename(folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot unpack {parquet} into {folder}: {error!r}. If the file is damaged, delete it "
            "and run `dgbench data prepare` again."
        ) from error
