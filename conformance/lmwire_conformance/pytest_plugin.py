"""Three markers and a fixture that run the suite under pytest (docs/conformance.md).

This loads in every pytest run wherever lmwire is installed, so it imports the suite only for
a test that asks for the fixture.
"""

from collections.abc import Callable, Iterator

import pytest

_FIXTURE = "lmwire_check"
_MARKERS = {
    "lmwire_dialect": "(dialect, cases=None): give `lmwire_check` each check of a dialect",
    "lmwire_source": "(make=make_source): give `lmwire_check` each check of a source",
    "lmwire_driver": "(drive=function, timeout=10): give `lmwire_check` each check of a driver",
}


def pytest_configure(config: pytest.Config) -> None:
    for name, description in _MARKERS.items():
        config.addinivalue_line("markers", name + description)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE not in metafunc.fixturenames:
        return
    from lmwire_conformance import suites

    find = metafunc.definition.get_closest_marker
    try:
        if marker := find("lmwire_dialect"):
            here = metafunc.definition.path.parent
            tests = suites.dialect_tests(*marker.args, **marker.kwargs, relative_to=here)
        elif marker := find("lmwire_source"):
            tests = suites.source_tests(*marker.args, **marker.kwargs)
        elif marker := find("lmwire_driver"):
            tests = suites.driver_tests(*marker.args, **marker.kwargs)
        else:
            raise ValueError(f"it needs one of the markers {', '.join(_MARKERS)}")
    except ValueError as error:
        raise pytest.Collector.CollectError(f"{_FIXTURE}: {error}") from None
    params = [pytest.param(test, id=id) for id, test in tests]
    metafunc.parametrize(_FIXTURE, params, indirect=True)


@pytest.fixture
def lmwire_check(request: pytest.FixtureRequest) -> Iterator[Callable[[], None]]:
    """One check. Call it: it fails the test if the check fails, and skips it if unsupported."""
    calls = []
    test: Callable[[], None] = request.param

    def check() -> None:
        calls.append(test)
        test()

    yield check
    if not calls:
        pytest.fail("nothing was checked: the test must call lmwire_check()", pytrace=False)
