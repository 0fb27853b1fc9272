"""Reads Chat Completions requests, with the spellings that compatible servers have added."""

from collections.abc import Iterator

from lmwire.server.openai_chat import wire
from lmwire.server.openai_chat.edit_request import ChatEditor
from lmwire.server.read_request.media import url_source
from lmwire.server.read_request.openai import read_file, read_marks, read_settings, schema_format
from lmwire.server.read_request.problems import (
    HELD_BY_ORIGIN,
    TEXT_ONLY,
    UNCHECKED,
    invalid,
    refusal,
    refuse_fields,
)
from lmwire.server.read_request.reader import RequestOutline, RequestReader
from lmwire.server.read_request.shapes import Other, Shape, check, parse, read_content, unreadable
from lmwire.server.read_request.tools import NOT_PORTABLE, CallIds
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import (
    AudioPart,
    CitationPart,
    DocumentPart,
    ImagePart,
    Part,
    PromptPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    VideoPart,
)

_CONSTRAINTS = ("grammar", "json_schema", "structured_outputs")  # llama.cpp's and vLLM's
_GUIDES = ("guided_json", "guided_regex", "guided_choice", "guided_grammar")  # older vLLM's
_REFUSED = {
    **dict.fromkeys(_CONSTRAINTS + _GUIDES, "only response_format can constrain the answer"),
    "audio": TEXT_ONLY,
    "moderation": UNCHECKED,
    "data_sources": "the answer would go without the documents that it searches",
    "documents": "the answer would go without them; put them in a message",
}
_REASONING_FIELDS = frozenset(
    ("reasoning_effort", "reasoning", "thinking", "enable_thinking", "chat_template_kwargs")
)
_CURSORS_MODES = {"auto": "auto", "any": "required", "none": "none"}
_BUILTIN_TOOLS = {
    "web_search": "web_search",
    "browser_search": "web_search",  # Groq's
    "openrouter:web_search": "web_search",
    "code_interpreter": "code_execution",
}


class ChatRequestReader(RequestReader):
    """Reads the body of `POST /chat/completions`."""

    label = "openai_chat"
    editor = ChatEditor

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        stop = check(body.get("stop"), str | list[str] | None, "stop") or []
        if isinstance(stop, str):
            stop = [stop]
        options = check(body.get("stream_options"), Json | None, "stream_options") or {}
        answers = check(body.get("n"), int | None, "n")
        return RequestOutline(
            model=check(body.get("model"), str | None, "model"),
            stream=bool(check(body.get("stream"), bool | None, "stream")),
            stop=tuple(filter(None, stop)),
            include_usage=bool(options.get("include_usage")),
            answers=1 if answers is None else answers,
        )

    def read(self, body: Json) -> None:
        refuse_fields(body, _REFUSED)
        parsed = parse(body, wire.Body, "", self.losses)
        if set(parsed.modalities or ()) - {"text"}:
            raise refusal("modalities", TEXT_ONLY)
        Messages(self).read(parsed.messages)
        self._read_tools(parsed)
        self._read_tool_choice(parsed)
        self._read_settings(parsed)
        if not _REASONING_FIELDS.isdisjoint(body):
            self._read_reasoning(parsed)
        if parsed.response_format:
            self.set("response_format", _format(parsed.response_format))

    def _read_tools(self, body: wire.Body) -> None:
        for index, tool in enumerate(body.tools or ()):
            field = f"tools[{index}]"
            if isinstance(tool, wire.FunctionTool):
                self._add_function_tool(tool, field)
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
            self._add_function(function, f"functions[{index}]")
        if body.web_search_options is not None:
            options = dict(body.web_search_options)
            location = options.get("user_location")
            if isinstance(location, dict) and isinstance(location.get("approximate"), dict):
                options["user_location"] = {"type": "approximate", **location["approximate"]}
            self.tools.add_builtin("web_search_options", "web_search", options)

    def _add_function_tool(self, tool: wire.FunctionTool, field: str) -> None:
        if tool.function:
            self._add_function(tool.function, f"{field}.function")
        elif tool.name:
            schema = tool.parameters or tool.input_schema
            self.tools.add_function(field, tool.name, tool.description, schema, tool.strict)
        else:
            raise invalid(f"{field}.function", "it is required")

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
        elif choice.type in _CURSORS_MODES:
            mode, names = _CURSORS_MODES[choice.type], []
        elif subset := choice.allowed_tools:
            mode, names = subset.mode, [_name(tool) for tool in subset.tools]
        else:
            mode, names = "required", [_name(choice)]
        field = "function_call" if body.function_call else "tool_choice"
        self.set_tool_choice(field, mode, names, body.parallel_tool_calls)

    def _read_settings(self, body: wire.Body) -> None:
        read_settings(self, body)
        if body.max_tokens != -1:  # "no limit", for llama.cpp and LM Studio
            self.copy(body, "max_tokens")
        self.copy(body, "top_k", "seed", "frequency_penalty", "presence_penalty")
        self.set("max_tokens", body.max_completion_tokens, "max_completion_tokens")
        if body.max_tokens and body.max_completion_tokens not in (None, body.max_tokens):
            self.losses.add("max_tokens", "max_completion_tokens takes its place")
        if body.logprobs:
            self.set("logprobs", body.top_logprobs or 0, "top_logprobs")
        elif body.top_logprobs:
            self.losses.add("top_logprobs", "it means nothing without logprobs")
        if body.cache_control:
            self.conversation.mark(self.is_long(body.cache_control.ttl))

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
        # The first that is given stands: a switch that is off, a level, a switch that is on.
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
            agrees = other_effort == effort or (other_effort == "on" and effort != "none")
            if not agrees:
                self.losses.add(other, f"{field} takes its place")
        budget = body.thinking.budget_tokens if body.thinking else None
        self.set_reasoning(field, effort, reasoning.max_tokens or budget)


