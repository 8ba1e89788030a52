"""What the commands `run` and `fit` share: the options of a search, and its course."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.paths import overwrite_option
from gpu_anneal.status import Status

NO_POINT_EXIT_CODE = 1
_FAILURES = (Status.NO_FINITE_VALUE, Status.INFEASIBLE, Status.UNBOUNDED, Status.FAILED)

_OPTIONS = (
    overwrite_option,
    click.option("--resume", is_flag=True, help="Continue the output file if it exists."),
    click.option("--chains", type=options.count, help="Number of independent chains."),
    click.option("--seed", "rng", type=int, help="Repeat the run that had this seed."),
    click.option("--maxtime", type=float, metavar="SECONDS", help="Stop after this time."),
    click.option("--maxfun", type=options.count, help="Stop before exceeding these evaluations."),
    click.option(
        "--device", type=options.device, help="auto, cpu, gpu, or GPU numbers such as 0,1."
    ),
    click.option(
        "--workers", type=int, metavar="N", help="Processes for a black box; -1 for all cores."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
    click.option(
        "--dtype", type=click.Choice(["float64", "float32"]), help="Precision of the search."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress bar."),
)


def search_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of every search to a command. All but `--json` are for `searched`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def searched(search: Callable[..., Any], arguments: dict[str, Any], as_json: bool) -> Any:
    """Return `search(**arguments)`. If an exception ends it, print what it had found."""
    from gpu_anneal.cli.report import print_partial_outcome

    keywords = dict(arguments)
    if keywords.pop("quiet"):
        keywords["disp"] = False
    with ExitStack() as stack:
        if scheduler := keywords.pop("scheduler", None):
            keywords["client"] = stack.enter_context(_dask_client(scheduler))
        try:
            return search(**keywords)
        except BaseException as error:
            # An exception that ends a search, Ctrl-C included, carries what had been found.
            if isinstance(found := getattr(error, "result", None), ga.Result):
                print_partial_outcome(found, as_json=as_json, out=keywords.get("out"))
            raise


def exit_unless_found(result: Any) -> None:
    """Exit with an error unless at least one cell ended at a finite, feasible point."""
    import numpy as np

    if np.isin(result.status, _FAILURES).all():
        raise click.exceptions.Exit(NO_POINT_EXIT_CODE)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise click.ClickException(
            "--scheduler needs Dask: install gpu-anneal with its `cluster` extra"
        ) from None
    return Client(address)
