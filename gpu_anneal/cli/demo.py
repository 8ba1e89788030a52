"""The command `demo`, which anneals a small example by the classic rule."""

from pathlib import Path

import click

import gpu_anneal as ga
from gpu_anneal.cli import options
from gpu_anneal.cli.files import save_figure
from gpu_anneal.cli.paths import FILE, announce_saved, overwrite_option, unused_path

FORMULA = "20 + x^2 + y^2 - 10*(cos(2*pi*x) + cos(2*pi*y))"
BOUNDS = {"x": (0.0, 0.1), "y": (0.0, 0.1)}


@click.command()
@click.option("--chains", type=options.count, default="4096", show_default=True)
@click.option("--seed", type=int, help="Repeat the run that had this seed.")
@click.option("-o", "--out", type=FILE, help="The HDF5 file.  [default: a new name]")
@overwrite_option
def demo(chains: int, seed: int | None, out: Path | None, overwrite: bool) -> None:
    """Run the classic example and draw its two figures."""
    from gpu_anneal.cli.report import format_point, print_result
    from gpu_anneal.problem.formula import parse_formula

    out = out or unused_path("demo", ".h5")
    click.echo(f"Minimising {FORMULA} on [0, 0.1]^2 by the classic rule\n")
    result = ga.minimize(
        parse_formula(FORMULA, list(BOUNDS)),
        BOUNDS,
        method="classic",
        chains=chains,
        rng=seed,
        out=out,
        overwrite=overwrite,
    )
    print_result(result, None, as_json=False, file=out)
    final = result.chains
    click.echo("Chain 0, which the figures follow:")
    click.echo(f"  best point {format_point(final.x[0])}, value {final.fun[0]:.6g}")
    click.echo(f"  last point {format_point(final.last_x[0])}, value {final.last_fun[0]:.6g}\n")
    announce_saved(out)
    for kind in ("surface", "path"):
        stem = str(out.with_name(f"{out.stem}-{kind}"))
        figure = Path(f"{stem}.png") if overwrite else unused_path(stem, ".png")
        save_figure(result, kind, figure, overwrite=overwrite)
