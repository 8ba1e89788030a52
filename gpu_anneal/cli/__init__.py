"""The `gpu-anneal` command.

Commands import NumPy and the rest inside their bodies, so that `--help` answers at once.
"""

import signal
import traceback
import warnings
from pathlib import Path
from typing import Any

import click

from gpu_anneal._version import __version__
from gpu_anneal.cli.compare import compare
from gpu_anneal.cli.demo import demo
from gpu_anneal.cli.doctor import doctor
from gpu_anneal.cli.files import export, plot, show
from gpu_anneal.cli.fit import fit
from gpu_anneal.cli.run import run
from gpu_anneal.results.text import printable

INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT


class ErrorReportingGroup(click.Group):
    """A group of commands that reports each error as a short message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click deals with these
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED_EXIT_CODE)
        except Exception as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(printable(_error_message(error))) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


def _error_message(error: Exception) -> str:
    """Return an error's message and notes, with its line if that is in the user's model file."""
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    model = click.get_current_context().meta.get("model_file")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == model]
    if frames or not isinstance(error, OSError | ValueError | TypeError):
        text = f"{type(error).__name__}: {text}"
    if frames:
        text = f"{frames[-1].filename}, line {frames[-1].lineno}: {text}"
    return "\n".join([text, *getattr(error, "__notes__", ())])


@click.group(
    "gpu-anneal",
    cls=ErrorReportingGroup,
    commands=[demo, run, fit, show, compare, plot, export, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def program(debug: bool) -> None:
    """Global optimisation by thousands of simulated-annealing chains."""


def _interrupt_once(*_: Any) -> None:
    # A job often gets the signal twice, itself and through its group; the save must go on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    """Run the command. Batch systems stop a job with SIGTERM, so that saves as Ctrl-C does."""
    signal.signal(signal.SIGTERM, _interrupt_once)
    program(prog_name="gpu-anneal")
