"""`derive families`."""

import click

from derive.cli import console
lazy from derive.rendering.families import format_families, format_family


@click.command()
@click.argument("name", required=False)
def families(name: str | None) -> None:
    """List the families of distributions, or show one."""
    screen = console.get_screen()
    console.emit(format_family(name, screen) if name else format_families(screen))
