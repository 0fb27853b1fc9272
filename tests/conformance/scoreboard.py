"""Installs the newest releases, runs the suite on them, and rewrites the scoreboard's tables.

    python -m tests.conformance.scoreboard FOLDER [ROW ...] [--server URL --model NAME]

FOLDER keeps each library's environment and each row's report, so that a row can be run again alone.
"""

import argparse
import json
import re
import shlex
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from lmwire_conformance.clients.client import SHIMS
from tests.support import ROOT

PAGE = ROOT / "docs/scoreboard.md"
LMWIRE = [sys.executable, "-m", "lmwire_adapters"]
PACKAGES = {name: needs.split() for name, (_, needs) in SHIMS.items() if name != "lmwire"}
PACKAGES["lm15"] = ["lm15"]
VET = ("lmwire-vet", "lm15")
SERVERS = {
    "llama.cpp": ("openai_chat", "openai_responses", "anthropic"),
    "gateway": ("openai_chat", "openai_responses", "anthropic", "gemini"),
}
ROWS = (*SHIMS, *VET, *SERVERS)
NAMES = {"vercel": "Vercel AI SDK", "lmwire-vet": "lmwire", "gateway": "lmwire gateway"}
WIRES = {
    "openai_chat": "Chat",
    "openai_responses": "Responses",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "bedrock": "Bedrock",
    "ollama": "Ollama",
    "gemini_interactions": "Interactions",
    "bedrock_anthropic": "InvokeModel",
}
GRADES = ("right", "loud failure", "silently wrong")

# Installing and running


def install(row, folder):
    """Each library has an environment of its own, so that none holds another's release back."""
    home = folder / row
    if row == "vercel":
        newest = [f"{package}@latest" for package in PACKAGES[row]]
        subprocess.run(["npm", "install", "--engine-strict", "--prefix", home, *newest], check=True)
        return
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", home], check=True)
    upgrade = ["pip", "install", "--upgrade", "--python", home, *PACKAGES[row]]
    subprocess.run([*uv, *upgrade], check=True)


def run(row, folder, server, model):
    if row == "llama.cpp":
        probe(row, folder, server, model)
    elif row == "gateway":
        with gateway(f"{server}/v1") as url:
            probe(row, folder, url, model)
    elif row == "lmwire-vet":
        conform(folder / row)
    elif row == "lm15":
        command = shlex.join([str(folder / "lm15/bin/python"), "-m", "lm15.vet"])
        conform(folder / row, "--subject", command)
    elif row == "lmwire":
        conform(folder / row, "--client", row)
    else:
        conform(folder / row, "--client", f"{row}@{folder / row}")


def probe(row, folder, url, model):
    for dialect in SERVERS[row]:
        base = f"{url}/v1" if dialect.startswith("openai") else url
        stem = folder / f"{row}-{dialect}"
        conform(stem, "--server", base, "--dialect", dialect, "--model", model, "--save", stem)


def conform(stem, *options):
    """Keeps the report as STEM.json, and what was printed as STEM.txt."""
    print(stem.name, flush=True)
    report = Path(f"{stem}.json")
    report.unlink(missing_ok=True)  # an old report must not pass for this run's
    command = [*LMWIRE, "conform", "--verbose", "--timeout", "120", "--json", report, *options]
    with open(f"{stem}.txt", "wb") as text:
        status = subprocess.run(command, stdout=text).returncode
    if status not in (0, 1) or not report.exists():
        sys.exit(f"{stem.name} was not checked")


@contextmanager
def gateway(upstream):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    options = ["openai_chat", "--base-url", upstream, "--port", str(address[1])]
    with subprocess.Popen([*LMWIRE, "gateway", *options]) as process:
        try:
            while not _is_listening(address):
                if process.poll() is not None:
                    sys.exit("the gateway did not start")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            process.terminate()


