"""`python -m tools.measurements [NAME...]`."""

import importlib

import click

from tools.measurements import NAMES, store


@click.command(epilog=f"NAME is one of: {', '.join(NAMES)}. The default is all of them.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES), metavar="[NAME]...")
def update_measurements(names: tuple[str, ...]) -> None:
    """Measure the tables of the prose pages, and store the results. Use an idle machine."""
    for name in names or NAMES:
        result = importlib.import_module(f"tools.measurements.{name}").measure()
        click.echo(f"{name}: {'changed' if store.save_result(name, result) else 'unchanged'}")


if __name__ == "__main__":
    update_measurements()
