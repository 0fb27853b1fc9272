"""Reads Chat Completions requests, with the spellings that compatible servers have added."""

from lmwire.server.openai_chat import wire
from lmwire.server.openai_chat.read_messages import Messages
from lmwire.server.read_request.openai import read_settings, schema_format
from lmwire.server.read_request.problems import (
    TEXT_ONLY,
    UNCHECKED,
    invalid,
    refusal,
    refuse_fields,
)
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.results import RequestOutline
from lmwire.server.read_request.shapes import Other, check, parse
from lmwire.server.read_request.tools import NOT_PORTABLE
from lmwire.vocabulary.jsontext.text import Json

_CONSTRAINTS = ("grammar", "json_schema", "structured_outputs")
_GUIDES = ("guided_json", "guided_regex", "guided_choice", "guided_grammar")
_REFUSED = {
    **dict.fromkeys(_CONSTRAINTS + _GUIDES, "only response_format can constrain the answer"),
    "audio": TEXT_ONLY,
    "moderation": UNCHECKED,
    "data_sources": "the answer would go without the documents that it searches",
    "documents": "the answer would go without them; put them in a message",
}
_BUILTIN_TOOLS = {
    "web_search": "web_search",
    "browser_search": "web_search",
    "openrouter:web_search": "web_search",
    "code_interpreter": "code_execution",
}


class ChatRequestReader(RequestReader):
    """Reads the body of `POST /chat/completions`."""

    label = "openai_chat"

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        stop = check(body.get("stop"), str | list[str] | None, "stop") or []
        options = check(body.get("stream_options"), Json | None, "stream_options") or {}
        answers = check(body.get("n"), int | None, "n")
        return RequestOutline(
            model=check(body.get("model"), str | None, "model"),
            stream=bool(check(body.get("stream"), bool | None, "stream")),
            stop=tuple(filter(None, [stop] if isinstance(stop, str) else stop)),
            include_usage=bool(options.get("include_usage")),
            answers=1 if answers is None else answers,
        )

    def read(self, body: Json) -> None:
        refuse_fields(body, _REFUSED)
        parsed = parse(body, wire.Body, "", self.losses)
        if set(parsed.modalities or ()) - {"text"}:
            raise refusal("modalities", TEXT_ONLY)
        messages = Messages(self)
        for index, message in enumerate(parsed.messages):
            messages.read(message, f"messages[{index}]")
        self._read_tools(parsed)
        self._read_tool_choice(parsed)
        self._read_settings(parsed)
        self._read_reasoning(parsed)
        if parsed.response_format:
            self.set("response_format", _format(parsed.response_format))

    def _read_tools(self, body: wire.Body) -> None:
        for index, tool in enumerate(body.tools or ()):
            field = f"tools[{index}]"
            if isinstance(tool, wire.FunctionTool):
                self._add_function(tool.function, f"{field}.function")
            elif isinstance(tool, wire.CustomTool):
                custom = tool.custom
                grammar = custom.format.grammar if custom.format else None
                self.tools.add_free_text(
                    f"{field}.custom", custom.name, custom.description, grammar
                )
                self.tools.call_items[custom.name] = {"type": "custom"}
            else:
                self._add_builtin(tool, field)
        for index, function in enumerate(body.functions or ()):
            self.losses.add("functions", "they are read as tools, so calls come as tool_calls")
            self._add_function(function, f"functions[{index}]")
        if body.web_search_options is not None:
            options = dict(body.web_search_options)
            location = options.get("user_location")
            if isinstance(location, dict) and isinstance(location.get("approximate"), dict):
                options["user_location"] = {"type": "approximate", **location["approximate"]}
            self.tools.add_builtin("web_search_options", "web_search", options)

    def _add_function(self, function: wire.Function, field: str) -> None:
        self.tools.add_function(
            field, function.name, function.description, function.parameters, function.strict
        )

    def _add_builtin(self, tool: Other, field: str) -> None:
        if tool.kind not in _BUILTIN_TOOLS:
            raise refusal(f"tools[{tool.kind}]", NOT_PORTABLE)
        options = {key: value for key, value in tool.raw.items() if key != "type"}
        options |= check(options.pop("parameters", None) or {}, Json, f"{field}.parameters")
        self.tools.add_builtin(field, _BUILTIN_TOOLS[tool.kind], options)

    def _read_tool_choice(self, body: wire.Body) -> None:
        if body.tool_choice and body.function_call:
            raise invalid("function_call", "it cannot be given with tool_choice")
        choice = body.tool_choice or body.function_call
        mode: str | None
        if choice is None or isinstance(choice, str):
            mode = "required" if choice == "any" else choice  # "any" is Mistral's
            names = []
        elif isinstance(choice, wire.Name):
            mode, names = "required", [choice.name]
        elif subset := choice.allowed_tools:
            mode, names = subset.mode, [_name(tool) for tool in subset.tools]
        else:
            mode, names = "required", [_name(choice)]
        field = "function_call" if body.function_call else "tool_choice"
        self.set_tool_choice(field, mode, names, body.parallel_tool_calls)

    def _read_settings(self, body: wire.Body) -> None:
        read_settings(self, body)
        self.copy(body, "max_tokens", "top_k", "seed", "frequency_penalty", "presence_penalty")
        self.set("max_tokens", body.max_completion_tokens, "max_completion_tokens")
        if body.max_tokens and body.max_completion_tokens not in (None, body.max_tokens):
            self.losses.add("max_tokens", "max_completion_tokens takes its place")
        if body.logprobs:
            self.set("logprobs", body.top_logprobs or 0, "top_logprobs")
        elif body.top_logprobs:
            self.losses.add("top_logprobs", "it means nothing without logprobs")
        if body.cache_control:
            self.conversation.mark(long=body.cache_control.ttl == "1h")

    def _read_reasoning(self, body: wire.Body) -> None:
        """Each server has its own switch, and a client may set several of them."""
        reasoning = body.reasoning or wire.Reasoning()
        template = body.chat_template_kwargs or wire.Template()
        switches = {
            "reasoning.enabled": reasoning.enabled,
            "thinking": body.thinking.type != "disabled" if body.thinking else None,
            "enable_thinking": body.enable_thinking,
            "chat_template_kwargs.enable_thinking": template.enable_thinking,
        }
        efforts = {
            **{field: "none" for field, on in switches.items() if on is False},
            "reasoning_effort": body.reasoning_effort,
            "reasoning.effort": reasoning.effort,
            "chat_template_kwargs.reasoning_effort": template.reasoning_effort,
            **{field: "on" for field, on in switches.items() if on},
        }
        given = [(field, effort) for field, effort in efforts.items() if effort]
        field, effort = given[0] if given else ("reasoning", None)
        for other, other_effort in given[1:]:
            if other_effort != effort and (other_effort != "on" or effort == "none"):
                self.losses.add(other, f"{field} takes its place")
        if effort == "default":  # Groq's word for reasoning at no particular level
            effort = "on"
        budget = body.thinking.budget_tokens if body.thinking else None
        self.set_reasoning(field, effort, reasoning.max_tokens or budget)


def _name(tool: wire.NamedTool) -> str:
    named = tool.function or tool.custom
    if named is None:
        raise invalid("tool_choice", "it names no function")
    return named.name


def _format(format: wire.Format) -> Json | None:
    if spec := format.json_schema:
        return schema_format(spec.schema, spec.name, spec.description, spec.strict)
    if format.schema is not None:
        return schema_format(format.schema, None, None, None)
    if format.type == "json_schema":
        raise invalid("response_format.json_schema", "it is required")
    return None if format.type == "text" else {"type": "json_object"}
