"""The pictures of an MPEG-4 part 2 (Xvid, DivX) stream, from their headers alone.

Such files' timestamps and packets do not match their frames. Only streams in which it is plain what FFmpeg
would show are accepted.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fibbench.video.seeking import UnsoundError

INTRA, PREDICTED, BIDIRECTIONAL = 0, 1, 2
_PICTURE, _GROUP = b"\0\0\1\xb6", b"\0\0\1\xb3"
_LAYER = re.compile(rb"\x00\x00\x01[\x20-\x2f]")
_SAYS_PACKED = re.compile(rb"\x00\x00\x01\xb2DivX\d+(?:b|Build)\d+p")
# FFmpeg overlooks a packed picture of about 7 bytes or fewer, and holds time differences in 16 bits.
_SHORTEST_PACKED, _LONGEST_GAP = 9, 0xFFFF


class Picture(NamedTuple):
    packet: int
    packet_size: int
    start: int
    stop: int
    """Its bytes in that packet, with any headers before it."""
    kind: int
    is_coded: bool
    """An uncoded picture only moves the clock, and gives no frame."""
    sets_state: bool
    """Whether it has headers before it, or begins a new second: a decoder must hear of either."""


class _Bits:
    _LENGTH = 256

    def __init__(self, data: bytes, start: int) -> None:
        self._value = int.from_bytes(data[start : start + self._LENGTH // 8].ljust(self._LENGTH // 8, b"\0"))
        self._left = self._LENGTH

    def read(self, count: int) -> int:
        self._left -= count
        if self._left < 0:
            raise UnsoundError
        return self._value >> self._left & (1 << count) - 1

    def marker(self) -> None:
        if not self.read(1):
            raise UnsoundError


class _Headers:
    """What the headers so far have said, as in ISO/IEC 14496-2, 6.2."""

    def __init__(self) -> None:
        self.is_packed = False
        self._layer: tuple[int, bool] | None = None
        self._seconds = self._earlier_seconds = 0
        self._anchors = 0, 0
        """The times of the last two pictures that are not bidirectional."""

    def read(self, data: bytes) -> None:
        self.is_packed |= bool(_SAYS_PACKED.search(data))
        for found in _LAYER.finditer(data):
            layer = _read_layer(_Bits(data, found.end()))
            if self._layer not in (None, layer):
                raise UnsoundError
            self._layer = layer
        if (start := data.rfind(_GROUP)) >= 0:
            bits = _Bits(data, start + len(_GROUP))
            minutes = 60 * bits.read(5) + bits.read(6)
            bits.marker()
            self._seconds = 60 * minutes + bits.read(6)

    def picture(self, data: bytes, start: int, *, is_seen: bool = True) -> tuple[int, bool, bool]:
        """Its `kind`, `is_coded` and `sets_state`."""
        if self._layer is None:
            raise UnsoundError
        (ticks_a_second, reorders), bits = self._layer, _Bits(data, start + len(_PICTURE))
        kind, seconds = bits.read(2), 0
        while bits.read(1):
            seconds += 1
        width = max(1, (ticks_a_second - 1).bit_length())
        rest = bits.read(width + 3)
        if kind > BIDIRECTIONAL or not (rest >> width + 2 and rest & 2):
            raise UnsoundError
        ticks = rest >> 2 & (1 << width) - 1
        if kind == BIDIRECTIONAL:
            before, after = self._anchors
            time = (self._earlier_seconds + seconds) * ticks_a_second + ticks
            if not (reorders and before < time < after <= before + _LONGEST_GAP):
                raise UnsoundError
        elif is_seen:
            self._earlier_seconds, self._seconds = self._seconds, self._seconds + seconds
            self._anchors = self._anchors[1], self._seconds * ticks_a_second + ticks
        return kind, bool(rest & 1), start > 0 or seconds > 0


def _read_layer(bits: _Bits) -> tuple[int, bool]:
    """The clock's ticks a second, and whether the layer says that its pictures are reordered."""
    bits.read(9)
    if bits.read(1):  # version and priority
        bits.read(7)
    if bits.read(4) == 15:  # the pixels' aspect ratio
        bits.read(16)
    reorders = False
    if bits.read(1):
        reorders = not bits.read(3) & 1
        if bits.read(1):  # buffer sizes
            bits.read(79)
    if bits.read(2):  # not rectangular
        raise UnsoundError
    bits.marker()
    return bits.read(16), reorders


def pictures(extradata: bytes, packets: Iterable[bytes]) -> Iterator[Picture]:
    """In the order of decoding.

    A packed stream puts a B-picture into the packet of the picture before it. FFmpeg then stays one picture
    behind, until an uncoded placeholder lets it catch up. So one that is still held at the end is lost.
    """
    headers, held = _Headers(), None
    headers.read(extradata)
    for number, data in enumerate(packets):
        if len(data) == 1 and not held:  # DivX's filler
            continue
        first = data.find(_PICTURE)
        second = data.find(_PICTURE, first + 1)
        if first < 0 or (held and (first or second > 0)):
            raise UnsoundError
        if first:
            headers.read(data[:first])
        stop = second if second > 0 else len(data)
        own = Picture(number, len(data), 0, stop, *headers.picture(data, first, is_seen=not held))
        if held:
            yield held
            held = None if own.kind == PREDICTED and not own.is_coded else _held(own)
            continue
        yield own
        if second > 0:
            if not (headers.is_packed and own.is_coded) or data.find(_PICTURE, second + 1) > 0:
                raise UnsoundError
            held = _held(Picture(number, len(data), second, len(data), *headers.picture(data, second)))


def _held(picture: Picture) -> Picture:
    is_plain = picture.kind == BIDIRECTIONAL and picture.is_coded
    if not is_plain or picture.stop - picture.start < _SHORTEST_PACKED:
        raise UnsoundError
    return picture
