"""What each level of an image folder stands for, written as "{domain}/{split}/{label}"."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from dgbench.harness.readers.images.folders import images_by_folder
from dgbench.harness.readers.tables.columns import SPLITS

DEFAULT_LAYOUT = "{domain}/{label}"
PARTS = {"{domain}": "domain", "{split}": "split", "{label}": "label"}
WHOLE = "full"  # a folder that repeats the images of the splits beside it
SPLIT_WORDS = {*SPLITS, WHOLE, "trainval", "eval"}

Folders = tuple[str, ...]  # those between the root and an image


class Layout:
    def __init__(self, written: str) -> None:
        """Raises `ValueError` if it is not a layout."""
        self.levels = written.strip("/").split("/")
        for level in self.levels:
            if level not in (*PARTS, "*") and (not level or set(level) & set("{}*")):
                raise ValueError(
                    f"'{level}' is none of {{domain}}, {{label}}, {{split}}, * or a folder's name"
                )
        counts = Counter(self.levels)
        if counts["{domain}"] != 1 or counts["{label}"] != 1 or counts["{split}"] > 1:
            raise ValueError(
                'give {domain} and {label} once each, as in "{domain}/{split}/{label}"'
            )
        self.places = {PARTS[level]: i for i, level in enumerate(self.levels) if level in PARTS}

    def __str__(self) -> str:
        shown = (level.replace("{label}", "class").strip("{}") for level in self.levels)
        return "/".join(["root", *shown, "image"])

    def leads_to(self, folders: Folders) -> bool:
        """Whether these folders have the plain names that the layout asks for."""
        pairs = zip(self.levels, folders, strict=False)
        return all(level in (*PARTS, "*", folder) for level, folder in pairs)


def are_splits(names: Collection[str]) -> bool:
    """Most of them, as one class among many may well be called train."""
    return 2 * sum(name.lower() in SPLIT_WORDS for name in names) > len(names)


def fitting_layout(root: Path) -> str | None:
    """The layout to suggest for a folder, if its levels can hold a domain and a class."""
    found = images_by_folder(root).items()
    return guess_layout({PurePosixPath(below).parts: len(names) for below, names in found})


def guess_layout(sizes: Mapping[Folders, int]) -> str | None:
    """A layout for most of the images in folders of these sizes. It is only ever suggested."""
    depths: Counter[int] = Counter()
    for folders, size in sizes.items():
        depths[len(folders)] += size
    depth = max(depths, key=depths.__getitem__, default=0)
    usual = [folders for folders in sizes if len(folders) == depth]
    names = [set(level) for level in zip(*usual, strict=True)]
    levels = ["*"] * depth
    if splits := [i for i in range(depth) if are_splits(names[i])]:
        levels[splits[0]] = "{split}"
    free = [i for i in range(depth) if i not in splits]
    varied = [i for i in free if len(names[i]) > 1]
    chosen = varied if len(varied) >= 2 else free
    if len(chosen) < 2:
        return None
    levels[chosen[0]], levels[chosen[1]] = "{domain}", "{label}"
    return "/".join(levels).rstrip("/*")
