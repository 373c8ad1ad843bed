"""Telling a file that was cut short from one that is whole.

FFmpeg decodes the start of a broken download without complaint, and its duration is often a guess. The
byte lengths in AVI, MP4 and Matroska headers are exact.
"""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

_MATROSKA = b"\x1a\x45\xdf\xa3"
_MP4_CONTENT = (b"mdat", b"moov", b"moof")
_MP4_OPENERS = (b"ftyp", b"wide", b"free", *_MP4_CONTENT)
_PADDING = 8


def is_cut_short(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(8)
        if head[:4] == b"RIFF":
            length = int.from_bytes(head[4:], "little")
            declared = 0 if length == 0xFFFFFFFF else length + 8
        elif head[:4] == _MATROSKA:
            declared = _matroska_length(file)
        elif head[4:] in _MP4_OPENERS:
            declared = _mp4_length(file, size)
        else:
            return False
    return declared > size + _PADDING


def _mp4_length(file: BinaryIO, size: int) -> int:
    end = 0
    while end + 8 <= size:
        file.seek(end)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        trailing_junk = end + length > size and header[4:8] not in _MP4_CONTENT
        if length < 8 or trailing_junk:
            break
        end += length
    return end


def _matroska_length(file: BinaryIO) -> int:
    end = 0
    for _ in ("header", "segment"):
        file.seek(end + 4)
        field = file.read(8)
        if not field or not field[0]:
            return 0
        width = 9 - field[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width]) & unknown
        if length == unknown:  # written as a stream
            return 0
        end += 4 + width + length
    return end
