"""The one path from results to text, JSON, JUnit and HTML.

A kind of subject makes a `Run` and hands its `Result`s to a `Report`, which does the rest.
Whatever a subject, a server or a case file said is shown as text, and never obeyed.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lmwire_conformance.reports import data, page, terminal
from lmwire_conformance.reports.results import Result, Run, overall


class Layout(NamedTuple):
    """How results are arranged as text and as JSON. JUnit and HTML are the same for all."""

    # It takes the run, its results as they come, and whether to be verbose. It must read them all.
    show: Callable[[Run, Iterator[Result], bool], None]
    as_json: Callable[[list[Run]], str] = data.as_json


BY_RULE = Layout(terminal.show_by_rule)  # for many quick checks, as of a dialect or a client
BY_PROBE = Layout(terminal.show_probes, data.probes_as_json)
BY_RESPONSE = Layout(terminal.show_responses, data.responses_as_json)
BY_EVENT = Layout(terminal.show_trace)


class Report:
    """The runs of one command. With `quiet`, no text is printed."""

    def __init__(
        self, layout: Layout = BY_RULE, verbose: bool = False, quiet: bool = False
    ) -> None:
        self._layout, self._verbose, self._quiet = layout, verbose, quiet
        self.runs: list[Run] = []

    def add(self, run: Run, results: Iterable[Result]) -> None:
        """Fill `run` with the results. Give a generator, and progress is shown as it goes."""

        def recorded() -> Iterator[Result]:
            for result in results:
                run.results.append(result)
                yield result

        self.runs.append(run)
        if self._quiet:
            run.results += results
        else:
            self._layout.show(run, recorded(), self._verbose)

    @property
    def exit_status(self) -> int:
        """1 if a rule is broken, and otherwise 0."""
        return int(any(overall(run.on_rules) == "fail" for run in self.runs))

    def as_json(self) -> str:
        return self._layout.as_json(self.runs)

    def write(
        self, *, json: str | None = None, junit: str | None = None, html: str | None = None
    ) -> None:
        """Write each form that is given a path."""
        if json:
            write_file(json, self.as_json().encode())
        if junit:
            write_file(junit, data.as_junit(self.runs).encode())
        if html:
            write_file(html, page.as_html(self.runs).encode())


def write_file(path: str | Path, content: bytes) -> None:
    """Also makes its folder."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)
