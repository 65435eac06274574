"""What is stored about the differences between a dataset's domains."""

from typing import Literal

from pydantic import BaseModel

from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell

Kind = Literal["column", "missing", "label", "inputs"]


class Difference(BaseModel):
    """Of one domain from all the others together, beyond chance."""

    domain: str
    kind: Kind
    column: str | None = None
    size: float  # the gap between two shares of examples, from 0 to 1
    note: str


class Domain(BaseModel):
    name: str
    examples: int
    told_apart: float | None  # a classifier's balanced accuracy, unless it had too few examples


class Point(BaseModel):
    """On the map: an example, or the centre of a domain's."""

    domain: str
    x: float
    y: float
    is_centre: bool


class Example(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    domain: str
    name: str
    text: str = ""  # its start
    picture: bytes | None = None


class Shift(BaseModel):
    features: str  # by which inputs were compared
    domains: list[Domain]  # the most shifted first
    differences: list[Difference] = []  # in the order of the domains, and the largest first
    findings: list[str] = []  # the weightiest first
    largest: list[str] = []  # the first sentence of each finding on a column or the label
    map: list[Point] = []
    least_typical: list[Example] = []

    def is_of(self, names: list[str]) -> bool:
        return {domain.name for domain in self.domains} == set(names)


def shift_file(cell: Cell) -> str:
    return f"shift/{digest([cell.dataset, cell.data_key])}.json"
