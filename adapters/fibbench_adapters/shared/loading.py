"""Loading weights strictly: nothing that a model uses is left at its random start."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import Checkpoint
from fibbench_adapters.shared.local_files import tensor_names
from fibbench_adapters.shared.peft_adapters import adapter_weights, with_adapter
from fibbench_adapters.shared.unused_weights import account_for_unused, refuse_lora, some
from fibbench_adapters.shared.weight_files import UNREADABLE, Weights, read_model_tensors, split_off_attribute


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' warnings and progress bars inside the block."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_pretrained(
    model_class: Any, checkpoint: Checkpoint, device: str, dtype: str, unused: tuple[str, ...] = ()
) -> Any:
    """Load a transformers model in eval mode. Weights that start with one of `unused` may be absent."""
    model, _ = load_on_cpu(model_class, checkpoint, dtype, unused)
    model.to(device).eval().requires_grad_(False)
    if checkpoint.local:
        copy_out_of_files(model)
    return model


def load_on_cpu(
    model_class: Any, checkpoint: Checkpoint, dtype: str, unused: tuple[str, ...]
) -> tuple[Any, bool]:
    """Return the model, and whether a plain `from_pretrained` of the checkpoint's folder gives the same."""
    checkpoint.folder()
    checkpoint.file("config.json")  # without one, transformers builds its default architecture
    try:
        model, is_plain = _load_strictly(model_class, checkpoint, dtype, unused), True
    except InputError:
        if not (weights := _as_a_trainer_saved(checkpoint)):
            raise
        model, is_plain = _load_strictly(model_class, checkpoint, dtype, unused, weights), False
    return with_adapter(model, checkpoint), is_plain and not checkpoint.has_peft_adapter


def _as_a_trainer_saved(checkpoint: Checkpoint) -> Weights:
    """Read weights that have a prefix, or lie inside a trainer's file. Empty where that changes nothing."""
    weights: Weights = {}
    saved_names: set[str] = set()
    for path in checkpoint.weights_files():
        if path.suffix == ".safetensors":
            if not (names := tensor_names(path)):
                return {}
            saved_names.update(names)
        weights |= read_model_tensors(path)
    inside, others = split_off_attribute(weights)
    account_for_unused(others.keys() & inside.keys(), (), checkpoint)
    weights = others | inside
    return {} if weights.keys() == saved_names else weights


def _load_strictly(
    model_class: Any,
    checkpoint: Checkpoint,
    dtype: str,
    unused: tuple[str, ...],
    weights: Weights | None = None,
) -> Any:
    with quiet_transformers():
        try:
            model, report = _from_pretrained(model_class, checkpoint.folder(), dtype, weights)
        except (OSError, ValueError, RuntimeError, AttributeError, *UNREADABLE) as error:
            raise InputError(
                f"The checkpoint {checkpoint} cannot be loaded: {_first_line(error)}\n"
                f"Give {checkpoint.option} a complete checkpoint of this model, in the transformers format."
            ) from error
    refuse_lora(report["unexpected_keys"], checkpoint)
    replaced = adapter_weights(model, checkpoint).keys()  # an adapter may bring a whole new classifier
    missing = [key for key in set(report["missing_keys"]) - replaced if not key.startswith(unused)]
    _refuse_unfit(checkpoint, missing, [row for row in report["mismatched_keys"] if row[0] not in replaced])
    account_for_unused(report["unexpected_keys"], _backbone_parts(model), checkpoint)
    return model


def _from_pretrained(model_class: Any, folder: Path, dtype: str, weights: Weights | None) -> tuple[Any, Any]:
    options = {
        "dtype": getattr(torch, dtype),
        "output_loading_info": True,
        "ignore_mismatched_sizes": True,  # so that they are reported, and refused by name
    }
    if weights is None:
        return model_class.from_pretrained(folder, trust_remote_code=False, **options)
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if hasattr(model_class, "from_config"):  # an Auto class takes no state dict
        with torch.device("meta"):
            empty = model_class.from_config(config, trust_remote_code=False)
        model_class, config = type(empty), empty.config
    return model_class.from_pretrained(None, config=config, state_dict=weights, **options)


