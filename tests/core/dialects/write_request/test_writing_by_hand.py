"""Schemas from types and functions, shorthands, and typed arguments."""

import datetime
import enum
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
import pytest

import lmwire as lm
from lmwire import Config, FunctionTool, ImagePart, Message, ToolCallPart, from_dict, to_dict

pydantic = pytest.importorskip("pydantic")
HI = [Message.user("hi")]


class Unit(enum.Enum):
    CELSIUS = "c"
    FAHRENHEIT = "f"


@dataclass
class AsDataclass:
    city: str
    days: int = 1


class AsStruct(msgspec.Struct):
    city: str
    days: int = 1


class AsTypedDict(TypedDict):
    city: str
    days: NotRequired[int]


class AsModel(pydantic.BaseModel):
    city: str
    days: int = 1


class Trip(pydantic.BaseModel):
    title: str
    stops: list[AsModel]
    then: "Trip | None" = None


@dataclass
class Tree:
    children: list["Tree"] = field(default_factory=list)


KINDS = [AsDataclass, AsStruct, AsTypedDict, AsModel]


def forecast(
    place: AsModel,
    day: datetime.date,
    hours: Annotated[int, "How many hours."] = 3,
    unit: Unit = Unit.CELSIUS,
    detail: Literal["brief", "full"] | None = None,
):
    """Look up the weather.

    Args:
        place: Where to look.
        day: Which day.
    """


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_gives_a_schema_and_takes_the_arguments_back(kind):
    schema = FunctionTool("f", parameters=kind).parameters
    assert {name: each["type"] for name, each in schema["properties"].items()} == {
        "city": "string",
        "days": "integer",
    }
    assert (schema["type"], schema["required"]) == ("object", ["city"])
    call = ToolCallPart("1", "f", {"city": "Rome", "days": 2})
    assert call.parse_input(kind) == kind(city="Rome", days=2)
    with pytest.raises(ValueError, match=r"arguments of f .*days"):
        ToolCallPart("1", "f", {"city": "Rome", "days": "many"}).parse_input(kind)


@pytest.mark.parametrize("kind", KINDS)
def test_strict_schemas_are_closed_and_require_everything(kind):
    format = Config(response_format=kind).response_format
    assert (format["name"], format["strict"]) == (kind.__name__, True)
    for schema in (format["schema"], FunctionTool("f", None, kind, strict=True).parameters):
        assert (schema["required"], schema["additionalProperties"]) == (["city", "days"], False)


def test_a_type_with_free_keys_is_not_closed():
    @dataclass
    class Scores:
        by_name: dict[str, int]

    assert "strict" not in Config(response_format=Scores).response_format
    with pytest.raises(TypeError, match="dict"):
        FunctionTool("f", None, Scores, strict=True)


def test_only_a_type_that_contains_itself_keeps_a_reference():
    schema = FunctionTool("f", None, Trip).parameters
    assert list(schema["properties"]) == ["title", "stops", "then"]
    assert schema["properties"]["stops"]["items"]["required"] == ["city"]
    assert list(schema["$defs"]) == ["Trip"]
    assert list(FunctionTool("f", None, Tree).parameters["$defs"]) == ["Tree"]

    def plan(trip: Trip, tree: Tree): ...

    assert set(FunctionTool.from_function(plan).parameters["$defs"]) == {"Trip", "Tree"}


def test_a_function_describes_itself():
    tool = FunctionTool.from_function(forecast)
    properties = tool.parameters["properties"]
    assert (tool.name, tool.description) == ("forecast", "Look up the weather.")
    assert tool.parameters["required"] == ["place", "day"]
    assert properties["place"]["description"] == "Where to look."
    assert properties["hours"] == {
        "type": "integer",
        "description": "How many hours.",
        "default": 3,
    }
    assert properties["unit"] == {"type": "string", "enum": ["c", "f"], "default": "c"}
    assert lm.Request("m", HI, tools=[forecast]).tools == (tool,)


def test_arguments_come_back_as_the_functions_types():
    given = {"place": {"city": "Rome"}, "day": "2026-05-01", "unit": "f"}
    assert ToolCallPart("1", "forecast", given).arguments_for(forecast) == {
        "place": AsModel(city="Rome"),
        "day": datetime.date(2026, 5, 1),
        "unit": Unit.FAHRENHEIT,
    }
    for wrong, named in [({}, "place"), (given | {"x": 1}, "x"), (given | {"day": 3}, "day")]:
        with pytest.raises(ValueError, match=f"`{named}`"):
            ToolCallPart("1", "forecast", wrong).arguments_for(forecast)


def test_what_is_already_bound_is_not_the_models_to_choose():
    class Shop:
        async def order(self, user: str, item: str): ...

    order = partial(Shop().order, user="ada")
    assert list(FunctionTool.from_function(order).parameters["properties"]) == ["item"]
    with pytest.raises(ValueError, match="`user`"):
        ToolCallPart("1", "order", {"item": "tea", "user": "root"}).arguments_for(order)


def test_pydantics_field_as_a_default_is_understood():
    def find(
        text: str = pydantic.Field(description="What to find."),
        limit: int = pydantic.Field(5, le=9),
    ): ...

    schema = FunctionTool.from_function(find).parameters
    assert schema["required"] == ["text"]
    assert schema["properties"]["text"]["description"] == "What to find."
    assert schema["properties"]["limit"]["maximum"] == 9
    assert ToolCallPart("1", "find", {"text": "a"}).arguments_for(find) == {"text": "a", "limit": 5}


@pytest.mark.parametrize("value", [{"a": [1]}, [1, "b"], [], {}, 0, 1.5, False, None])
def test_any_json_value_is_a_result(value: Any):
    assert Message.tool("1", value).parts[0].content == (lm.DataPart(value),)
    assert Message.tool({"1": value}) == Message.tool("1", value)


