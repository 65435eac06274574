"""The results folder, on any file system that pyarrow opens."""

import contextlib
import json
import posixpath
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from pyarrow import fs
from pydantic import BaseModel, ValidationError

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import content_digest
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.records import FORMAT_VERSION, Artifact, Role, TrialRecord, TrialSpec
from dgbench.harness.results.store.migrations import are_whole_weights, upgrade_index

Stored = TypeVar("Stored", bound=BaseModel)
S3_ATTEMPTS = 6


class StoreError(OSError):
    """A file could not be written. What was stored before is unharmed."""


class Store:
    """Reads and writes whole files by their names within the folder.

    A run's store has a `claim`: a file of that run's own. Once it is gone, nothing more is written.
    """

    def __init__(self, location: str | Path, claim: str | None = None) -> None:
        self.claim = claim
        self.is_local = "://" not in str(location)
        if self.is_local:
            self.location = str(Path(location).expanduser().absolute())
            self._files, self._root = fs.LocalFileSystem(), Path(self.location).as_posix()
        else:
            self.location = str(location)
            try:
                self._files, self._root = fs.FileSystem.from_uri(self.location)
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot open {location}: {error}") from error
            if self._files.type_name == "s3":
                # A URI cannot name a retry policy, and without one nothing is retried.
                retries = fs.AwsStandardS3RetryStrategy(max_attempts=S3_ATTEMPTS)
                self._files = fs.S3FileSystem(
                    **self._files.__reduce__()[1][0], retry_strategy=retries
                )
        self.damaged: dict[str, str] = {}  # name -> why, for each such file that was met
        self.spared: set[Path] = set()  # files that a command was given, which `write` leaves

    def describe(self, name: str) -> str:
        """A file's whole path or address, for messages."""
        return posixpath.join(self.location.partition("?")[0], name)

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_file(self._path(name)) as file:
                return bytes(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        self.check_claim()
        path = self._path(name)
        if self.spared and Path(path).resolve() in self.spared:
            return
        # An object store shows an object only once it is whole.
        atomic = self._files.type_name in ("s3", "gcs", "abfs")
        draft = name if atomic else f"{name}.{uuid.uuid4().hex}.tmp"
        try:
            if not atomic:
                self._files.create_dir(posixpath.dirname(path))
            with self._files.open_output_stream(self._path(draft), compression=None) as file:
                file.write(content)
            if not atomic:
                self._files.move(self._path(draft), path)
        except OSError as error:
            if not atomic:
                self.delete(draft)
            self.check_claim()
            raise StoreError(f"Cannot write {self.describe(name)}: {error}") from error

    def holds_claim(self) -> bool:
        try:
            return self.claim is None or self.read(self.claim) is not None
        except OSError as error:
            raise StoreError(f"Cannot reach {self.describe('')}: {error}") from error

    def check_claim(self) -> None:
        if not self.holds_claim():
            raise StoreError(
                f"{self.describe('')} was moved, deleted or taken over by another run. To carry "
                "on, give --out the place where it is now."
            )

    def delete(self, name: str) -> None:
        with contextlib.suppress(OSError):
            self._files.delete_file(self._path(name))

    def names(self, folder: str) -> list[str]:
        """The names of the files and folders directly in `folder`."""
        selector = fs.FileSelector(self._path(folder).rstrip("/"), allow_not_found=True)
        try:
            return sorted(info.base_name for info in self._files.get_file_info(selector))
        except OSError as error:
            raise InputError(f"Cannot list {self.describe(folder)}: {error}") from error

    def record(self, trial: str, role: Role = "trial") -> TrialRecord | None:
        """A trial's final record; None if it is absent, or damaged and so noted in `damaged`."""
        return self.parse(f"{role}s/{trial}.json", TrialRecord)

    def save_record(self, record: TrialRecord) -> None:
        self.save(f"{record.spec.role}s/{record.spec.id}.json", record)

    def write_artifact(self, record: TrialRecord, artifact: Artifact, content: bytes) -> None:
        """Store a file that belongs to a record. Save the record afterwards: it has the digest."""
        self.write(artifact_file(record.spec, artifact), content)
        record.digests[artifact] = content_digest(content)

    def read_artifact(self, record: TrialRecord, artifact: Artifact) -> bytes | None:
        """None if it is absent, or unlike its digest and so noted in `damaged`."""
        name = artifact_file(record.spec, artifact)
        content = self.read(name)
        if content is not None and not _is_intact(content, record, artifact):
            self.damaged[name] = "it is not what the trial wrote"
            return None
        return content

    def damaged_artifacts(self, record: TrialRecord) -> list[Artifact]:
        """Reads every file that the record should have. Those that it lacks count as damaged."""
        if record.state != "done":
            return []
        expected: list[Artifact] = ["weights"] if record.weights_kept else []
        expected += record.digests.keys() - {"weights"}
        lost = [artifact for artifact in expected if self.read_artifact(record, artifact) is None]
        for artifact in lost:
            self.damaged.setdefault(artifact_file(record.spec, artifact), "it is missing")
        return lost

    def drop_weights(self, record: TrialRecord) -> None:
        self.check_claim()
        self.delete(weights_file(record.spec.id))  # first, since the disk may be full
        record.weights_kept = False
        record.digests.pop("weights", None)
        self.save_record(record)

    def ids(self, role: Role = "trial") -> set[str]:
        """The trials that have a record."""
        return {name.removesuffix(".json") for name in self._json_names(f"{role}s")}

    def studies(self) -> Iterator[StudyIndex]:
        """Each study's index, with the candidates that were drawn while it ran."""
        for name in self._json_names("studies"):
            if study := self.parse(f"studies/{name}", StudyIndex):
                self.add_draws(study.cells)
                study.cells = [c for c in study.cells if c.candidates or not c.in_reserve]
                yield upgrade_index(study)

    def study(self, name: str) -> StudyIndex | None:
        """One study's index as it was saved."""
        study = self.parse(study_file(name), StudyIndex)
        return study and upgrade_index(study)

    def save_study(self, study: StudyIndex) -> None:
        self.save(study_file(study.name), study)

    def save_draw(self, cell: Cell, position: int, candidate: Candidate) -> None:
        self.save(f"draws/{cell.key}-{position}.json", candidate)

    def add_draws(self, cells: list[Cell]) -> None:
        """Extend each cell's candidates with those that `save_draw` stored."""
        stored = set(self._json_names("draws"))
        for cell in cells:
            while len(cell.candidates) < cell.size:
                name = f"{cell.key}-{len(cell.candidates)}.json"
                candidate = self.parse(f"draws/{name}", Candidate) if name in stored else None
                if candidate is None:
                    break
                cell.candidates.append(candidate)

    def save(self, name: str, value: BaseModel) -> None:
        self.write(name, value.model_dump_json().encode())

    def parse(self, name: str, model: type[Stored]) -> Stored | None:
        content = self.read(name)
        if content is None:
            return None
        try:
            value = model.model_validate_json(content)
        except ValidationError as error:
            with contextlib.suppress(ValueError, AttributeError, TypeError):
                self._refuse_newer(name, json.loads(content).get("format_version", 0))
            self.damaged[name] = error.errors()[0]["msg"]
            return None
        self._refuse_newer(name, getattr(value, "format_version", 0))
        return value

    def _refuse_newer(self, name: str, version: int) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.describe(name)} has format version {version}, and this dgbench reads up "
                f"to {FORMAT_VERSION}. Upgrade dgbench."
            )

    def _json_names(self, folder: str) -> list[str]:
        # Copying a folder through macOS leaves a hidden twin beside each file.
        return [n for n in self.names(folder) if n.endswith(".json") and not n.startswith("._")]

    def _path(self, name: str) -> str:
        return posixpath.join(self._root, name)


def weights_file(trial: str, role: Role = "trial") -> str:
    """A trial's kept weights, or a preparation's result."""
    return f"{role}s/{trial}.safetensors"


def artifact_file(spec: TrialSpec, artifact: Artifact) -> str:
    is_weights = artifact == "weights"
    return weights_file(spec.id, spec.role) if is_weights else f"trials/{spec.id}.parquet"


def examples_file(fingerprint: str) -> str:
    """The name of each example of a dataset that is read from files."""
    return f"examples/{fingerprint}.parquet"


def thumbnail_file(trial: str, example: int) -> str:
    """A picture of an example that a trial got wrong."""
    return f"thumbnails/{trial}-{example}.png"


def checkpoint_file(trial: str) -> str:
    return f"checkpoints/{trial}.pt"


def running_file(trial: str) -> str:
    """The record so far of a trial or preparation that a worker has begun."""
    return f"running/{trial}.json"


def _is_intact(content: bytes, record: TrialRecord, artifact: Artifact) -> bool:
    if artifact in record.digests:
        return content_digest(content) == record.digests[artifact]
    return artifact != "weights" or are_whole_weights(content)


def study_file(name: str) -> str:
    return f"studies/{quote(name, safe='')}.json"