def _name(tool: wire.NamedTool) -> str:
    named = tool.function or tool.custom
    if name := named.name if named else tool.name:
        return name
    raise invalid("tool_choice", "it names no function")


def _format(format: wire.Format) -> Json | None:
    if spec := format.json_schema:
        return schema_format(spec.schema, spec.name, spec.description, spec.strict)
    if format.schema is not None:
        return schema_format(format.schema, None, None, None)
    if format.type == "json_schema":
        raise invalid("response_format.json_schema", "it is required")
    return None if format.type == "text" else {"type": "json_object"}


class Messages:
    """Adds each message to a reader's conversation."""

    def __init__(self, reader: RequestReader) -> None:
        self._reader, self._conversation = reader, reader.conversation
        self._tools, self._ids = reader.tools, CallIds()

    def read(self, messages: list[wire.Message]) -> None:
        """Add the body's messages."""
        for index, message in enumerate(messages):
            if type(message) is wire.Assistant:
                self._read_answer(message, index)
            elif type(message) is wire.Result or type(message) is wire.FunctionResult:
                self._read_result(message, index)
            else:
                self._read_prompt(message, index)
            if type(message.content) is list:
                read_marks(self._reader, message.content)
            if message.cache_control:  # where opencode and litellm's users put it
                read_marks(self._reader, [message])

    def _read_prompt(self, message: wire.Message, index: int) -> None:
        role: Role = "user" if type(message) is wire.User else "developer"
        content = message.content or ""
        if isinstance(content, str):
            self._conversation.add(role, [TextPart(content)])
            return
        field = f"messages[{index}].content"
        if wire.ToolResult in map(type, content):
            self._read_cursors_results(content, field)
        else:
            self._conversation.add(role, read_content(content, field, _prompt_part))

    def _read_cursors_results(self, blocks: list[wire.ContentPart], field: str) -> None:
        others = []
        for index, block in enumerate(blocks):
            place = f"{field}[{index}]"
            if isinstance(block, wire.ToolResult):
                content = read_content(block.content, f"{place}.content", _prompt_part)
                result = ToolResultPart(block.tool_use_id, tuple(content), None, block.is_error)
                self._conversation.add_result(result)
            else:
                others.append(_prompt_part(block, place))
        if others:
            self._conversation.add("user", others)

    def _read_result(self, message: wire.Result | wire.FunctionResult, index: int) -> None:
        id = (type(message) is wire.Result and message.tool_call_id) or self._ids.answer()
        if id is None:
            key = "tool_call_id" if type(message) is wire.Result else "name"
            raise invalid(f"messages[{index}].{key}", "a result must name the call that it answers")
        content: tuple[PromptPart, ...]
        if type(message.content) is str:
            content = (TextPart(message.content),)
        else:
            field = f"messages[{index}].content"
            content = tuple(read_content(message.content, field, _prompt_part))
        self._conversation.add_result(ToolResultPart(id, content, message.name))

    def _read_answer(self, message: wire.Assistant, index: int) -> None:
        parts, content = self._conversation.answer(False), message.content
        if message.reasoning_content or message.reasoning or message.reasoning_details:
            parts.append(ThinkingPart(_thinking(message)))
        if content and isinstance(content, str):
            parts.append(TextPart(content))
        elif content:
            parts += _answer_parts(content, f"messages[{index}]")
        if message.refusal:
            parts.append(RefusalPart(message.refusal))
        if message.audio:
            parts.append(self._transcript(message.audio, f"messages[{index}]"))
        for call in message.tool_calls or ():
            parts.append(self._call(call))
        if message.function_call:
            parts.append(self._legacy_call(message.function_call))
        if message.annotations:
            parts += self._citations(message.annotations, content)
        if message.reasoning_details:
            self._conversation.keep("reasoning_details", {"details": message.reasoning_details})
        if message.extra_content:
            self._conversation.keep("extra_content", message.extra_content)

    def _transcript(self, audio: Json, field: str) -> TextPart:
        if not isinstance(audio.get("transcript"), str):
            raise refusal(f"{field}.audio", HELD_BY_ORIGIN)
        self._reader.losses.add(f"{field}.audio", "a spoken answer goes on as its transcript")
        return TextPart(audio["transcript"])

    def _call(self, call: wire.FunctionCall | wire.CustomCall) -> ToolCallPart:
        if not isinstance(call, wire.FunctionCall):
            return ToolCallPart(call.id, call.custom.name, {"input": call.custom.input})
        called, extra = call.function, call.extra_content
        input = self._tools.read_arguments(called.arguments, "messages[*].tool_calls[*].function")
        state = self._conversation.state("extra_content", extra) if extra else ()
        return ToolCallPart(call.id or self._ids.call(), called.name, input, state)

    def _legacy_call(self, called: wire.Called) -> ToolCallPart:
        input = self._tools.read_arguments(called.arguments, "messages[*].function_call")
        return ToolCallPart(self._ids.call(), called.name, input)

    def _citations(
        self, notes: list[wire.Citation | Other], content: wire.Content | None
    ) -> Iterator[CitationPart]:
        for note in notes:
            if isinstance(note, Other):
                self._reader.losses.add(f"messages[*].annotations[{note.kind}]")
            else:
                yield _citation(note.url_citation, content)


