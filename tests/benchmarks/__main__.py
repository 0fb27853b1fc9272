"""python -m tests.benchmarks [TABLE...]: lmwire beside its peers, as Markdown."""

import argparse
from pathlib import Path

from tests.benchmarks import (
    chart,
    detectors,
    driving,
    gateway,
    guards,
    masking,
    others,
    pace,
    peers,
    reading,
    translating,
    under_sdk,
)
from tests.benchmarks.measure import measure

TABLES = (
    pace.TABLES
    | reading.TABLES
    | driving.TABLES
    | others.TABLES
    | translating.TABLES
    | guards.TABLES
    | detectors.TABLES
    | masking.TABLES
    | gateway.TABLES
    | under_sdk.TABLES
)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def line(name, times):
    (_, ours), *rest = times.items()
    theirs = ", ".join(f"{peer} {figure(time)} (**{time / ours:.1f}x**)" for peer, time in rest)
    return f"| {name} | {figure(ours)} | {theirs} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--chart", type=Path, help="draw the table `frames` into this SVG file")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(unknown)}")
    for key in args.tables or TABLES:
        title, rows = TABLES[key]
        print(f"### {title}\n\n| | lmwire | Peers, and their time over lmwire's |\n|---|--:|---|")
        results = {}
        for row in rows():
            results[row.name] = measure(row, args.rounds)
            print(line(row.name, results[row.name]), flush=True)
        print()
        if key == "frames" and args.chart:
            args.chart.write_text(chart.draw({d: results[d] for d in peers.LM15_DIALECTS}), "utf-8")


if __name__ == "__main__":
    main()
