"""Images kept in folders that name their domain and class, and perhaps their split."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from pydantic import field_validator

from dgbench.harness.core import Examples, InputError, register_dataset
from dgbench.harness.core.dataset import ImageDataset
from dgbench.harness.readers.images.folders import (
    broken_links,
    images_by_folder,
    path_text,
    subfolders,
)
from dgbench.harness.readers.images.layouts import (
    DEFAULT_LAYOUT,
    WHOLE,
    Folders,
    Layout,
    are_splits,
    guess_layout,
)
from dgbench.harness.readers.tables.columns import SPLITS, SplitMap

GROUPS = 5  # folders in a class's folder, from which they are split groups


@dataclass(frozen=True)
class _Leaf:
    """A folder with images in it."""

    path: Path
    folders: Folders
    names: list[str]

    @property
    def first(self) -> str:
        return path_text(self.path / self.names[0])


@register_dataset("image_folder")
class ImageFolder(ImageDataset):
    """Your own images, as root/domain/class/image or in another `layout`."""

    root: Path
    layout: str = DEFAULT_LAYOUT
    split_map: SplitMap | None = None  # for folders of splits with other than the usual names

    def domain_folders(self) -> dict[str, Path]:
        """The folders of the layout's first level, by name."""
        if not self.root.is_dir():
            layout = Layout(self.layout)
            raise InputError(f"`root` must be a folder laid out as {layout}; {self.root} is none.")
        return {_name(folder.name): folder for folder in subfolders(self.root)}

    def load(self, seed: int) -> Examples:
        layout = Layout(self.layout)
        tops = {
            name: top for name, top in self.domain_folders().items() if layout.leads_to((name,))
        }
        everywhere = (
            _Leaf(top / below, (name, *map(_name, PurePosixPath(below).parts)), names)
            for name, top in sorted(tops.items())
            for below, names in images_by_folder(top).items()
        )
        found = [leaf for leaf in everywhere if layout.leads_to(leaf.folders)]
        placed = [leaf for leaf in found if len(leaf.folders) >= len(layout.levels)]
        if not placed:
            hint = f" {found[0].first} is one folder too high.{_hint(found)}" if found else ""
            raise InputError(f"{self.root} has no images laid out as {layout}.{hint}")
        _refuse_splits_as_names(placed, layout)
        warnings = [*_absent(tops, found, layout), *_misplaced(found, layout)]
        if "split" in layout.places:
            placed = self._in_splits(placed, layout, warnings)
        elif self.split_map:
            raise InputError("`split_map` needs folders of splits. Put {split} in `layout`.")

        # By domain first, so that where the split's level lies changes nothing.
        placed.sort(key=lambda leaf: leaf.folders[layout.places["domain"]])
        parts = {part: [leaf.folders[i] for leaf in placed] for part, i in layout.places.items()}
        rows = np.repeat(np.arange(len(placed)), [len(leaf.names) for leaf in placed])
        table = pd.DataFrame(parts).take(rows).reset_index(drop=True)
        # Many folders in each class's are its patients, videos or the like.
        depth = len(layout.levels)
        inner = ["/".join(leaf.folders[: depth + 1]) for leaf in placed if leaf.folders[depth:]]
        if len(set(inner)) >= GROUPS * len({leaf.folders[:depth] for leaf in placed}):
            groups = pd.Series([_group(leaf, layout) for leaf in placed])
            table["split_group"] = groups.array.take(rows)
            warnings.append(
                f"Each of the {groups.nunique():,} folders below {layout} is kept whole."
            )
        else:
            warnings += _nested(placed, layout)
        paths = [leaf.path / name for leaf in placed for name in leaf.names]
        return Examples(table, self.image_files(paths), warnings)

    def _in_splits(self, placed: list[_Leaf], layout: Layout, warnings: list[str]) -> list[_Leaf]:
        own = {_name(name).lower(): split for name, split in (self.split_map or {}).items()}
        level, meanings = layout.places["split"], {**SPLITS, WHOLE: None, **own}
        kept, left_out = [], Counter[str]()
        for leaf in placed:
            name = leaf.folders[level]
            if name.lower() not in meanings:
                raise InputError(
                    f"{leaf.first} has '{name}' where {layout} has the split. Correct `layout`, or "
                    f"say what it is, as in `split_map: {{{name}: validation}}`, or null."
                )
            if split := meanings[name.lower()]:
                folders = (*leaf.folders[:level], split, *leaf.folders[level + 1 :])
                kept.append(_Leaf(leaf.path, folders, leaf.names))
            else:
                left_out[name] += len(leaf.names)
        if not kept:
            raise InputError(
                f"The only split is '{min(left_out)}', which is left out. In `layout`, write that "
                "name for {split}."
            )
        for name, count in left_out.items():
            why = "`split_map` leaves out" if name.lower() in own else "repeats the splits"
            warnings.append(f"Ignored the {count:,} images in '{name}', which {why}.")
        return kept

    @field_validator("layout")
    @classmethod
    def _is_a_layout(cls, written: str) -> str:
        return "/".join(Layout(written).levels)