def _thinking(message: wire.Assistant) -> str:
    """Servers put the same reasoning under several names, and clients send them all back."""
    texts = [text for text in (message.reasoning_content, message.reasoning) if text]
    if texts:
        return "\n".join(dict.fromkeys(texts))
    details = [each.get("text") or each.get("summary") for each in message.reasoning_details or ()]
    return "".join([text for text in details if isinstance(text, str)])


def _citation(source: wire.Source, content: wire.Content | None) -> CitationPart:
    cited = ""
    if isinstance(content, str):
        cited = content[source.start_index : source.end_index]
    return CitationPart(source.url, source.title, cited or None)


def _answer_parts(blocks: list[wire.ContentPart], field: str) -> list[Part]:
    return [_answer_part(block, field) for block in blocks]


def _answer_part(block: wire.ContentPart, field: str) -> Part:
    if type(block) is wire.Refusal:
        return RefusalPart(block.refusal)
    if type(block) is wire.ToolUse:
        return ToolCallPart(block.id, block.name, block.input)
    if type(block) is wire.ReasoningText:
        return ThinkingPart(block.text)
    if type(block) is not wire.Thinking:
        return _prompt_part(block, f"{field}.content")
    if isinstance(block.thinking, str):
        return ThinkingPart(block.thinking)
    return ThinkingPart("".join([each.text for each in block.thinking]))


def _prompt_part(block: Shape, field: str) -> PromptPart:
    match block:
        case wire.Text():
            return TextPart(block.text)
        case wire.Image():
            image = _address(block.image_url)
            return ImagePart(**url_source(image.url, f"{field}.image_url.url"), detail=image.detail)
        case wire.Video():
            return VideoPart(**url_source(_address(block.video_url).url, f"{field}.video_url.url"))
        case wire.Document():
            source = url_source(block.document_url, f"{field}.document_url")
            return DocumentPart(**source, filename=block.document_name)
        case wire.Audio():
            return _audio(block.input_audio, f"{field}.input_audio")
        case wire.Attachment():
            return read_file(block.file, f"{field}.file")
    raise unreadable(block, field)


def _address(given: wire.Address | str) -> wire.Address:
    return wire.Address(given) if isinstance(given, str) else given


def _audio(sound: wire.Sound | str, field: str) -> AudioPart:
    if isinstance(sound, wire.Sound):
        subtype = "mpeg" if sound.format == "mp3" else sound.format
        return AudioPart(f"audio/{subtype}", sound.data)
    if ":" not in sound:
        raise refusal(field, "bare base64 does not say what format the sound has")
    return AudioPart(**url_source(sound, field))
