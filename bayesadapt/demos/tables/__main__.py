"""Remake the demos' tables in place."""

import click

from bayesadapt import demos
from bayesadapt.demos import tables

_MAKERS = {name: make for name in demos.NAMES if (make := demos.load(name).tabulate)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_MAKERS)))
def main(names: tuple[str, ...]) -> None:
    """Recompute the tables of these demos; by default all."""
    for name in names or _MAKERS:
        click.echo(f"Wrote {tables.write(name, _MAKERS[name]())}")


if __name__ == "__main__":
    main(prog_name=tables.COMMAND)
