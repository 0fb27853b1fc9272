"""A constraint is in the schema and enforced, or its type is refused."""

from dataclasses import dataclass, make_dataclass
from datetime import datetime
from typing import Annotated, Generic, NamedTuple, NewType, TypeVar

import msgspec
import pytest

from lmwire import Config, FunctionTool, ToolCallPart

pydantic = pytest.importorskip("pydantic")
marks = pytest.importorskip("annotated_types")
jsonschema = pytest.importorskip("jsonschema")
extensions = pytest.importorskip("typing_extensions")

T = TypeVar("T")


@dataclass
class Box(Generic[T]):
    x: T


def taking(hint):
    def tool(value: hint):
        """A tool."""

    return tool


CONSTRAINTS = [
    (pydantic.PositiveFloat, 1.5, -1.5),
    (pydantic.conint(le=10), 10, 11),
    (pydantic.constr(pattern="^a"), "ab", "b"),
    (pydantic.conlist(int, max_length=1), [1], [1, 2]),
    (pydantic.condecimal(gt=0), 1, -1),
    (Annotated[int, pydantic.Field(lt=3)], 2, 3),
    (Annotated[int, marks.Gt(0)], 1, 0),
    (Annotated[str, marks.Len(1, 2)], "ab", "abc"),
    (Annotated[int, msgspec.Meta(ge=1)], 1, 0),
]
PLACES = {
    "bare": (lambda h: h, lambda v: v),
    "optional": (lambda h: h | None, lambda v: v),
    "list": (lambda h: list[h], lambda v: [v]),
    "dict": (lambda h: dict[str, h], lambda v: {"x": v}),
    "dataclass": (lambda h: make_dataclass("D", [("x", h)]), lambda v: {"x": v}),
    "generic": (lambda h: list[Box[h]], lambda v: [{"x": v}]),
    "typed dict": (lambda h: extensions.TypedDict("D", {"x": h}), lambda v: {"x": v}),
    "named tuple": (lambda h: NamedTuple("N", [("x", h)]), lambda v: [v]),
    "new type": (lambda h: NewType("N", h), lambda v: v),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("hint", "good", "bad"), CONSTRAINTS)
def test_a_constraint_holds_wherever_it_stands(place, hint, good, bad):
    wrap_type, wrap = PLACES[place]
    tool = taking(wrap_type(hint))
    judge = jsonschema.Draft202012Validator(FunctionTool.from_function(tool).parameters)
    assert judge.is_valid({"value": wrap(good)})
    assert not judge.is_valid({"value": wrap(bad)})
    assert "value" in ToolCallPart("c", "tool", {"value": wrap(good)}).arguments_for(tool)
    with pytest.raises(ValueError, match="do not fit"):
        ToolCallPart("c", "tool", {"value": wrap(bad)}).arguments_for(tool)


def test_a_field_as_a_dataclass_default_holds_and_descriptions_stay():
    @dataclass
    class Order:
        city: Annotated[str, "The city"]
        size: int = pydantic.Field(gt=0)

    fields = Config(response_format=Order).response_format["schema"]["properties"]
    assert fields["city"]["description"] == "The city"
    assert fields["size"]["exclusiveMinimum"] == 0
    with pytest.raises(ValueError, match="greater than 0"):
        ToolCallPart("c", "t", {"city": "Oslo", "size": 0}).parse_input(Order)


class Range:
    min = 1


META = Annotated[int, msgspec.Meta(gt=0)]
MODEL_WITH_META = pydantic.create_model("M", x=(META, ...))


@pytest.mark.parametrize(
    "hint",
    [
        msgspec.defstruct("S", [("x", pydantic.PositiveInt)]),
        tuple[META, pydantic.PositiveInt],
        MODEL_WITH_META,
        make_dataclass("D", [("x", MODEL_WITH_META)]),
        Annotated[datetime, marks.Timezone(None)],
        list[Annotated[int, Range()]],
    ],
)
def test_a_constraint_that_would_be_lost_is_refused(hint):
    with pytest.raises(TypeError, match=r"Meta|Field"):
        FunctionTool.from_function(taking(hint))


def test_a_marker_that_constrains_nothing_is_passed_over():
    tool = FunctionTool.from_function(taking(Annotated[int, {"unit": "m"}, object()]))
    assert tool.parameters["properties"]["value"] == {"type": "integer"}
