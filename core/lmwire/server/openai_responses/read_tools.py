"""Reads the tools of a Responses request. Each that the client runs becomes a plain function."""

from lmwire.server.openai_responses import wire
from lmwire.server.read_request.problems import refusal
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.shapes import Other, check
from lmwire.server.read_request.tools import ALL_OFFERED, NOT_PORTABLE, one_parameter
from lmwire.vocabulary.jsontext.text import Json

_MAX_NAME = 64  # of a function, on most wires
_WORDS = {"type": "array", "items": {"type": "string"}}
_SHELL_ACTION = {
    "type": "object",
    "properties": {
        "type": {"type": "string", "enum": ["exec"]},
        "command": {**_WORDS, "description": "The program and its arguments."},
        "working_directory": {"type": "string"},
        "timeout_ms": {"type": "integer"},
    },
    "required": ["type", "command"],
}


def builtin_name(kind: str) -> str:
    """The name by which a Request knows a type of tool."""
    if kind.startswith("web_search"):
        return "web_search"
    if kind == "code_interpreter":
        return "code_execution"
    return kind


class ToolReader:
    """Adds tools to a reader's, and finds the name under which each is offered."""

    def __init__(self, reader: RequestReader) -> None:
        self._tools, self._losses = reader.tools, reader.losses
        self._names: dict[tuple[str | None, str], str] = {}  # by namespace and own name

    def name(self, namespace: str | None, name: str) -> str:
        """The name under which the model sees one of the client's tools."""
        return self._names.get((namespace, name), name)

    def add(self, tools: list[wire.Tool], field: str) -> None:
        """Add a list of tools. Those outside any namespace get the first claim to a name."""
        is_an_agents = not all(isinstance(tool, Other) for tool in tools)
        for index, tool in enumerate(tools):
            if isinstance(tool, (wire.Function, wire.Custom)):
                self._add_own(tool, None, tool.description, f"{field}[{index}]")
            elif isinstance(tool, Other) and tool.kind == "image_generation" and is_an_agents:
                # Codex offers it on every turn, beside the tools that its work depends on.
                self._losses.add("tools[image_generation]", NOT_PORTABLE)
            elif isinstance(tool, Other):
                self._add_builtin(tool, f"{field}[{index}]")
        for index, tool in enumerate(tools):
            if type(tool) is wire.Namespace:
                self._add_namespace(tool, f"{field}[{index}].tools")

    def add_later(self, tools: list[wire.Tool], field: str) -> None:
        """Add tools that come in mid-conversation, except those that are there already."""
        self.add([tool for tool in tools if not self._has(None, tool)], field)

    def _has(self, namespace: str | None, tool: wire.Tool) -> bool:
        return (
            isinstance(tool, wire.Function | wire.Custom) and (namespace, tool.name) in self._names
        )

    def _add_namespace(self, space: wire.Namespace, field: str) -> None:
        self._losses.add(f"tools[{space.name}]", "a namespace's tools are offered one by one")
        about = space.description
        for index, tool in enumerate(space.tools):
            if isinstance(tool, Other):
                raise refusal(f"tools[{space.name}][{tool.kind}]", NOT_PORTABLE)
            if not self._has(space.name, tool):
                lines = (f"Part of {space.name}.", about, tool.description)
                self._add_own(tool, space.name, "\n".join(filter(None, lines)), f"{field}[{index}]")
                about = None  # the model needs to read it only once

    def _add_own(
        self,
        tool: wire.Function | wire.Custom,
        namespace: str | None,
        about: str | None,
        field: str,
    ) -> None:
        name = self._names[namespace, tool.name] = self._free_name(namespace, tool.name)
        item: Json = {"name": tool.name}
        if namespace:
            item["namespace"] = namespace
        if not isinstance(tool, wire.Function):
            grammar = tool.format if tool.format and "definition" in tool.format else None
            self._tools.add_free_text(field, name, about, grammar)
            self._tools.call_items[name] = {"type": "custom_tool_call", **item}
            return
        self._tools.add_function(field, name, about, tool.parameters, tool.strict)
        if namespace or name != tool.name:
            self._tools.call_items[name] = {"type": "function_call", **item}

    def _free_name(self, namespace: str | None, name: str) -> str:
        """Codex puts each MCP server's tools in a namespace, and two of them may share a name."""
        taken = self._tools.by_name
        if name not in taken or (namespace, name) in self._names:
            return name
        qualified = f"{namespace or 'functions'}__{name}"[-_MAX_NAME:]
        if qualified in taken:
            return f"{qualified[: _MAX_NAME - 8]}_{len(taken)}"
        return qualified

    def _add_builtin(self, tool: Other, field: str) -> None:
        name = builtin_name(tool.kind)
        options = {key: value for key, value in tool.raw.items() if key != "type"}
        if name == "web_search":
            self._add_web_search(options, field)
        elif name == "code_execution":
            if options.pop("container", None) not in (None, {"type": "auto"}):
                raise refusal("tools[code_interpreter].container", "only OpenAI holds its files")
            self._tools.add_builtin(field, name, options)
        elif name == "tool_search" and options.get("execution") == "client":
            about = check(options.get("description"), str | None, f"{field}.description")
            schema = check(options.get("parameters"), Json | None, f"{field}.parameters")
            parameters = one_parameter("arguments", schema or {"type": "object"})
            self._add_client_run(field, name, about, parameters, execution="client")
        elif name == "tool_search":
            self._losses.add("tools[tool_search]", ALL_OFFERED)
        elif name == "local_shell":
            about = "Runs a command on the user's machine and returns its output."
            self._add_client_run(field, name, about, one_parameter("action", _SHELL_ACTION))
        else:
            raise refusal(f"tools[{tool.kind}]", NOT_PORTABLE)

    def _add_web_search(self, options: Json, field: str) -> None:
        if options.pop("external_web_access", None) is False:  # as the Codex CLI sets by default
            why = "it may search only OpenAI's cache, and others would search the live web"
            self._losses.add("tools[web_search]", why)
            return
        filters = check(options.pop("filters", None), Json | None, f"{field}.filters")
        self._tools.add_builtin(field, "web_search", options | (filters or {}))

    def _add_client_run(
        self, field: str, name: str, about: str | None, parameters: Json, **item: str
    ) -> None:
        """The function's input is the call item's own fields, as when such a call is read."""
        self._losses.add(f"tools[{name}]", "it is offered as a plain function")
        self._tools.add_function(field, name, about, parameters)
        self._tools.call_items[name] = {"type": f"{name}_call", **item}
