"""Asking the Hugging Face hub for a model's files."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from fibbench import RunError
from fibbench_adapters.shared.local_files import model_files


def list_files(repository: str, commit: str, revision: str | None) -> tuple[str, ...]:
    """List the files of the commit that `revision` was resolved to."""
    from huggingface_hub import errors, get_cached_repo_tree, model_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            # This also stores the commit's list of files, so that later runs need no network.
            folder = snapshot_download(repository, revision=commit, allow_patterns="config.json")
    except errors.LocalEntryNotFoundError as error:
        if not isinstance(error.__cause__, errors.HfHubHTTPError):
            raise
        folder = None
    with suppress(errors.CachedRepoTreeNotFoundError):
        return tuple(file.path for file in get_cached_repo_tree(repository, revision=commit))
    # Some mirrors of the hub serve a model's files and its description, but no tree.
    try:
        described = model_info(repository, revision=revision)
    except (errors.HTTPError, errors.OfflineModeIsEnabled):
        if folder is None:
            raise
    else:
        if described.sha == commit:
            return tuple(file.rfilename for file in described.siblings or ())
    if folder is None:
        raise RunError(f"{repository} changed on the hub while it was being read. Run the command again.")
    return tuple(model_files(Path(folder)))  # offline, or with a cache that another program filled


def cause_of(error: BaseException, revision: str | None) -> str:
    """Say in a few words why the hub did not give a model."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "the hub asks you to accept its terms on its page and run `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the hub has no revision {revision!r} of it"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "the hub has no such model, or it is private (`hf auth login`)"
    if isinstance(error, errors.HfHubHTTPError):
        return f"the hub refused it (HTTP {error.response.status_code})"
    return cause_of(error.__cause__, revision) if error.__cause__ else "the hub cannot be reached"
