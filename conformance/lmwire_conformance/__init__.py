"""The conformance suite (docs/conformance.md and docs/checking-servers.md).

Each kind of subject has its own checks, and all of them hand their results to `reports/`.

    dialects/    a dialect, or any library that speaks the vet protocol
    clients/     a client library, as a black box
    drivers/     a driver, on any event loop
    servers/     a live server, or a response that it sent
    sources.py   a source, under pytest
    trace.py     a list of canonical events

    cases/       the rules, the built-in cases, and the bytes of each wire
    checks.py    a question about a case, and the filters that choose among them
    harness.py   the child process and the loopback server that checks talk through
    reports/     the one result type, and its path to text, JSON, JUnit and HTML

The ways in are `cli.py` with `command.py`, and `pytest_plugin.py` with `suites.py`. `vet.py` is
lmwire's own side of the vet protocol, and `strategies.py` is for users' property tests.

Nothing is imported here, because pytest loads this package's plugin in every run.
"""