def _name(folder_name: str) -> str:
    """As it is typed in a study: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", path_text(folder_name))


def _guess(found: list[_Leaf]) -> str | None:
    return guess_layout({leaf.folders: len(leaf.names) for leaf in found})


def _hint(found: list[_Leaf]) -> str:
    return f' Give `layout: "{guess}"`.' if (guess := _guess(found)) else ""


def _refuse_splits_as_names(placed: list[_Leaf], layout: Layout) -> None:
    deeper = next((leaf for leaf in placed if len(leaf.folders) > len(layout.levels)), None)
    for part, noun in {"domain": "domain", "label": "class"}.items():
        if deeper and are_splits({leaf.folders[layout.places[part]] for leaf in placed}):
            fix = _hint(placed) or " List the images in a `manifest`, with a `split` column."
            raise InputError(
                f"{deeper.first} has a split where {layout} has the {noun}, and the images lie "
                f"deeper than that.{fix}"
            )


def _misplaced(found: list[_Leaf], layout: Layout) -> Iterator[str]:
    depth = len(layout.levels)
    high = [leaf for leaf in found if len(leaf.folders) < depth]
    if strays := [path_text(leaf.path / name) for leaf in high for name in leaf.names]:
        title = f"Images ignored because they are in no class folder ({len(strays)}):"
        yield "\n  ".join([title, *strays])


def _group(leaf: _Leaf, layout: Layout) -> str | None:
    """Not by its name alone, which may be a number that each domain gives anew."""
    below = leaf.folders[len(layout.levels) :]
    return f"{leaf.folders[layout.places['domain']]}/{below[0]}" if below else None


def _nested(found: list[_Leaf], layout: Layout) -> Iterator[str]:
    if nested := [leaf for leaf in found if len(leaf.folders) > len(layout.levels)]:
        guess, count = _guess(found), sum(len(leaf.names) for leaf in nested)
        other = f' To use them, give `layout: "{guess}"`.' if guess else ""
        yield (
            f"Images lie deeper than {layout} ({count}, such as {nested[0].first}). The folders "
            f"below are not told apart.{other if guess != '/'.join(layout.levels) else ''}"
        )


def _absent(tops: dict[str, Path], found: list[_Leaf], layout: Layout) -> Iterator[str]:
    """An unmounted disk would otherwise take a domain out of the study unseen."""
    filled = {leaf.folders[0] for leaf in found if len(leaf.folders) >= len(layout.levels)}
    empty = [top for name, top in tops.items() if name not in filled]
    level = sorted({top.parent for top in tops.values()})
    for _ in range(layout.places["domain"]):
        level = [folder for parent in level for folder in subfolders(parent)]
    if links := [path_text(link) for parent in level for link in broken_links(parent)]:
        raise InputError(f"{links[0]} is a link to nothing. Restore what it led to, or remove it.")
    if empty:
        more = f" So are {len(empty) - 1:,} more such folders." if empty[1:] else ""
        yield f"{path_text(empty[0])} has no images, so it is left out.{more}"
