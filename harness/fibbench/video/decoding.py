"""What the engine asks of a decoder process. Nothing here imports the engine or torch."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path

import numpy as np

from fibbench.errors import VideoError
from fibbench.files import digest, digest_file
from fibbench.model import Preprocess, Sampling
from fibbench.task import Clip
from fibbench.video.container import check_is_file
from fibbench.video.frame_folder import frame_files, is_folder
from fibbench.video.frames import Pixels, read_clip
from fibbench.video.multi_view import MultiView
from fibbench.video.positions import sampled_positions
from fibbench.video.resize import resize_and_crop, resize_and_crops, square_preprocess


def decode(
    clip: Clip,
    sampling: Sampling,
    preprocess: Preprocess | None,
    square: str | None = None,
    views: MultiView | None = None,
) -> tuple[Pixels, float]:
    """Return the clip's sampled and resized frames, and the seconds that they took.

    With `views`, the frames are those of all the views, which `MultiView.pick` takes apart.
    """
    started = time.perf_counter()

    def transform(frame: Pixels) -> Pixels:
        geometry = square_preprocess(square, *frame.shape[:2]) if square else preprocess
        if views:
            return np.stack(resize_and_crops(geometry, frame, views) if geometry else [frame])
        return resize_and_crop(geometry, frame) if geometry else frame

    frames = read_clip(clip, partial(sampled_positions, sampling, views=views), transform)
    return frames, time.perf_counter() - started


def check_readable(clip: Clip) -> None:
    """Raise `VideoError` unless the clip's middle frame decodes."""
    read_clip(clip, partial(sampled_positions, Sampling(1)))


def digest_clip(clip: Clip) -> str:
    """Hash a video file, or the frames of a folder in their order."""
    if is_folder(clip.path):
        return digest("frames", list(map(_digest_frame, frame_files(clip.path))))
    check_is_file(clip.path)
    return digest_file(clip.path)


def _digest_frame(file: Path) -> str:
    try:
        check_is_file(file)
    except VideoError as error:
        raise VideoError(file.parent, f"{file.name}: {error.reason}") from error
    return digest_file(file)
