"""Unpacking archives that came from someone else's server."""

from __future__ import annotations

import gzip
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from fibbench.errors import InputError


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into a new folder. Raises `InputError` if the archive is damaged or reaches outside it."""
    folder.mkdir(parents=True)
    try:
        if tarfile.is_tarfile(archive):
            _unpack_tar(archive, folder)
        else:
            _unpack_zip(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"it is not a whole zip or tar archive ({error}). Try again.") from error


def _check_member(name: str, plain: bool) -> None:
    if not plain:
        raise InputError(f"{name!r} is a link or a device, through which files could leave the folder.")
    path = PureWindowsPath(name)  # It takes both kinds of slash.
    if path.anchor or ".." in path.parts:
        raise InputError(f"the path {name!r} leaves the folder.")


def _unpack_tar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            _check_member(member.name, member.isfile() or member.isdir())
            tar.extract(member, folder, set_attrs=False, filter="data")
        # gzip checks its checksum only at the very end, which tarfile does not reach.
        while tar.fileobj.read(2**20):
            pass


def _unpack_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zip_file:
        for member in zip_file.infolist():
            _check_member(member.filename, not stat.S_ISLNK(member.external_attr >> 16))
        zip_file.extractall(folder)


def merge_into(source: Path, folder: Path) -> None:
    """Move everything from `source` into `folder`, except what is already there."""
    for path in sorted(source.iterdir()):
        target = folder / path.name
        if path.is_dir() and target.is_dir():
            merge_into(path, target)
        elif not target.exists():
            path.rename(target)
