"""The command `fit`, which fits an equation to the columns of a table."""

from pathlib import Path
from typing import Any

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.files import save_table
from gpu_anneal.cli.paths import EXISTING_FILE, FILE, unused_path
from gpu_anneal.cli.searching import exit_unless_found, search_options, searched


@click.command()
@click.argument("table", type=EXISTING_FILE)
@click.argument("equation")
@click.option("--by", multiple=True, metavar="COLUMN", help="Fit the rows of each label apart.")
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=LOW:HIGH",
    callback=options.variables,
    help="The bounds of a parameter. NAME alone only says that it is one.",
)
@click.option(
    "--p0",
    type=options.start,
    metavar="[NAME=]A,...|FILE",
    help="A hint for the parameters, or an earlier fit.",
)
@click.option("--sigma", metavar="COLUMN", help="The standard deviation of each value.")
@click.option("--absolute-sigma", is_flag=True, help="Take --sigma as the true size of the noise.")
@click.option("--loss", default="linear", help="Or soft_l1, huber, cauchy or arctan, for outliers.")
@click.option("--f-scale", default=1.0, help="The residual from which such a loss discounts it.")
@click.option(
    "--nan-policy",
    type=click.Choice(["raise", "omit"]),
    default="raise",
    help="With omit, rows that lack a value are left out.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="The table's decimal mark.")
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each fit as CSV.")
@click.option("-o", "--out", type=FILE, help="An HDF5 or a .csv file.  [default: a new name]")
@search_options
def fit(
    table: Path,
    equation: str,
    by: tuple[str, ...],
    variables: dict[str, tuple[float, float]],
    sigma: str | None,
    decimal: str | None,
    out: Path | None,
    as_csv: bool,
    as_json: bool,
    **keywords: Any,
) -> None:
    """Fit EQUATION to the columns of TABLE, a CSV file, and save the result.

    Names that are columns are data, and the others are parameters:

    \b
      gpu-anneal fit levels.csv "level = a*exp(-k*time) + c"
      gpu-anneal fit levels.csv "level = a*exp(-k*time)" --by subject --var k=0: -o fits.csv
    """
    from gpu_anneal.cli.equation import fit_arguments
    from gpu_anneal.cli.report import print_outcome
    from gpu_anneal.cli.table_file import TableFile
    from gpu_anneal.results.output import claim_output

    writes_csv = out is not None and out.suffix.lower() == ".csv"
    if keywords["resume"] and (out is None or writes_csv):
        raise click.UsageError("--resume needs -o, the HDF5 file to continue")
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both")
    if out is not None and out.exists() and out.samefile(table):
        raise click.UsageError(f"-o would replace the table {table}: choose another name")
    if out is not None and writes_csv:
        with claim_output(out, overwrite=keywords["overwrite"]):
            pass  # so that a file that cannot be written costs no search
    elif out is None and not as_csv:
        out = unused_path(table.stem, ".h5")

    arguments = fit_arguments(TableFile(table, decimal), equation, variables, sigma, by)
    arguments |= {key: value for key, value in keywords.items() if value is not None}
    arguments["out"] = None if writes_csv else out
    try:
        result = searched(ga.fit, arguments, as_json)
    except ValueError as error:
        error.args = (str(error).replace('nan_policy="omit"', "--nan-policy omit"),)
        raise
    if as_csv:
        save_table(result, "params", None, overwrite=False)
    else:
        print_outcome(result, as_json=as_json, saved=arguments["out"])
    if writes_csv:
        save_table(result, "params", out, keywords["overwrite"], on_stderr=as_json or as_csv)
    exit_unless_found(result)
