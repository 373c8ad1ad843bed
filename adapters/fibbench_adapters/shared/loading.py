"""Loading weights strictly: nothing that a model uses is left at its random start."""

from __future__ import annotations

import pickle
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from fibbench import InputError
from fibbench.sources import refuse_lfs_pointer
from fibbench_adapters.shared.checkpoints import Checkpoint
from fibbench_adapters.shared.unused_weights import account_for_unused, refuse_lora, some

_UNREADABLE = (SafetensorError, pickle.UnpicklingError, EOFError)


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
    model_class: Any,
    checkpoint: Checkpoint,
    device: str,
    dtype: str,
    unused: tuple[str, ...] = (),
    **options: Any,
) -> Any:
    """Load a transformers model in eval mode. Weights that start with one of `unused` may be absent."""
    folder = checkpoint.folder()
    checkpoint.file("config.json")  # without one, transformers builds its default architecture
    with quiet_transformers():
        try:
            model, report = model_class.from_pretrained(
                folder,
                dtype=getattr(torch, dtype),
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that they are reported, and refused below by name
                **options,
            )
        except (OSError, ValueError, RuntimeError, *_UNREADABLE) as error:
            raise InputError(
                f"The checkpoint {checkpoint} cannot be loaded: {_first_line(error)}\n"
                f"Give {checkpoint.option} a complete checkpoint of this model, in the transformers format."
            ) from error
    refuse_lora(report["unexpected_keys"], checkpoint)
    missing = [key for key in report["missing_keys"] if not key.startswith(unused)]
    _refuse_unfit(checkpoint, missing, report["mismatched_keys"])
    account_for_unused(report["unexpected_keys"], _backbone_parts(model), checkpoint)
    model.to(device).eval().requires_grad_(False)
    if checkpoint.local:
        copy_out_of_files(model)
    return model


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


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Read the tensors of a safetensors or PyTorch file. A pickle is never allowed to run code."""
    content = _read_file(path)
    for wrapper in ("model", "module", "state_dict"):
        if isinstance(content, Mapping) and isinstance(content.get(wrapper), Mapping):
            others = [str(key) for key, value in content.items() if key != wrapper and _tensors_of(value)]
            account_for_unused(others, (), path)
            content = content[wrapper]
    weights = {key.removeprefix("module."): value for key, value in _tensors_of(content).items()}
    if not weights:
        raise InputError(f"{path} holds no weights. Give the file that the model's authors publish.")
    refuse_lora(weights, path)
    return weights


def _read_file(path: Path) -> Any:
    refuse_lfs_pointer(path)
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # Training scripts save their arguments beside the weights.
        with torch.serialization.safe_globals([Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (*_UNREADABLE, RuntimeError, ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects that would run code when read. Download it again "
            "or, if you trust it, save its weights alone with safetensors in the project that made it."
        ) from error


def _tensors_of(content: Any) -> dict[str, torch.Tensor]:
    items = content.items() if isinstance(content, Mapping) else ()
    return {str(key): value for key, value in items if torch.is_tensor(value)}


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
