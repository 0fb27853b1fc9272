"""What a user meets in an editor, in `help()` and on the reference page."""

import ast
import inspect
import pydoc
import typing
from importlib import import_module

import pytest

from tests import reference
from tests.support import ROOT


def public_objects():
    """Each public name, and each public member of a public class, with its definition."""
    for home, name in reference.exports():
        value = getattr(import_module(home), name)
        found = reference.definition(home, name)
        yield name, value, found
        if isinstance(found.node, ast.ClassDef):
            for key, member in reference.members(value).items():
                if isinstance(member.node, reference.FUNCTIONS):
                    yield f"{name}.{key}", getattr(value, key), member


def annotations_of(value):
    value = getattr(value, "fget", None) or getattr(value, "func", value)  # a property's function
    if inspect.isroutine(value):
        return list(typing.get_type_hints(value).values())
    if inspect.isclass(value):
        shown = reference.members(value)
        return [hint for name, hint in typing.get_type_hints(value).items() if name in shown]
    return [value]  # an alias


def classes_in(hint):
    if inspect.isclass(hint):
        yield hint
    for inner in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(inner)


def test_every_public_name_has_a_docstring():
    lacking = [
        f"{found.module}: {name}"
        for name, _, found in public_objects()
        if not found.docstring and not name.endswith(".__init__")
    ]
    assert lacking == []


def test_annotations_resolve_and_name_only_exported_types():
    hidden = {
        f"{name} uses {kind.__module__}.{kind.__name__}"
        for name, value, _ in public_objects()
        for kind in classes_in(annotations_of(value))
        if kind.__module__.startswith("lmwire") and not reference.is_public(kind)
    }
    assert sorted(hidden) == []


@pytest.mark.parametrize("name", reference.MODULES)
def test_help_describes_the_module(name):
    module = import_module(name)
    text = pydoc.render_doc(module, renderer=pydoc.plaintext)
    assert [each for each in module.__all__ if each not in text] == []
    assert set(typing.get_type_hints(module)) == set(inspect.get_annotations(module))


def test_the_reference_page_indexes_every_name():
    page = reference.render()
    for _, name in reference.exports():
        assert f"\n### {name}\n" in page
        assert f"[{name}](#{name.lower()}" in page


def test_the_reference_page_is_up_to_date():
    saved = (ROOT / "docs/reference.md").read_text("utf-8")
    assert saved.strip() == reference.render().strip(), "see Generated files in CONTRIBUTING.md"
