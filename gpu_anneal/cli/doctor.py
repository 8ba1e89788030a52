"""The command `doctor`, which checks the GPU and the C compiler, and compares their speed."""

import platform

import click

from gpu_anneal._version import __version__
from gpu_anneal.results.text import printable


@click.command()
@click.option(
    "--benchmark",
    is_flag=True,
    help="Solve some examples on each device, and compare the answers. Takes about a minute.",
)
def doctor(benchmark: bool) -> None:
    """Say what works on this machine, how to fix the rest, and where runs would go."""
    from gpu_anneal.backends import probe, usable_cores
    from gpu_anneal.cli import device_timing

    click.echo(
        f"gpu-anneal {__version__}, Python {platform.python_version()}, {platform.platform()}, "
        f"{usable_cores()} CPU cores"
    )
    gpu, compiler = probe.gpu_status(), probe.compiler_status()
    for part, status in (("GPU", gpu), ("C compiler", compiler)):
        verdict = click.style("works", "green") if status.works else click.style("unusable", "red")
        click.echo(f"{part}: {verdict}, {printable(status.detail)}")
        if not status.works and status.remedy:
            click.echo(f"  To fix: {status.remedy}")
    if gpu.works:
        device_timing.print_choices(probe.read_card(None))
    else:
        click.echo(f"Runs use the {'native' if compiler.works else 'numpy'} backend.")
    if benchmark and not device_timing.print_benchmark(["cpu", "gpu"] if gpu.works else ["cpu"]):
        raise click.ClickException("The devices disagree. Please report this, with all the above.")
