"""Public names whose modules are imported on first use (PEP 562)."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module


def lazy_names(
    namespace: dict[str, object], names_by_module: Mapping[str, Iterable[str]]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and the `__dir__` of the module whose globals are `namespace`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(homes[name]), name)
        return namespace[name]

    def list_names() -> list[str]:
        return sorted({*namespace, *homes})

    return get, list_names
