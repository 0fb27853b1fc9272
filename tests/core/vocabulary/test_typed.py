"""JSON as the caller's own type, whichever library made the type."""

import dataclasses
import datetime
import subprocess
import sys
from typing import Annotated, Literal, TypedDict

import msgspec
import pytest

from lmwire import DecodesAs
from lmwire.vocabulary.typed import convert, decode_json
from tests.support import chat_reads, chunk, run, sse

pydantic = pytest.importorskip("pydantic")


class Model(pydantic.BaseModel, extra="forbid"):
    height: int
    notes: dict[str, int] | None = None


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


Pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
FIELDS = [("height", int)]
KINDS = [
    Model,
    dataclasses.make_dataclass("Plain", FIELDS),
    pydantic.dataclasses.dataclass(dataclasses.make_dataclass("Checked", FIELDS)),
    msgspec.defstruct("Struct", FIELDS),
    TypedDict("Keys", dict(FIELDS)),
]


def judged(kind, text):
    return run("openai_chat", chat_reads(text), requirements=[DecodesAs(kind)])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_type_takes_what_fits_and_says_where_the_rest_does_not(kind):
    assert judged(kind, '{"height": 3}').response.parse_json(kind) == kind(height=3)
    assert convert([{"height": 3}], list[kind]) == [kind(height=3)]
    assert judged(kind, '{"height": "high"}').error.message.endswith("at `$.height`")


def test_a_model_may_be_inside_another_kind_of_type():
    outer = dataclasses.make_dataclass("Outer", [("tide", Model)])
    assert decode_json('{"tide": {"height": 3}}', outer) == outer(Model(height=3))
    assert decode_json('{"kind": "dog"}', Pet) == Dog(kind="dog")


def test_a_strict_model_takes_plain_data_as_it_would_take_json():
    class Day(pydantic.BaseModel, strict=True):
        on: datetime.date

    assert convert({"on": "2026-01-02"}, Day).on == datetime.date(2026, 1, 2)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Model, '{"height": "hidden"}'),
        (Model, '{"height": 1, "hidden": 1}'),
        (Model, '{"height": 1, "notes": {"hidden": "x"}}'),
        (Model, "hidden"),
        (Pet, '{"kind": "hidden"}'),
    ],
)
def test_an_error_does_not_quote_the_json(kind, text):
    with pytest.raises(ValueError) as caught:
        decode_json(text, kind)
    assert "hidden" not in f"{caught.value} {caught.value.__context__}"


def test_a_type_that_nothing_decodes_as_is_the_callers_mistake():
    with pytest.raises(TypeError, match="dataclass"):
        DecodesAs(type("Bare", (), {}))


def test_a_turn_that_only_calls_tools_passes():
    call = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
    body = sse(chunk("tool_calls", tool_calls=[call]))
    assert run("openai_chat", body, requirements=[DecodesAs(Model)])[0].state == "done"


def test_pydantic_is_not_imported_for_other_types():
    program = "import sys, lmwire; lmwire.DecodesAs(list[int]); sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
