"""A model's files, on the Hugging Face hub or in a folder. This machine's copy comes first."""

import contextlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
PICKLED = "pytorch_model.bin"

# Its telemetry would call the hub even for a model that is on this machine.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


def pin_revision(backbone: Backbone, repository: str) -> Backbone:
    """With the commit that its revision names. Offline there may be none, and a dry run goes on."""
    from huggingface_hub import errors

    try:
        # timm's own downloads leave the weights in the cache, and no config.
        weights = cached_weights(repository, backbone.revision)
        name = weights.name if weights else CONFIG
        commit = _hub_file(repository, name, backbone.revision).parent.name
    except errors.RevisionNotFoundError as error:
        raise InputError(
            f"'{repository}' has no revision '{backbone.revision}'. Give a branch, a tag or a "
            "whole commit hash."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"Backbone '{backbone.name}' is no folder, and no model that you can read on the "
            "Hugging Face hub. Check the name; a private or gated model needs `hf auth login`."
        ) from error
    except (OSError, errors.EntryNotFoundError):
        commit = None
    pinned = backbone.pinned.model_copy(update={"revision": commit})
    return backbone.model_copy(update={"pinned": pinned})


def revision_of(backbone: Backbone) -> str | None:
    return backbone.pinned.revision or backbone.revision


def cached_weights(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    files = (try_to_load_from_cache(repository, n, revision=revision) for n in (WEIGHTS, PICKLED))
    return next((Path(file) for file in files if isinstance(file, str)), None)


def model_file(location: str, name: str, revision: str | None) -> Path | None:
    """A file of a folder or of a repository. None if there is none, or it cannot be fetched."""
    from huggingface_hub import errors

    if Path(location).is_absolute():
        return Path(location, name) if Path(location, name).is_file() else None
    with contextlib.suppress(OSError, errors.EntryNotFoundError):
        return _hub_file(location, name, revision)
    return None


def read_json(location: str, name: str, revision: str | None, kind: type = dict) -> Any:
    """A dict or a list, as `kind` says. Empty if there is no such file."""
    if (file := model_file(location, name, revision)) is None:
        return kind()
    with contextlib.suppress(ValueError):
        if isinstance(content := json.loads(file.read_bytes()), kind):
            return content
    raise InputError(f"{file} is not the JSON that a model has there. Restore the file.")


def _hub_file(repository: str, name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import logging as hub_logging

    hub_logging.set_verbosity(logging.ERROR)
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if cached is None:
        _require_hub(repository, name)
        return Path(hf_hub_download(repository, name, revision=revision))
    if not isinstance(cached, str):  # the cache knows that the repository has no such file
        raise FileNotFoundError(name)
    return Path(cached)


def _require_hub(repository: str, name: str) -> None:
    """One request: without a network, a download would go on trying for half a minute."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        with contextlib.suppress(errors.HfHubHTTPError):  # it answered
            get_hf_file_metadata(hf_hub_url(repository, name))
    except Exception as error:  # of whichever HTTP library this version uses
        raise ConnectionError(first_line(error)) from error
