"""`lmwire lint`. The checks are imported only when they run, so `--help` stays quick."""

import argparse


def add_command(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "lint",
        help="check a saved response against its wire's contract",
        epilog="Exit status: 0 if it is clean or only warned, 1 if it breaks the contract, "
        "2 if it could not be checked.",
    )
    parser.add_argument("file", metavar="FILE", help="a path, or - for standard input")
    parser.add_argument("--dialect", metavar="D", help="by default, told from the bytes")
    parser.add_argument("--json", action="store_true", help="print a line of JSON a response")
    parser.add_argument("--junit", metavar="FILE", help="write a report in JUnit XML")
    parser.add_argument("--html", metavar="FILE", help="write a report in HTML")
    parser.add_argument("--verbose", action="store_true", help="print every finding in full")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from lmwire_conformance.servers.command import lint_file

    return lint_file(args)