def _backbone_parts(model: Any) -> list[str]:
    """List the names of the backbone's modules, with and without its prefix."""
    names = [name for name, _ in model.base_model.named_children()]
    return [*names, *(f"{model.base_model_prefix}.{name}" for name in names)]


def copy_out_of_files(model: torch.nn.Module) -> None:
    """Give each weight on the CPU memory of its own.

    transformers leaves them mapped to their file, where they would change if a trainer saved over it.
    """
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_cpu:
            tensor.data = tensor.data.clone()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """Load a checkpoint's tokenizer, and refuse one without a vocabulary."""
    from transformers import AutoTokenizer

    # Without a vocabulary, transformers builds an empty one and says nothing.
    checkpoint.file("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model")
    try:
        with quiet_transformers():
            return AutoTokenizer.from_pretrained(checkpoint.folder(weights=False), trust_remote_code=False)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"The tokenizer of {checkpoint} cannot be loaded: {_first_line(error)}") from error


def mixed_precision(device: str, dtype: str) -> torch.autocast:
    """Run a float32 module in `dtype`. Casting the module instead would round its position tables."""
    return torch.autocast(torch.device(device).type, getattr(torch, dtype), enabled=dtype != "float32")


def without(
    weights: Mapping[str, torch.Tensor], heads: tuple[str, ...], source: object
) -> dict[str, torch.Tensor]:
    """Drop the weights whose names start with one of `heads`, and say so."""
    account_for_unused([key for key in weights if key.startswith(heads)], (), source)
    return {key: value for key, value in weights.items() if not key.startswith(heads)}


def fill(module: torch.nn.Module, weights: Mapping[str, torch.Tensor], source: object) -> None:
    """Copy `weights` into `module`, which must get every one of its own, and use every one given."""
    shapes = {
        key: value.shape
        for key, value in module.state_dict().items()
        if key in weights or not key.endswith("num_batches_tracked")
    }
    check_shapes(weights, shapes, source)
    module.load_state_dict(weights, strict=False)


def check_shapes(weights: Mapping[str, torch.Tensor], shapes: Mapping[str, Any], source: object) -> None:
    """Refuse weights that are missing, spare, or of other shapes than these."""
    wrong = [
        (key, weights[key].shape, shape)
        for key, shape in shapes.items()
        if key in weights and weights[key].shape != tuple(shape)
    ]
    _refuse_unfit(source, shapes.keys() - weights.keys(), wrong)
    if spare := weights.keys() - shapes.keys():
        raise InputError(
            f"The checkpoint {source} has weights that this model has no place for: {some(spare)}. "
            "It is of another architecture."
        )


def shape_of(weights: Mapping[str, torch.Tensor], key: str, axes: int, source: object) -> tuple[int, ...]:
    """Return the shape of a weight that tells the architecture's size."""
    _refuse_unfit(source, {key} - weights.keys(), ())
    if weights[key].ndim != axes:
        raise InputError(
            f"In the checkpoint {source}, {key} should have {axes} axes: it is of another model."
        )
    return tuple(weights[key].shape)


def depth_of(weights: Mapping[str, torch.Tensor], prefix: str) -> int:
    """Count the blocks that are numbered after `prefix`."""
    numbers = {key.removeprefix(prefix).partition(".")[0] for key in weights if key.startswith(prefix)}
    return len(numbers)


def _refuse_unfit(source: object, missing: Collection[str], wrong: Collection[tuple[str, Any, Any]]) -> None:
    if missing:
        raise InputError(
            f"The checkpoint {source} lacks weights that the model uses: {some(missing)}. "
            "They would stay random, so use a complete checkpoint of this architecture."
        )
    if wrong:
        shapes = [f"{key} is {tuple(found)}, not {tuple(needed)}" for key, found, needed in wrong]
        raise InputError(
            f"The checkpoint {source} has weights of the wrong shape: {some(shapes)}. "
            "Use weights and a config that belong together."
        )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
