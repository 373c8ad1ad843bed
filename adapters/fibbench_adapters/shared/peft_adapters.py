"""Merging a checkpoint's PEFT adapter, such as a LoRA, into its base model."""

from __future__ import annotations

from typing import Any

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import PEFT_CONFIG, PEFT_WEIGHTS, Checkpoint
from fibbench_adapters.shared.unused_weights import name_unused, some
from fibbench_adapters.shared.weight_files import Weights, read_tensors

_PEFT_PREFIX = "base_model.model."


def adapter_weights(model: Any, checkpoint: Checkpoint) -> Weights:
    """Read the adapter's weights, named as in `model`. Those of heads that `model` lacks are left out."""
    if not checkpoint.has_peft_adapter:
        return {}
    saved = read_tensors(checkpoint.file(*PEFT_WEIGHTS))
    weights = {key.removeprefix(_PEFT_PREFIX): value for key, value in saved.items()}
    backbone = f"{getattr(model, 'base_model_prefix', '')}."
    if getattr(model, "base_model", None) is not model or not any(
        key.startswith(backbone) for key in weights
    ):
        return weights
    # It was trained on a model with a head, and only the backbone is loaded.
    name_unused([key for key in weights if not key.startswith(backbone)], checkpoint)
    return {key.removeprefix(backbone): value for key, value in weights.items() if key.startswith(backbone)}


def with_adapter(model: Any, checkpoint: Checkpoint) -> Any:
    """Return the model with the checkpoint's adapter merged in, if it has one. Every weight must fit."""
    if not checkpoint.has_peft_adapter:
        return model
    import peft

    weights = {_PEFT_PREFIX + key: value for key, value in adapter_weights(model, checkpoint).items()}
    try:
        config = peft.PeftConfig.from_pretrained(str(checkpoint.file(PEFT_CONFIG).parent))
        if config.is_prompt_learning or getattr(config, "megatron_config", None):
            raise ValueError("its kind cannot be merged into a model's weights")
        config.task_type = config.base_model_name_or_path = None
        adapted = peft.get_peft_model(model, config)
        report = peft.set_peft_model_state_dict(adapted, weights)
        if unfit := [*report.unexpected_keys, *(key for key in report.missing_keys if ".default" in key)]:
            raise ValueError(f"these weights are missing or have no place in it: {some(unfit)}")
        return adapted.merge_and_unload()
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            f"The PEFT adapter {checkpoint} does not fit its base model: {cause}\n"
            "If it has a new classifier, save the model's config.json beside it. Or merge it in the project "
            "that made it (`merge_and_unload`), and save the result."
        ) from error
