"""The `fibbench` command. Each subcommand parses, calls and prints, and imports its job only when it runs."""

from __future__ import annotations

import errno
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from fibbench.cli import (
    bias,
    cache,
    check_adapter,
    compare,
    data,
    debias,
    describe,
    leaderboard,
    listing,
    make_questions,
    report,
    run,
    score,
    sweep,
)
from fibbench.cli.process import set_up_process
from fibbench.errors import FibbenchError, InputError
from fibbench.terminal import plain, stderr

app = typer.Typer(
    help="How much of a video model's score survives when the shortcuts are taken away?",
    epilog="Add --debug to any command to see the traceback of an error.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(score.score)
app.command()(sweep.sweep)
app.command()(report.report)
app.command("make-questions")(make_questions.make_questions)
app.command()(describe.describe)
app.command()(bias.bias)
app.command()(debias.debias)
app.command()(leaderboard.leaderboard)
app.command()(compare.compare)
app.add_typer(listing.app, name="list")
app.add_typer(cache.app, name="cache")
app.add_typer(data.app, name="data")
app.command("check-adapter")(check_adapter.check_adapter)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fibbench {version('fibbench')}")
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Without `arguments`, they are the process's own, and so is the process."""
    if arguments is None:
        arguments = sys.argv[1:]
        set_up_process()
    try:
        app([argument for argument in arguments if argument != "--debug"], prog_name="fibbench")
    except Exception as error:
        if "--debug" in arguments:
            raise
        _exit_with(error)


def _exit_with(error: Exception) -> NoReturn:
    code = 1
    if isinstance(error, FibbenchError):
        message, code = str(error), 2 if isinstance(error, InputError) else 1
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        message = (
            f"The disk is full: {error.filename or 'a file'} cannot be written ({error.strerror}).\n"
            "Finished work is kept. Free some space (`fibbench cache prune`) or choose another folder, "
            "then run the command again."
        )
    elif isinstance(error, OSError) and error.filename:
        wrong_path = FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError
        message = f"{error.filename}: {error.strerror}."
        code = 2 if isinstance(error, wrong_path | PermissionError) else 1
    else:
        message = f"{type(error).__name__}: {error}\nAdd --debug to see the traceback."
    stderr.print(plain("Error: ", "red") + plain(message), soft_wrap=True)
    sys.exit(code)
