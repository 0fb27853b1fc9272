"""Reads requests for Anthropic's Messages API."""

import re
from urllib.parse import unquote

from lmwire.dialects.write_request.builtins import PORTABLE_NAMES
from lmwire.server.anthropic import wire
from lmwire.server.anthropic.read_messages import Messages
from lmwire.server.read_request.problems import HELD_BY_ORIGIN, invalid, refusal, refuse_fields
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.results import RequestOutline
from lmwire.server.read_request.shapes import Other, check, parse
from lmwire.server.read_request.tools import ALL_OFFERED, NOT_PORTABLE
from lmwire.vocabulary.jsontext.text import Json, json_text

_REFUSED = {"container": HELD_BY_ORIGIN, "mcp_servers": "only Anthropic would call these servers"}
_VERSION = re.compile(r"_\d{8}$")
_VERTEX_PATH = re.compile(r"/models/([^/:?]+):")


class AnthropicRequestReader(RequestReader):
    """Reads the body of `POST /v1/messages`, or of Vertex's `rawPredict`."""

    label = "anthropic"

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        model = check(body.get("model"), str | None, "model")
        if not model and (found := _VERTEX_PATH.search(path)):
            model = unquote(found[1])
        stop = check(body.get("stop_sequences"), list[str] | None, "stop_sequences") or []
        stream = check(body.get("stream"), bool | None, "stream")
        return RequestOutline(model, bool(stream), tuple(filter(None, stop)))

    def read(self, body: Json) -> None:
        refuse_fields(body, _REFUSED)
        parsed = parse(body, wire.Body, "", self.losses)
        messages = Messages(self)
        for index, tool in enumerate(parsed.tools or ()):
            self._read_tool(tool, f"tools[{index}]")
            messages.mark(tool)
        if parsed.system:
            messages.read("system", parsed.system, "system")
        if not parsed.messages:
            raise invalid("messages", "it needs at least one message")
        for index, message in enumerate(parsed.messages):
            messages.read(message.role, message.content, f"messages[{index}].content")
        if parsed.cache_control:
            self.cache["prefix"] = "history"
            if parsed.cache_control.ttl == "1h":
                self.cache["retention"] = "long"
        if parsed.tool_choice:
            self._read_tool_choice(parsed.tool_choice)
        self._read_settings(parsed)

    def _read_tool(self, tool: wire.Tool | Other, field: str) -> None:
        if isinstance(tool, wire.Tool):
            lines = [tool.description] if tool.description else []
            lines += [f"Example input: {json_text(each)}" for each in tool.input_examples or ()]
            description = "\n".join(lines) or None
            self.tools.add_function(field, tool.name, description, tool.input_schema, tool.strict)
            return
        name = _VERSION.sub("", tool.kind)
        if name.startswith("tool_search_tool"):
            self.losses.add(f"tools[{tool.kind}]", ALL_OFFERED)
        elif name in PORTABLE_NAMES:
            envelope = ("type", "name", "cache_control")
            options = {key: value for key, value in tool.raw.items() if key not in envelope}
            self.tools.add_builtin(field, name, options)
        else:
            raise refusal(f"tools[{tool.kind}]", NOT_PORTABLE)

    def _read_tool_choice(self, choice: wire.Choice) -> None:
        names = []
        if choice.type == "tool":
            if choice.name is None:
                raise invalid("tool_choice.name", "it is required")
            names = [choice.name]
        mode = "required" if choice.type in ("any", "tool") else choice.type
        parallel = False if choice.disable_parallel_tool_use else None
        self.set_tool_choice("tool_choice", mode, names, parallel)

    def _read_settings(self, body: wire.Body) -> None:
        # The limit covers the thinking budget here. It is kept whole all the same: clients set
        # the budget just below it, and most other wires' limits cover reasoning too.
        self.copy(body, "max_tokens", "temperature", "top_p", "top_k", "service_tier")
        if body.metadata:
            self.set("user_id", body.metadata.user_id)
        output = body.output_config or wire.Output()
        if format := output.format or body.output_format:
            self.set("response_format", {"type": "json_schema", "schema": format.schema})
        self._read_thinking(body.thinking, output.effort)

    def _read_thinking(self, thinking: wire.ThinkingSetting | None, effort: str | None) -> None:
        if thinking is None:
            self.set_reasoning("output_config.effort", effort)
        elif thinking.type == "between_tools":
            self.losses.add("thinking", "a Request cannot say at which points a model thinks")
            self.set_reasoning("output_config.effort", effort)
        elif thinking.type == "disabled":
            self.set_reasoning("thinking", "off")
            if effort:
                self.losses.add("output_config.effort", "reasoning that is off takes no effort")
        else:
            if thinking.display not in (None, "summarized"):
                self.losses.add("thinking.display")
            summary = "auto" if thinking.display == "summarized" else None
            if not effort and not thinking.budget_tokens:
                effort = "high"  # Anthropic's default
            field = "thinking.budget_tokens" if effort is None else "output_config.effort"
            self.set_reasoning(field, effort, thinking.budget_tokens, summary)
