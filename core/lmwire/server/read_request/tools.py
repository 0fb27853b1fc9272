"""Gathers a request's tools, and reads the arguments and the ids of earlier calls."""

from collections import OrderedDict, defaultdict

import msgspec

from lmwire.dialects.write_request.tools import PORTABLE_OPTIONS
from lmwire.server.read_request.problems import Losses, invalid
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import BuiltinTool, FunctionTool, Tool

NOT_PORTABLE = "only its own provider defines this tool"
ALL_OFFERED = "every tool is offered at once, so there is none to search for"
COMPACT = "compact_conversation"  # the tool by which a model gives Codex its compaction
_decode_object = msgspec.json.Decoder(Json).decode


class Tools:
    """The tools of one request, by the names under which the model will see them."""

    def __init__(self, losses: Losses) -> None:
        self._losses = losses
        self.by_name: dict[str, Tool] = {}
        self.call_items: dict[str, Json] = {}

    def add_function(
        self,
        field: str,
        name: str,
        description: str | None,
        parameters: Json | None,
        strict: bool | None = None,
    ) -> None:
        """Add a tool that the client runs."""
        parameters = parameters or {"type": "object", "properties": {}}
        self._add(field, FunctionTool(name, description, parameters, strict))

    def add_free_text(
        self, field: str, name: str, description: str | None, grammar: Json | None
    ) -> None:
        """Add a tool whose input is free text, as a function of one string."""
        text = {"type": "string", "description": "The tool's whole input, as plain text."}
        why = "it is offered as a function of one string"
        if grammar:
            syntax, definition = grammar.get("syntax"), grammar.get("definition")
            text["description"] += f" It must match this {syntax} grammar:\n{definition}"
            why += ", and its grammar is described but not enforced"
        self._losses.add(f"tools[{name}]", why)
        self.add_function(field, name, description, one_parameter("input", text))

    def add_builtin(self, field: str, name: str, options: Json) -> None:
        """Add a tool that the provider runs, with those options that other providers know too."""
        config = {}
        for key, value in options.items():
            if key in PORTABLE_OPTIONS and value:
                config[key] = value
            elif value is not None:
                self._losses.add(f"tools[{name}].{key}")
        self._add(field, BuiltinTool(name, config or None))

    def read_arguments(self, arguments: str | Json, field: str) -> Json:
        """The input of the earlier call at `field`. Blank text means no arguments."""
        if not isinstance(arguments, str):
            return arguments
        try:
            return _decode_object(arguments)
        except (msgspec.DecodeError, RecursionError):
            if arguments.strip() in ("", "null"):
                return {}
        # The model wrote it, and the client has answered with an error. It stays in the history.
        self._losses.add(f"{field}.arguments", "they are no JSON object, so one is put around them")
        return {"INVALID_JSON": arguments}  # the form that Anthropic's guide advises

    def _add(self, field: str, tool: Tool) -> None:
        if not tool.name:
            raise invalid(f"{field}.name", "it is empty")
        if self.by_name.setdefault(tool.name, tool) != tool:
            # Two MCP servers may each offer it. A call could not say which one it meant.
            self._losses.add(f"tools[{tool.name}]", "an earlier tool has the same name")


def one_parameter(name: str, schema: Json) -> Json:
    """The schema of a function that takes one parameter."""
    return {"type": "object", "properties": {name: schema}, "required": [name]}


class CallIds:
    """Ids for calls that came with none: Gemini's, and those of Chat's legacy `function_call`.

    Those wires pair a result with its call by order, and perhaps by name. An id depends only on
    the calls before it, so a cached prefix stays valid.
    """

    def __init__(self) -> None:
        self._count = 0
        self._waiting: defaultdict[str | None, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._answering = False

    def call(self, name: str | None = None, id: str | None = None) -> str:
        """The id of the next call: its own if it has one."""
        if self._answering:  # a call that an earlier round left unanswered stays so
            self._waiting.clear()
            self._answering = False
        self._count += 1
        id = id or f"call_{self._count}"
        self._waiting[name][id] = None
        return id

    def answer(self, name: str | None = None, id: str | None = None) -> str | None:
        """The id of the call that a result answers, or None if no call of that name waits."""
        self._answering = True
        waiting = self._waiting[name]
        if not waiting:
            return None
        if id is None or id not in waiting:
            return waiting.popitem(last=False)[0]
        del waiting[id]
        return id
