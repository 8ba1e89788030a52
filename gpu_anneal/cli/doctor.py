"""The command `doctor`, which checks the GPU and the C compiler."""

import platform

import click

from gpu_anneal._version import __version__
from gpu_anneal.results.text import printable


@click.command()
def doctor() -> None:
    """Say what works on this machine, and how to fix the rest."""
    from gpu_anneal.backends.probe import compiler_status, gpu_status

    click.echo(
        f"gpu-anneal {__version__}, Python {platform.python_version()}, {platform.platform()}"
    )
    gpu, compiler = gpu_status(), compiler_status()
    for part, status in (("GPU", gpu), ("C compiler", compiler)):
        verdict = click.style("works", "green") if status.works else click.style("unusable", "red")
        click.echo(f"{part}: {verdict}, {printable(status.detail)}")
        if not status.works and status.remedy:
            click.echo(f"  To fix: {status.remedy}")
    cpu_backend = "native" if compiler.works else "numpy"
    backend = "cuda" if gpu.works else cpu_backend
    click.echo(f"Runs use the {backend} backend by default.")
