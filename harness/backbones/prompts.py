"""What a text encoder is told of each class: its name, in prompts."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise, product

from dgbench.harness.core.errors import InputError

LETTER = r"[^\W\d_]"
NUMBERING = re.compile(rf"[a-z]?\d+[-._ ]+(?={LETTER})")  # 001.Albatross, n02085620-Chihuahua
CODE = re.compile(r"(class|label|category|[a-z])?[\W\d]*\d\W*|\W*|true|false|yes|no")
# They tell nothing of a domain: "a photo of" is what the field writes for any kind of picture.
STOCK_WORDS = "photo, image, picture, the, and"


def class_names(labels: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """Each label's name in words, unless one is given: `Alarm_Clock` is "alarm clock"."""
    bare = [label[found.end() :] for label in labels if (found := NUMBERING.match(label))]
    is_numbered = len(set(bare)) == len(labels)
    pairs = zip(labels, bare if is_numbered else labels, strict=True)
    return {label: given.get(label) or _in_words(name) for label, name in pairs}


def unnamed_classes(labels: Sequence[str], given: Mapping[str, str]) -> list[str]:
    """The labels that are numbers or codes, or that have another's name."""
    names = class_names(labels, given)
    uses = Counter(names.values())
    return [
        label
        for label, name in names.items()
        if uses[name] > 1 or (label not in given and CODE.fullmatch(name))
    ]


def check_prompts(prompts: Sequence[str], sources: Collection[str], targets: Sequence[str]) -> None:
    """Refuses one with a word of a target's name that not all the sources have too."""
    for target, prompt in product(targets, prompts):
        shared = (_stems(target) & _stems(prompt)) - _stems(STOCK_WORDS)
        if any(stem not in _stems(source) for stem in shared for source in sources):
            raise InputError(
                f"The prompt '{prompt}' names the target '{target}', of which nothing may be "
                "known. Remove it from `prompts`."
            )


def _in_words(name: str) -> str:
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(parted.replace("_", " ").lower().split())


def _stems(text: str) -> set[str]:
    """Its words less their plural endings, and its pairs joined, as "clip art" is `clipart`."""
    words = re.findall(f"{LETTER}{{3,}}", _in_words(text))
    return {re.sub("(?<=...)e?s?$", "", word) for word in [*words, *map("".join, pairwise(words))]}
