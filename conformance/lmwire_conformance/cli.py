"""`lmwire conform`. The suite itself is imported only when it runs, so `--help` stays quick."""

import argparse


def add_command(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "conform",
        help="check lmwire, a dialect, a client library, a driver or a server against the rules",
        epilog="Exit status: 0 if nothing fails, 1 if a check fails, 2 if nothing was checked.",
    )
    repeatable = {
        "--subject": ("COMMAND", "a program that speaks the vet protocol, or lmwire (the default)"),
        "--client": (
            "NAME_OR_COMMAND",
            "a client to serve the cases to: a command, a shim FILE.py, or one of openai, "
            "anthropic, litellm, pydantic-ai, vercel and lmwire, with @FOLDER if it is "
            "installed elsewhere",
        ),
        "--driver": ("FILE[:FUNCTION]", "a Python function that runs a driver, by default `drive`"),
        "--cases": ("DIR", "add a folder of cases"),
        "--rule": ("ID", "only this rule, such as MAP-9"),
        "--dialect": ("NAME", "only this dialect"),
        "--case": ("ID", "only the check with this id, in which * matches anything"),
        "--skip": ("ID", "leave out the check with this id, in which * matches anything"),
    }
    for flag, (name, help) in repeatable.items():
        parser.add_argument(
            flag, metavar=name, action="append", default=[], help=f"{help}; repeatable"
        )
    for flag, form in {"--json": "JSON", "--junit": "JUnit XML", "--html": "HTML"}.items():
        parser.add_argument(flag, metavar="FILE", help=f"write a report in {form}")
    parser.add_argument("--server", metavar="URL", help="probe this server, in each --dialect")
    parser.add_argument("--model", metavar="M", help="the model to ask --server for")
    parser.add_argument("--key-from", metavar="VARIABLE", help="send --server this as the key")
    parser.add_argument(
        "--save",
        metavar="PATH",
        help="write the bytes that one --case sent, or fill this folder with --server's replies",
    )
    parser.add_argument("--list", action="store_true", help="print the checks' ids and run none")
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_seconds,
        help="for one reply (default: 10, or 120 with --server)",
    )
    parser.add_argument(
        "--trace",
        metavar="FILE",
        help="only check these canonical events, one a line; - for standard input",
    )
    parser.add_argument("--verbose", action="store_true", help="print every failure in full")
    parser.set_defaults(run=_run)


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= 86400:
        raise argparse.ArgumentTypeError("give more than 0 seconds and at most a day")
    return seconds


def _run(args: argparse.Namespace) -> int:
    from lmwire_conformance.command import conform

    return conform(args)
