"""A classification task: `train.csv` and `test.csv`, with the columns video, label and source."""

from pathlib import Path

from fibbench import Clip, DataNotFoundError, Part, Partition, Sample, TaskFacts
from fibbench.sources import index_folder, read_table


class LabelledClips:
    facts = TaskFacts(
        "classification",
        dataset="labelled-clips",
        summary="Your own clips, listed in train.csv and test.csv",
        access="Put train.csv and test.csv, with the columns video, label and source, beside the videos.",
    )

    def __init__(self, prefer: str = "") -> None:
        self.prefer = prefer

    def load(self, data: Path, part: Part) -> Partition:
        table = data / f"{part}.csv"
        if not table.is_file():
            raise DataNotFoundError(f"{table} is not there. {self.facts.access}")
        folder = index_folder(data)
        samples = []
        for row in read_table(table, ["video", "label", "source"]):
            # A missing video stays in the list, so that the harness can count it.
            path = folder.find_video(row["video"], prefer=self.prefer)
            samples.append(Sample(row["video"], row["label"], Clip(path) if path else None, row["source"]))
        return Partition(samples, classes=sorted({sample.target for sample in samples}))
