"""python -m tests.benchmarks [TABLE...]: lmwire beside its peers, as Markdown."""

import argparse

from tests.benchmarks import driving, others, reading
from tests.benchmarks.measure import measure

TABLES = reading.TABLES | driving.TABLES | others.TABLES


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rounds", type=int, default=25)
    args = parser.parse_args()
    for key in args.tables or TABLES:
        title, rows = TABLES[key]
        print(f"### {title}\n\n| | lmwire | Peers, and their time over lmwire's |\n|---|--:|---|")
        for row in rows():
            times = measure(row, args.rounds)
            ours = times.pop("lmwire")
            others = (
                f"{name} {figure(time)} (**{time / ours:.1f}x**)" for name, time in times.items()
            )
            print(f"| {row.name} | {figure(ours)} | {', '.join(others)} |", flush=True)
        print()


if __name__ == "__main__":
    main()