def _is_listening(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


# From reports to the rows of tables. Each function raises FileNotFoundError if it lacks a report.


def read(folder, stem):
    return json.loads((folder / f"{stem}.json").read_text("utf-8"))


def subject(folder, row):
    return read(folder, row)["subjects"][0]


def clients(folder):
    for row in SHIMS:
        report = subject(folder, row)
        spoken = {each["dialect"] for each in report["checks"] if each["verdict"] != "unsupported"}
        totals = [report["totals"][grade] for grade in GRADES]
        tolerance = ", ".join(str(report["tolerance"][grade]) for grade in GRADES)
        yield [NAMES.get(row, row), report["version"], _wires(spoken), *totals, tolerance]


def failures(folder, on_tolerance):
    """A row for each case: who fails it loudly, and who silently."""
    failed = defaultdict(lambda: defaultdict(set))
    for row in SHIMS:
        for check in subject(folder, row)["checks"]:
            if check["verdict"] in GRADES[1:] and (check["rule"] == "TOLERANCE") == on_tolerance:
                case = check["id"].split("/", 2)[2]
                failed[case][check["verdict"], NAMES.get(row, row)].add(check["dialect"])
    for case, found in sorted(failed.items()):
        yield [f"`{case}`", _who(found, "loud failure"), _who(found, "silently wrong")]


def _who(found, wanted):
    named = [f"{name} ({_wires(on)})" for (grade, name), on in found.items() if grade == wanted]
    return ", ".join(named)


def _wires(dialects):
    if dialects == set(WIRES):
        return "All"
    return ", ".join(WIRES[dialect] for dialect in sorted(dialects, key=list(WIRES).index))


def servers(folder):
    for row, dialects in SERVERS.items():
        for dialect in dialects:
            counts = Counter(each["verdict"] for each in read(folder, f"{row}-{dialect}")["probes"])
            totals = [counts[verdict] for verdict in ("pass", "fail", "not shown")]
            yield [NAMES.get(row, row), WIRES[dialect], *totals]


def subjects(folder):
    for row in VET:
        report = subject(folder, row)
        release = report["version"] or version("lmwire")
        yield [f"{NAMES.get(row, row)} {release}", *report["totals"].values()]


def lm15_rules(folder):
    report = read(folder, "lm15")
    checks = report["subjects"][0]["checks"]
    counts = Counter(check["rule"] for check in checks if check["verdict"] == "fail")
    return [[rule, counts[rule]] for rule in report["rules"] if counts[rule]]


TABLES = {
    "clients": clients,
    "failures": lambda folder: failures(folder, on_tolerance=False),
    "tolerance": lambda folder: failures(folder, on_tolerance=True),
    "servers": servers,
    "subjects": subjects,
    "lm15": lm15_rules,
}


def rewritten(page, name, rows):
    """The page with new rows in the table under `<!-- NAME -->`.

    A table with one more column than the rows has a written note there, which stays with its row.
    """
    table = re.search(rf"<!-- {name} -->\n+(\|.*\n)\|.*\n((?:\|.*\n)*)", page)
    old = {cells[0]: cells for cells in map(_cells, table[2].splitlines())}
    lines = []
    for row in rows:
        cells = list(map(str, row))
        if len(cells) < len(_cells(table[1])):
            *before, note = old.get(cells[0], [""])
            if before != cells:
                print(f"Check the note on {cells[0]}, whose results have changed.")
            cells.append(note)
        lines.append(f"| {' | '.join(cells)} |\n".replace("|  |", "| |"))
    return page[: table.start(2)] + "".join(lines) + page[table.end(2) :]


def _cells(line):
    return [cell.strip() for cell in line.strip()[1:-1].split("|")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="for the environments and the reports")
    parser.add_argument("rows", nargs="*", help=f"only these of: {', '.join(ROWS)}")
    parser.add_argument("--server", metavar="URL", help="a running llama.cpp, without /v1")
    parser.add_argument("--model", default="smol", help="the model to ask it for")
    parser.add_argument("--only", choices=["install", "run", "tables"], help="take just this step")
    args = parser.parse_args()
    rows = args.rows or [row for row in ROWS if args.server or row not in SERVERS]
    for row in rows:
        if row not in ROWS or (row in SERVERS and not args.server):
            parser.error(f"{row} is not a row, or needs --server")
    folder = args.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for row in rows:
        if row in PACKAGES and args.only in (None, "install"):
            install(row, folder)
        if args.only in (None, "run"):
            run(row, folder, args.server, args.model)
    if args.only != "install":
        write_tables(folder)


def write_tables(folder):
    page = PAGE.read_text("utf-8")
    for name, rows_of in TABLES.items():
        try:
            page = rewritten(page, name, list(rows_of(folder)))
        except FileNotFoundError as error:
            print(f"The table {name!r} stays as it was, for want of {error.filename}.")
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
