"""What the vision and text families share: a transformers model, by hub name or folder."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from dgbench.harness.backbones.hub import first_line, pin_revision, read_json, revision_of
from dgbench.harness.backbones.weight_files import is_needed
from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone

# On a GPU, transformers would otherwise fetch kernels from the hub and run them.
LOADING: dict[str, Any] = {"output_loading_info": True, "use_kernels": False}


class TransformersFamily(BackboneFamily):
    reads = ("pretrained", "revision")
    noun: ClassVar[str]
    example: ClassVar[str]

    def settle(self, folder: Path, text_pairs: bool) -> Backbone:
        local = folder.absolute() / Path(self.backbone.name).expanduser()
        if local.is_dir():
            return self.backbone.model_copy(update={"name": str(local)})
        return pin_revision(self.backbone, self.backbone.name)

    def local_folder(self) -> Path | None:
        return Path(self.backbone.name) if Path(self.backbone.name).is_absolute() else None

    def is_at_hand(self) -> bool:
        """Offline a model may not be, and a dry run goes on."""
        return bool(self.backbone.pinned.revision or self.local_folder())

    def saved_name(self, folder: Path) -> str:
        if not folder.is_dir():
            raise InputError(f"{folder} is not there. Copy the model's whole folder.")
        return str(folder)

    def convert(self, state: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
        """transformers' files keep names that its modules no longer have."""
        converted, report = type(model).from_pretrained(
            None, config=model.config, state_dict=state, **LOADING
        )
        missing = set(report["missing_keys"])
        return {key: value for key, value in converted.state_dict().items() if key not in missing}

    def read(self, name: str) -> dict[str, Any]:
        """One of the model's JSON files. Empty if it has none."""
        return dict(read_json(self.backbone.name, name, revision_of(self.backbone)))

    @functools.cached_property
    def config(self) -> Any:
        return self.load("AutoConfig")

    @functools.cached_property
    def tokenizer(self) -> Any:
        def has_words(tokenizer: Any) -> bool:
            """From a config alone, transformers makes one that reads every word as unknown."""
            listed = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
            return len(tokenizer) > len(listed) + 1  # which may be a mark for spaces

        if not has_words(tokenizer := self.load("AutoTokenizer", has_words)):
            raise InputError(
                f"The {self.noun} '{self.backbone.name}' has no tokenizer. Save its tokenizer "
                "with it."
            )
        return tokenizer

    def load(
        self, auto_class: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any
    ) -> Any:
        name, load = self.backbone.name, getattr(library(), auto_class).from_pretrained
        options |= {"revision": revision_of(self.backbone), "trust_remote_code": False}
        here: dict[str, Any] = {"local_files_only": True}
        if auto_class == "AutoModel":  # its search for adapters has to be told as well
            here["adapter_kwargs"] = {"local_files_only": True}
        with contextlib.suppress(Exception):  # what is on this machine needs no word with the hub
            if is_whole(local := load(name, **here, **options)):
                return local
        try:
            return load(name, **options)
        except Exception as error:  # transformers passes on the errors of half a dozen libraries
            raise InputError(
                f"Cannot load the {self.noun} '{name}': {first_line(error)} Give a name on the "
                f"Hugging Face hub, such as {self.example}, or a saved model's folder."
            ) from error

    def load_encoder(self, config: Any) -> nn.Module:
        """The model of this config, less any decoder, in float32."""
        if self.backbone.pretrained:
            model, report = self.load("AutoModel", config=config, **LOADING)
            missing = [key for key in report["missing_keys"] if is_needed(key)]
        else:
            model, missing = library().AutoModel.from_config(config, dtype=torch.float32), []
        if getattr(config, "is_encoder_decoder", False):
            model = model.get_encoder()
            missing = [key for key in missing if key.startswith("encoder.")]
        if missing:
            raise InputError(
                f"The weights of '{self.backbone.name}' lack {len(missing)} of its tensors, such "
                f"as {min(missing)}. Give a model whose weights fit its config.json."
            )
        encoder: nn.Module = model.float().train()
        return encoder


@functools.cache
def library() -> Any:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # keep to the trial's CPUs
    # Loading .bin weights would otherwise ask a service of the hub's to convert them.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "true"
    try:
        import transformers
        from huggingface_hub.utils import logging as hub_logging
    except ImportError as error:
        raise InputError(
            "Hugging Face models and LoRA need the extra `text`: pip install '.[text]'"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hub_logging.set_verbosity(logging.ERROR)
    return transformers
