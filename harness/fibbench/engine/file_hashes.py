"""Digests of video files, remembered by path, size and times."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fibbench.engine.cache import Cache
from fibbench.errors import VideoError
from fibbench.files import digest, file_state
from fibbench.task import Clip
from fibbench.terminal import progress_bar, working
from fibbench.video.decoding import digest_clip
from fibbench.video.frame_folder import frame_files, is_folder
from fibbench.video.pool import DecoderPool

# A file written this recently could change again within its clock's tick, with no sign of it.
_SETTLING_SECONDS = 2


class FileHashes:
    """The hash of each video file's content, or the reason why it has none."""

    def __init__(self, cache: Cache, pool: DecoderPool) -> None:
        self._remembered = cache.namespace("file-digests", "(file digests)")
        self._pool = pool
        self._known: dict[Path, str | VideoError] = {}
        self._states: dict[Path, str] = {}

    def __getitem__(self, path: Path) -> str | VideoError:
        return self._known[path]

    def known(self, path: Path) -> str | None:
        """The digest, if the file has been read."""
        content = self._known.get(path)
        return content if isinstance(content, str) else None

    def compute(self, paths: Iterable[Path]) -> None:
        """Hash the files, unless the cache remembers them as they are now."""
        new, unknown = dict.fromkeys(path for path in paths if path not in self._known), []
        if not new:
            return
        with working("Looking up the videos' hashes"):
            for path in new:
                self._states[path] = _state(path)
                if remembered := self._remembered.get(self._states[path]):
                    self._known[path] = remembered
                else:
                    unknown.append((path, _has_settled(path)))
        if not unknown:
            return
        found = self._pool.map(digest_clip, ((Clip(path),) for path, _ in unknown), ahead=32)
        with progress_bar(transient=True) as progress:
            progress("Hashing videos", 0, len(unknown))
            for done, ((path, settled), content) in enumerate(zip(unknown, found, strict=True), 1):
                self._known[path] = content
                if settled and isinstance(content, str) and not self.has_changed(path):
                    with suppress(OSError):  # a read-only cache may hold all that this run needs
                        self._remembered.put(self._states[path], content)
                progress("Hashing videos", done, len(unknown))

    def has_changed(self, path: Path) -> bool:
        """Whether the file has been written since it was hashed."""
        return _state(path) != self._states[path]


def _state(path: Path) -> str:
    """What the file system says of a video file, or of each frame of a folder."""
    try:
        return digest(list(map(file_state, frame_files(path)))) if is_folder(path) else file_state(path)
    except VideoError:
        return digest()


def _has_settled(path: Path) -> bool:
    """Whether a clip's files are old enough for their state to show the next change."""
    try:
        files = frame_files(path) if is_folder(path) else [path]
        return time.time() - max(file.stat().st_ctime for file in files) > _SETTLING_SECONDS
    except (OSError, VideoError):
        return False
