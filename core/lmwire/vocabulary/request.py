"""What a caller asks a model for: a conversation, and the tools that the model may use."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import force_setattr

from lmwire.vocabulary.config import Config
from lmwire.vocabulary.functions import describe_function
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import PromptPart, as_parts, freeze
from lmwire.vocabulary.schema import (
    Schema,
    can_be_strict,
    is_type,
    strict_schema,
    type_schema,
)
from lmwire.vocabulary.shorthand import Or, check_types

_Class = type[Any]  # inside the tools, `type` is their tag
_NO_TOOLS: Any = ()


def _no_parameters() -> Any:
    return {"type": "object", "properties": {}}


class FunctionTool(Struct, frozen=True, tag="function"):
    """A tool that the caller runs.

    `parameters` is a JSON Schema, or a dataclass, Struct, TypedDict or pydantic model to make one
    from. With `strict`, the provider holds the arguments to the schema.
    """

    type: ClassVar[Literal["function"]] = "function"
    name: str
    description: str | None = None
    parameters: Or[Schema, _Class] = field(default_factory=_no_parameters)
    strict: bool | None = None

    def __post_init__(self) -> None:
        if type(self.parameters) is not dict and is_type(self.parameters):
            schema = _tool_schema(type_schema(self.parameters), self.strict)
            force_setattr(self, "parameters", schema)
        if callable(self.name):
            raise TypeError("FunctionTool takes a name; use FunctionTool.from_function(function)")
        check_types(self, name=str, description=str, parameters=dict, strict=bool)

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        strict: bool | None = None,
    ) -> "FunctionTool":
        """A tool made from a function's name, docstring and annotated parameters."""
        if isinstance(function, type):
            own_name, schema = function.__name__, type_schema(function)
            own_description = schema.pop("description", None)
        else:
            own_name, own_description, schema = describe_function(function)
        if name is None and not own_name.isidentifier():
            raise ValueError(f"{own_name} cannot be a tool's name: pass name=")
        schema = _tool_schema(schema, strict)
        return cls(name or own_name, description or own_description, schema, strict)


def _tool_schema(schema: Schema, strict: bool | None) -> Schema:
    if schema.get("type") != "object":
        raise TypeError("a tool's parameters are named: give a class with fields")
    if not strict:
        return schema
    if not can_be_strict(schema):
        raise TypeError("a strict tool's parameters cannot hold a dict, set, tuple or Any")
    return strict_schema(schema)


class BuiltinTool(Struct, frozen=True, tag="builtin"):
    """A tool that the provider runs, such as `web_search`."""

    type: ClassVar[Literal["builtin"]] = "builtin"
    name: str
    config: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_types(self, name=str, config=dict)


Tool = FunctionTool | BuiltinTool
"""A tool that you run, or one that the provider runs."""


def _system_parts(given: object) -> tuple[PromptPart, ...]:
    items = given if isinstance(given, list | tuple) else (given,)
    for item in items:
        if not isinstance(item, str | PromptPart):
            raise TypeError(f"Request.system takes text or parts, not {type(item).__name__}")
    return as_parts(given)


def _tools(given: object) -> tuple[Tool, ...]:
    if type(given) is tuple and {FunctionTool, BuiltinTool}.issuperset(map(type, given)):
        return given
    if given is not None and not isinstance(given, Iterable):
        raise TypeError(f"Request.tools takes a list, not {type(given).__name__}")
    tools = [FunctionTool.from_function(each) if callable(each) else each for each in given or ()]
    for tool in tools:
        if not isinstance(tool, Tool):
            kinds = "FunctionTool, BuiltinTool and functions"
            raise TypeError(f"Request.tools holds {kinds}, not {type(tool).__name__}")
    return tuple(tools)


class Request(Struct, frozen=True):
    """A conversation for a model to continue. A function in `tools` becomes a FunctionTool."""

    model: str
    messages: Sequence[Message]
    system: str | Sequence[PromptPart] | None = None
    tools: Or[Sequence[Tool], Sequence[Tool | Callable[..., Any]]] = _NO_TOOLS
    config: Config = Config()

    def __post_init__(self) -> None:
        freeze(self, "messages")
        check_types(self, model=str, config=Config)
        if self.config is None:
            force_setattr(self, "config", Config())
        if not isinstance(self.system, str | None):
            force_setattr(self, "system", _system_parts(self.system))
        force_setattr(self, "tools", _tools(self.tools))
        if not self.model:
            raise ValueError("a request needs a model")
        if not self.messages:
            raise ValueError("a request needs at least one message")
        listed = isinstance(self.messages, Sequence)
        if not listed or not all(map(isinstance, self.messages, repeat(Message))):
            raise TypeError("messages is a list of Message, such as [Message.user('hi')]")
        names = {tool.name for tool in self.tools}
        if len(names) != len(self.tools):
            raise ValueError("tool names must be unique")
        if self.config.tool_choice:
            unknown = set(self.config.tool_choice.allowed) - names
            if unknown:
                raise ValueError(f"tool_choice allows tools that are not given: {sorted(unknown)}")
