"""What is known about who wrote a file of descriptions."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fibbench.bias.describe_provenance import read_provenance
from fibbench.files import digest_file


def descriptions_origin(path: Path) -> dict[str, Any]:
    """Its name as `source` and, if `fibbench describe` wrote it just as it is, the models and prompts."""
    provenance = read_provenance(path)
    if provenance is None or provenance.file_digest != digest_file(path):
        return {"source": path.name}
    setup = provenance.setup
    writers = {role: writer for role, writer in (("vlm", setup.vlm), ("llm", setup.llm)) if writer}
    models = {role: writer.facts.checkpoint or writer.name for role, writer in writers.items()}
    return {
        "source": f"{path.name}, by {' and '.join(dict.fromkeys(models.values()))}",
        "models": models,
        "revisions": {role: writer.facts.revision for role, writer in writers.items()},
        "frames": setup.sampling.count,
        "prompts": setup.prompts,
    }
