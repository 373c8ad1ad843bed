"""What is known about who wrote a file of descriptions."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fibbench.files import digest_file
from fibbench.tools.bias.descriptions.origin import read_provenance


def descriptions_origin(path: Path) -> dict[str, Any]:
    """Its name as `source` and, if `fibbench describe` wrote it just as it is, the models and prompts."""
    provenance = read_provenance(path)
    if provenance is None or provenance.file_digest != digest_file(path):
        return {"source": path.name}
    setup = provenance.setup
    writers = {role: writer for role, writer in (("vlm", setup.vlm), ("llm", setup.llm)) if writer}
    models = {role: writer.facts.checkpoint or writer.name for role, writer in writers.items()}
    prompts = {}
    for concept, prompt in setup.prompts.items():
        # A model's own option replaces the cap that the step asks for.
        cap = writers["vlm" if concept == "description" else "llm"].options.get("max_tokens")
        prompts[concept] = {**prompt, "max_tokens": cap or prompt["max_tokens"]}
    return {
        "source": f"{path.name}, by {' and '.join(dict.fromkeys(models.values()))}",
        "models": models,
        "revisions": {role: writer.facts.revision for role, writer in writers.items()},
        "frames": setup.sampling.count,
        "prompts": prompts,
    }


def unlike_origins(test: Path, train: Path) -> list[str]:
    """What is known to differ in the making of the two parts' descriptions."""
    ours, theirs = descriptions_origin(test), descriptions_origin(train)
    if "models" not in ours or "models" not in theirs:
        return []
    differing = set()
    for key, noun in (("models", "models"), ("revisions", "models"), ("prompts", "prompts or token caps")):
        if any(ours[key][name] != theirs[key][name] for name in ours[key].keys() & theirs[key].keys()):
            differing.add(noun)
    return sorted(differing)
