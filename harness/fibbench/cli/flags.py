"""The flags that several commands share."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from fibbench.model import SAMPLING_RULES
from fibbench.plugins import parse_pairs

ModelOptions = Annotated[
    list[str] | None, Option("-M", metavar="KEY=VALUE", help="An option of the model. Can repeat.")
]
TaskOptions = Annotated[
    list[str] | None, Option("-T", metavar="KEY=VALUE", help="An option of the task. Can repeat.")
]
ProtocolOptions = Annotated[
    list[str] | None, Option("-P", metavar="KEY=VALUE", help="An option of the protocol. Can repeat.")
]
TaskName = Annotated[str, Option("--task", metavar="NAME", help="A task's name, or a TOML file.")]
ProtocolName = Annotated[
    str | None,
    Option(
        "--protocol",
        metavar="NAME",
        help="How outputs become ranks: a name, or module:Class. Default: the model's.",
    ),
]
Data = Annotated[
    Path | None,
    Option("--data", metavar="DIR", help="The dataset's folder. Default: $FIBBENCH_DATA/<dataset>."),
]
SplitsFile = Annotated[Path | None, Option("--splits", metavar="FILE", help="Splits in the UTD format.")]
Results = Annotated[Path, Option("--results", metavar="DIR", help="The folder of run records.")]
Cache = Annotated[
    Path | None,
    Option("--cache", metavar="DIR", help="Default: $FIBBENCH_CACHE, or your cache folder."),
]
EveryScore = Annotated[
    bool, Option("--verbose", help="Show more metrics, every split, and the categories or words.")
]
Json = Annotated[bool, Option("--json", help="Print one line of JSON for each result.")]
Seed = Annotated[int, Option("--seed", metavar="N", help="Seeds every random choice.")]
Frames = Annotated[int | None, Option("--frames", metavar="N", help="Frames a clip. Default: the model's.")]
SamplingRule = Annotated[
    str | None,
    Option("--sampling", metavar="RULE", help=f"Which frames: {SAMPLING_RULES}. Default: the model's."),
]
Resize = Annotated[
    str | None,
    Option(
        "--resize", metavar="HOW", help="crop the centre, or squash the whole frame. Default: the model's."
    ),
]
Views = Annotated[
    str | None,
    Option(
        "--views", metavar="CLIPSxCROPS", help="Average over several views of each test video, such as 5x3."
    ),
]
Limit = Annotated[
    int | None, Option("--limit", metavar="N", help="Use a seeded sample of N test items: a partial run.")
]
TrainPerClass = Annotated[
    int | None,
    Option("--train-per-class", metavar="N", help="Train on a seeded subset of N items a class."),
]
AllowMissing = Annotated[
    bool, Option("--allow-missing", help="Leave out missing and unreadable videos, and count them.")
]
Device = Annotated[str, Option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Dtype = Annotated[str, Option("--dtype", metavar="TYPE", help="auto, float32, bfloat16 or float16.")]
BatchSize = Annotated[
    int | None, Option("--batch-size", metavar="N", help="Default: as many as take about two seconds.")
]
Workers = Annotated[
    int | None,
    Option("--workers", metavar="N", help="Decoder processes; 0 decodes in this one, with no deadline."),
]
EngineName = Annotated[
    str, Option("--engine", metavar="NAME", help="local, or ray for several GPUs or machines.")
]
RayAddress = Annotated[
    str | None,
    Option("--ray-address", metavar="ADDRESS", help="A Ray cluster to join. Default: start one here."),
]
DecodeTimeout = Annotated[
    float, Option("--decode-timeout", metavar="SECONDS", help="The deadline for reading one video.")
]


def typed_keywords(context: Context, values: Mapping[str, Any], but: set[str]) -> dict[str, Any]:
    """Turn the flags that the user typed into keywords of the Python API."""
    sources = {name: context.get_parameter_source(name) for name in context.params.keys() - but}
    given = {name: values[name] for name, source in sources.items() if source and source.name != "DEFAULT"}
    pairs = {"model_options": "-M", "task_options": "-T", "protocol_options": "-P", "ablation_inputs": "-A"}
    return given | {name: parse_pairs(flag, given[name]) for name, flag in pairs.items() if name in given}
