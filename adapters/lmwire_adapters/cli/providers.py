"""`lmwire providers`: each provider's name, and where this environment would send its requests."""

import argparse

from lmwire import NotConfiguredError, Provider, get_provider, provider_names
from lmwire_adapters.cli.options import Commands
from lmwire_adapters.cli.show import printable
from lmwire_adapters.sources.endpoint import chosen_address, own_address, variable


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser("providers", help="list the providers, their keys and addresses")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    table = [("PROVIDER", "DIALECT", "KEY", "ADDRESS")]
    for name in provider_names():
        row = get_provider(name)
        table.append((name, row.dialect, _key(row), _address(row)))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print(printable("  ".join(map(str.ljust, cells, widths)).rstrip()))


def _key(row: Provider) -> str:
    """The variable that is in use, or else the first one to set. Never its value."""
    for name in row.key_variables + row.variables.tokens:
        if variable([name]):
            return f"{name} (set)"
    return row.key_variables[0] if row.key_variables else "-"


def _address(row: Provider) -> str:
    try:
        url = chosen_address(row) or own_address(row)
    except NotConfiguredError as error:
        return f"({error})"
    # The user's name and the query are left out, since either may hold a credential.
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