@pytest.mark.parametrize("kind", KINDS)
def test_an_instance_is_a_result(kind):
    message = Message.tool("1", [kind(city="Rome", days=2)])
    assert message.parts[0].content == (lm.DataPart([{"city": "Rome", "days": 2}]),)


def test_shorthands():
    assert Config(reasoning="high", tool_choice="none", cache=True) == Config(
        reasoning=lm.Reasoning("high"), tool_choice=lm.ToolChoice("none"), cache=lm.CacheConfig()
    )
    assert Config(reasoning=3000, tool_choice="f", cache="history") == Config(
        reasoning=lm.Reasoning(thinking_budget=3000),
        tool_choice=lm.ToolChoice("required", ["f"]),
        cache=lm.CacheConfig(prefix="history"),
    )


@pytest.mark.parametrize("name", Config.__struct_fields__)
def test_a_wrong_type_is_refused_by_name(name):
    with pytest.raises((TypeError, ValueError), match=name):
        Config(**{name: object()})


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Config(reasoning="hard"), "reasoning.effort"),
        (lambda: Config(max_tokens=True), "max_tokens"),
        (lambda: lm.Request("m", HI, config={"seed": 1}), "config"),
        (lambda: lm.Request("m", HI, tools=[{"name": "f"}]), "tools"),
        (lambda: lm.Request("m", HI, system=3), "system"),
        (lambda: lm.Request("m", HI[0]), "messages"),
        (lambda: FunctionTool("f", {"type": "object"}), "description"),
        (lambda: FunctionTool(forecast), "from_function"),
        (lambda: FunctionTool.from_function(lambda: 1), "name="),
        (lambda: Message.tool("1", object()), "output"),
    ],
)
def test_mistakes_are_named(make, named):
    with pytest.raises((TypeError, ValueError), match=named):
        make()


def test_new_fields_are_in_the_json_form_only_when_used():
    plain = {"type": "document", "media_type": "application/pdf", "url": "u"}
    assert to_dict(lm.DocumentPart(url="u")) == plain
    assert "strict" not in to_dict(FunctionTool("f"))
    document = lm.DocumentPart(url="u", filename="a.pdf", title="A", citations=True)
    for value in (document, FunctionTool("f", strict=False)):
        assert from_dict(to_dict(value)) == value


@pytest.mark.parametrize(
    "listed",
    [
        "Args:\n    query (str): What to\n        look for.\n",
        "Parameters\n----------\nquery : str\n    What to\n    look for.\n",
        ":param query: What to\n    look for.\n:type query: str\n",
    ],
)
def test_a_docstring_loses_only_its_list_of_parameters(listed):
    def search(query: str): ...

    rest = "Warning\n-------\nIt costs money.\n\nNever call it twice."
    search.__doc__ = f"Search.\n\n{listed}\n{rest}"
    tool = FunctionTool.from_function(search)
    assert tool.description.split() == f"Search. {rest}".split()
    assert tool.parameters["properties"]["query"]["description"] == "What to\nlook for."


@dataclass
class Meeting:
    room: Annotated[str, "Its number."]
    starts: list[datetime.datetime | None]
    follows: "Meeting | None" = None


def test_descriptions_and_time_formats_reach_the_schema_at_any_depth():
    def book(meeting: Meeting, at: datetime.time, note: Annotated[str, "Why."] | None = None): ...

    schema = FunctionTool.from_function(book).parameters
    assert schema["properties"]["at"]["format"] == "time"
    assert schema["properties"]["note"]["description"] == "Why."
    for meeting in (schema["properties"]["meeting"], schema["$defs"]["Meeting"]):
        assert meeting["properties"]["room"]["description"] == "Its number."
        assert meeting["properties"]["starts"]["items"]["anyOf"][0]["format"] == "date-time"


def test_only_the_models_own_parameters_need_types_that_exist():
    def read(user: "Unimported", file: "Path", limit: int = None) -> "Unimported": ...  # noqa: F821, RUF013

    bound = partial(read, "me")
    assert FunctionTool.from_function(bound).parameters["properties"]["file"] == {"type": "string"}
    call = ToolCallPart("1", "read", {"file": "a.txt", "limit": None})
    assert call.arguments_for(bound) == {"file": Path("a.txt"), "limit": None}
    with pytest.raises(TypeError, match="'user'"):
        FunctionTool.from_function(read)


def test_a_class_gets_typed_arguments_and_a_callable_object_its_docstring():
    class Clock:
        def __call__(self, zone: str):
            """Tell the time."""

    assert FunctionTool.from_function(Clock()).description == "Tell the time."
    call = ToolCallPart("1", "Meeting", {"room": "1", "starts": ["2026-05-01T09:00:00"]})
    assert call.arguments_for(Meeting)["starts"] == [datetime.datetime(2026, 5, 1, 9)]


def test_a_list_is_a_json_array_whatever_it_holds():
    for value in ([], ["a"], ["a\nb", "c"], ["a", 1]):
        assert Message.tool("1", value).parts[0].content == (lm.DataPart(value),)
    assert Message.tool("1", [Path("a")]).parts[0].content == (lm.DataPart(["a"]),)
    assert len(Message.tool("1", ["a", lm.TextPart("b")]).parts[0].content) == 2


def test_no_argument_of_a_tool_message_is_ignored():
    result = lm.ToolResultPart("1", "failed")
    assert Message.tool(result, is_error=True).parts[0].is_error
    with pytest.raises(TypeError, match=r"call\.id"):
        Message.tool(result, "other")


def test_media_nested_in_a_result_is_refused():
    with pytest.raises(TypeError, match="nested"):
        Message.tool("call_1", {"pages": [ImagePart(data="AAAA")]})
