"""The sure way to read frames: decode the file from its start, as FFmpeg does."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from fibbench.errors import VideoError
from fibbench.video.container import open_video


def read_in_sequence(
    path: Path,
    choose: Callable[[int], list[int]],
    segment: tuple[float, float] | None,
    keep: Callable[[av.VideoFrame], Any],
) -> list[Any]:
    """Guess the number of frames from the packets, and decode a second time only if the guess was wrong."""
    start, stop = _frames_between(path, segment) if segment else (0, None)
    guess = None if stop is None else stop - start
    for _ in range(2):
        with open_video(path) as (container, stream):
            guess = _count_packets(path, stream) if guess is None else guess
            positions = choose(max(guess, 1))
            wanted, kept, total = set(positions), {}, 0
            for total, frame in enumerate(islice(_frames(container, stream), start, stop), 1):
                if total - 1 in wanted:
                    kept[total - 1] = keep(frame)
        if total == 0:
            where = f" from {segment[0]:g} s to {segment[1]:g} s" if segment else " that decodes"
            raise VideoError(path, f"it has no frame{where}")
        if total == guess:
            return [kept[position] for position in positions]
        guess = total
    raise VideoError(path, "it changed while it was being read")


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    with suppress(av.InvalidDataError, av.EOFError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    decode = stream.codec_context.decode
    for packet in chain(_packets(container, stream), [None]):
        try:
            yield from decode(packet)
        except av.error.MemoryError as error:
            raise MemoryError(f"too little memory is left to decode {container.name}") from error
        except av.FFmpegError:  # like FFmpeg, go on after a packet that does not decode
            continue


def _count_packets(path: Path, stream: av.VideoStream) -> int:
    """From the file's index if that is whole. DivX's packets of one byte give no frame."""
    if 0 < stream.frames == len(stream.index_entries):
        return sum(entry.size > 1 and not entry.is_discard for entry in stream.index_entries)
    with open_video(path) as opened:
        return sum(packet.size > 1 and not packet.is_discard for packet in _packets(*opened))


def _frames_between(path: Path, segment: tuple[float, float]) -> tuple[int, int]:
    """The first and the stop index of a segment's frames."""
    with open_video(path) as (container, stream):
        shown = (packet for packet in _packets(container, stream) if not packet.is_discard)
        stamps = np.sort(array("d", (_stamp(packet) for packet in shown)))
        if stream.time_base and len(stamps) and (np.diff(stamps) > 0).all():
            # The n-th frame is shown at the n-th time, whichever packet that time came with.
            seconds = (stamps - stamps[0]) * float(stream.time_base)
        elif stream.guessed_rate:
            seconds = np.arange(len(stamps)) / float(stream.guessed_rate)
        else:
            raise VideoError(path, "it has neither timestamps nor a frame rate, so a segment cannot be found")
    start, stop = map(int, np.searchsorted(seconds, np.array(segment) - 1e-9))
    return start, stop


def _stamp(packet: av.Packet) -> float:
    return next((time for time in (packet.pts, packet.dts) if time is not None), float("nan"))
