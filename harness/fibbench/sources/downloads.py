"""Downloads. Whatever goes wrong, no file is left under its real name unless it is whole."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from fibbench.errors import InputError, RunError
from fibbench.sources.archives import merge_into, unpack
from fibbench.terminal import inform, stderr

_TIMEOUT_SECONDS = 60
_GOOGLE_DRIVE = "drive.google.com"


def download(url: str, path: Path, *, sha256: str | None = None) -> Path:
    """Download one file to `path`, unless it is there already."""
    if path.exists():
        return path
    import pooch
    import requests
    from gdown.exceptions import DownloadError

    inform(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    advice = f"Nothing was kept. Try again, or download it yourself and save it as {path}."
    try:
        pooch.retrieve(url, sha256 and f"sha256:{sha256}", path.name, path.parent, downloader=_transfer)
    except (requests.RequestException, DownloadError) as error:
        raise RunError(f"The download of {url} failed: {str(error).strip()}\n{advice}") from error
    except ValueError as error:
        raise RunError(f"{url} does not have the expected checksum ({sha256}).\n{advice}") from error
    return path


def _transfer(url: str, output: str, _pooch: object) -> None:
    import gdown
    import pooch

    if urlsplit(url).hostname == _GOOGLE_DRIVE:
        with Path(output).open("wb") as sink:  # Given a path, gdown would leave its own partial file behind.
            gdown.download(
                url, sink, quiet=not stderr.is_terminal, use_cookies=False, timeout=_TIMEOUT_SECONDS
            )
    else:
        http = pooch.HTTPDownloader(stderr.is_terminal, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)
        http(url, output, None)
    with Path(output).open("rb") as file:
        start = file.read(512).lstrip().lower()
    if not start or start.startswith((b"<!doctype html", b"<html")):
        raise gdown.exceptions.DownloadError("the server sent a web page or nothing in place of the file.")


def download_archive(url: str, folder: Path, *, sha256: str | None = None, name: str | None = None) -> None:
    """Download a zip or tar archive and unpack it into `folder`, once. Files already there are kept."""
    from filelock import FileLock

    name = name or PurePosixPath(unquote(urlsplit(url).path)).name
    work = folder / ".downloads"
    work.mkdir(parents=True, exist_ok=True)
    archive, finished, staging = work / name, work / f"{name}.done", work / "unpacking"
    with FileLock(work / "lock"):
        if finished.exists() and all((folder / top).exists() for top in finished.read_text().splitlines()):
            return
        for killed_transfer in work.glob("tmp????????"):
            killed_transfer.unlink()
        download(url, archive, sha256=sha256)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            unpack(archive, staging)
            tops = sorted(path.name for path in staging.iterdir())
            merge_into(staging, folder)
        except InputError as error:
            archive.unlink()
            raise InputError(f"{url} is refused, and nothing of it was kept: {error}") from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        finished.write_text("\n".join(tops))
        archive.unlink()
