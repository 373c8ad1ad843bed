"""What several test files share."""

from pathlib import Path

import av
import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def real_data(name):
    """A folder of third-party data beside the repository. The test is skipped where it is absent."""
    path = REPOSITORY.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the third-party data '{name}' is not beside the repository")
    return path


def write_video(
    path, frames, *, rate=10, codec="mpeg4", options=None, container=None, container_options=None
):
    """Encode uint8 RGB frames (count, height, width, 3)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container, options=container_options or {}) as output:
        stream = output.add_stream(codec, rate=rate, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        output.mux(stream.encode())
    return path


def plain_frames(colour, count=8, size=32):
    return np.broadcast_to(np.array(colour, np.uint8), (count, size, size, 3))
