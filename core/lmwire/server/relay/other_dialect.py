"""A client's request for an upstream of another dialect.

A client says nothing about what its own wire does unasked. Another wire may do otherwise, so here
those defaults are spelled out. And where `prepare` refuses something that a program's author could
put right, an agent's user cannot, and the conversation could never go on. There it is relaxed.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.write_request.claude import BINDING_BETA
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.schemas import count_optional, openai_obstacle
from lmwire.server.edit_request.settings import Write
from lmwire.server.loss import Loss
from lmwire.server.read_request.conversation import unanswered_result
from lmwire.server.read_request.tools import COMPACT
from lmwire.server.relay.client import ClientRequest
from lmwire.vocabulary.config import CacheConfig, ToolChoice
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import (
    CitationPart,
    MediaPart,
    Part,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from lmwire.vocabulary.request import BuiltinTool, FunctionTool, Request
from lmwire.vocabulary.schema import can_be_strict, strict_schema

_OPENAI = ("openai_chat", "openai_responses")
_STORES_UNASKED = ("openai_responses", "gemini_interactions")
_ENFORCES_SCHEMAS = ("anthropic", "gemini")  # which have no flag for that
_MEDIA = re.compile(r"messages\[\*\]\.(?:tool_result\.content|parts)\[(\w+)\]")
_BETAS_WITHOUT_FIELDS = ("context-1m", "interleaved-thinking", "output-128k")
_WEB_TOOLS = ("web_search", "web_fetch")
_ONLY_JSON = "Answer with one JSON object and nothing else: no code fence, and no words around it."
_LEAST_CACHED = 4096  # bytes, for the 1,024 tokens below which nothing is cached


class Translation:
    """Makes the HTTP request for one attempt.

    `one_call` says that the upstream could not be told to make one call at a time.
    """

    def __init__(self, client: ClientRequest, provider: Provider, request: Request) -> None:
        self._client, self._provider, self._request = client, provider, request
        incoming = client.read()  # which raises if `request` only stands in for the body
        self._marks, self._marked_parts = incoming.marks, incoming.marked_parts
        self.losses = list(incoming.losses)
        self.one_call = False

    def prepare(self, write: Write) -> PreparedRequest:
        """Raises UnsupportedFeatureError if the answer depends on what the upstream lacks."""
        if dialect_of(self._provider).speaks != self._client.dialect:
            self._keep_unstored()
            self._keep_enforced()
            self._keep_cached()
            self._keep_betas()
        while True:  # each relaxation removes its own cause, so this ends
            try:
                return write(self._request)
            except UnsupportedFeatureError as refusal:
                if not self._relax(refusal.feature or ""):
                    raise

    def _set(self, **settings: object) -> None:
        self._request = replace(self._request, config=replace(self._request.config, **settings))

    # Defaults

    def _keep_unstored(self) -> None:
        if self._provider.dialect in _STORES_UNASKED and self._request.config.store is None:
            self._set(store=False)

    def _keep_enforced(self) -> None:
        """OpenAI's wires hold an answer to its schema only if that is marked as strict."""
        if self._client.dialect not in _ENFORCES_SCHEMAS or self._provider.dialect not in _OPENAI:
            return
        format = self._request.config.response_format
        if not format or "schema" not in format or "strict" in format:
            return
        schema = format["schema"]
        # Strict mode would require what is optional, and the model would make values up.
        if can_be_strict(schema) and not (count_optional(schema) or openai_obstacle(schema)):
            self._set(response_format=format | {"schema": strict_schema(schema), "strict": True})
        else:
            why = "its schema is outside the rules of strict mode, so it is not enforced"
            self.losses.append(Loss("config.response_format", why))

    def _keep_betas(self) -> None:
        """Claude on Converse takes them in the body. Most are for fields that it does not get."""
        asked = self._client.headers.get("anthropic-beta", "").replace(",", " ").split()
        if not asked:
            return
        kept, model = [], self._draft().model
        if self._provider.dialect == "bedrock" and model.family == "claude":
            kept = [name for name in asked if name.rstrip("-0123456789") in _BETAS_WITHOUT_FIELDS]
        if kept != asked:
            self.losses.append(Loss("anthropic-beta", "the upstream does not get them all"))
        if not kept:
            return
        if model.binds_thinking or model.stale_thinking:  # this list replaces that of `prepare`
            kept.append(BINDING_BETA)
        own = {"additionalModelRequestFields": {"anthropic_beta": kept}}
        self._set(extensions=own | (self._request.config.extensions or {}))

    def _draft(self) -> Draft:
        return Draft(self._provider, self._request, False)

    def _keep_cached(self) -> None:
        """Claude caches only up to a mark. The others cache a conversation by themselves."""
        draft = self._draft()
        model, cache = draft.model, self._request.config.cache
        takes_marks = self._provider.dialect != "openai_chat" or draft.quirks.cache_hints
        if model.family == "claude" and takes_marks:
            if cache is None or not (cache.prefix or cache.key or cache.mode == "off"):
                self._mark_unasked(cache or CacheConfig())
            if cache and self._marks:
                self._keep_first_mark(cache)
            self._split_at_mark()
        elif cache and cache.prefix_until_index is not None and model.cache_marks:
            self._split_at_mark()
            self._leave_to_upstream(cache, cache.prefix_until_index)

    def _mark_unasked(self, cache: CacheConfig) -> None:
        """A mark makes the first request dearer, so it goes only where a second is likely."""
        if self._client.dialect == "anthropic" or cache.prefix_until_index is not None:
            return
        request = self._request
        has_history = any(message.role == "assistant" for message in request.messages)
        is_long = len(self._client.body) >= _LEAST_CACHED
        if (request.tools and has_history) or (is_long and (request.tools or has_history)):
            self._set(cache=replace(cache, prefix="history"))
        elif is_long and request.system:
            self._set(cache=replace(cache, prefix="stable"))

    def _keep_first_mark(self, cache: CacheConfig) -> None:
        """Conversations that share an opening read it from the cache only if it has a mark."""
        messages = self._request.messages
        end = len(messages) - 1, len(messages[-1].parts)
        before_end = [mark for mark in self._marks if mark != end]
        if not before_end or not (cache.prefix == "history" or end in self._marks):
            return
        at, self._marked_parts = before_end[0]
        self._set(cache=replace(cache, prefix="history", prefix_until_index=at))
        if len(before_end) == 1:
            self.losses = [loss for loss in self.losses if not loss.what.endswith("cache marks")]

    def _split_at_mark(self) -> None:
        """A Request marks whole messages, and what follows a client's mark is what changes."""
        cache, messages = self._request.config.cache, list(self._request.messages)
        at = cache.prefix_until_index if cache else None
        if at is None or not self._marked_parts or at >= len(messages):
            return
        parts, count = messages[at].parts, self._marked_parts
        if messages[at].role == "user" and count < len(parts):
            messages[at : at + 1] = Message.user(parts[:count]), Message.user(parts[count:])
            self._request = replace(self._request, messages=messages)

    def _leave_to_upstream(self, cache: CacheConfig, at: int) -> None:
        """A mark turns off OpenAI's own caching, so one that would move back is left out."""
        messages = self._request.messages
        marked = messages[min(at, len(messages) - 1)]
        if marked.role not in ("user", "developer") or type(marked.parts[-1]) is not TextPart:
            self._set(cache=replace(cache, prefix="history", prefix_until_index=None))

    # Relaxations

    def _relax(self, feature: str) -> bool:
        """Returns whether the request has been changed so as to do without `feature`."""
        choice = self._request.config.tool_choice or ToolChoice()
        if feature == "config.tool_choice.parallel" and choice.parallel is not None:
            self.one_call = True  # the stream writer keeps to it
            self._set(tool_choice=replace(choice, parallel=None))
            return True
        if feature.startswith("config.tool_choice") and choice.mode == "required":
            return self._offer_forced_tool(choice)
        if feature.startswith("messages[*].tool_result["):
            return self._free_results()
        if found := _MEDIA.fullmatch(feature):
            return self._withhold_media(found[1], feature)
        if feature == "config.response_format":
            return self._ask_for_json_in_words()
        if feature.startswith("tools") and choice.mode != "required" and not choice.allowed:
            return self._withhold_web_tools(feature)
        return False

    def _withhold_web_tools(self, feature: str) -> bool:
        """Codex offers a search on every turn, beside the tools that its work depends on."""
        tools = self._request.tools
        refused = [name for name in _WEB_TOOLS if feature in ("tools", f"tools[{name}]")]
        withheld = [tool for tool in tools if type(tool) is BuiltinTool and tool.name in refused]
        if not withheld or FunctionTool not in map(type, tools):
            return False
        self._request = replace(self._request, tools=[t for t in tools if t not in withheld])
        why = "the upstream cannot offer it beside the client's tools"
        self.losses += [Loss(f"tools[{tool.name}]", why) for tool in withheld]
        return True

    def _withhold_media(self, kind: str, feature: str) -> bool:
        """The model is told of a file that it cannot read.

        One that the user has only just sent is refused instead, since the question is about it.
        Agents put what a tool has read in its result, or in a message straight after that.
        """
        given = self._request.messages
        end = _start_of_question(given)
        for with_data in (False, True):  # the upstream may lack only the means to fetch one
            withhold = _Withholding(kind, "tool_result" in feature, with_data)
            earlier = tuple(map(withhold.message, given[:end]))
            if earlier != given[:end]:
                self._request = replace(self._request, messages=(*earlier, *given[end:]))
                self.losses.append(Loss(feature, "a note stands for it"))
                return True
        return False

    def _ask_for_json_in_words(self) -> bool:
        """Claude has no JSON mode, and Gemini 2.5 has none beside tools."""
        request = self._request
        if request.config.response_format != {"type": "json_object"}:
            return False
        system = request.system or ()
        if isinstance(system, str):
            system = (TextPart(system),)
        self._request = replace(request, system=(*system, TextPart(_ONLY_JSON)))
        self._set(response_format=None)
        self.losses.append(Loss("config.response_format", "JSON is asked for, but is not enforced"))
        return True

    def _offer_forced_tool(self, choice: ToolChoice) -> bool:
        """Claude Code's WebSearch and Codex's compaction force a tool that the prompt asks for."""
        request = self._request
        tools = [tool for tool in request.tools if tool.name in choice.allowed] or request.tools
        forced = [(type(tool), tool.name) for tool in tools]
        if forced not in ([(BuiltinTool, "web_search")], [(FunctionTool, COMPACT)]):
            return False
        self._set(tool_choice=None)
        self._request = replace(self._request, tools=tools)
        self.losses.append(Loss("tool_choice", "the tool is offered alone, but is not forced"))
        return True

    def _free_results(self) -> bool:
        """An agent that shortens its history may cut a call and keep its result."""
        messages = tuple(_with_free_results_as_text(self._request))
        if messages == self._request.messages:
            return False
        self._request = replace(self._request, messages=messages)
        cache = self._request.config.cache
        if cache and cache.prefix_until_index is not None:  # the indexes have moved
            self._set(cache=replace(cache, prefix="history", prefix_until_index=None))
        why = "a result that no call waits for goes on as the user's text"
        self.losses.append(Loss("messages[*].tool_result", why))
        return True


class _Withholding(Struct, frozen=True):
    """Puts a note in the place of the media of one kind, in results or else outside them."""

    kind: str
    in_results: bool
    with_data: bool

    def message(self, message: Message) -> Message:
        if not self.in_results:
            return replace(message, parts=tuple(map(self._part, message.parts)))
        return replace(message, parts=tuple(map(self._result, message.parts)))

    def _result(self, part: Part) -> Part:
        if isinstance(part, ToolResultPart):
            return replace(part, content=tuple(map(self._part, part.content)))
        return part

    def _part(self, part: Part) -> Part:
        if not isinstance(part, MediaPart) or part.type != self.kind:
            return part
        if part.data is not None and not self.with_data:
            return part
        return TextPart(f"[There was a file here ({self.kind}), which this model cannot be shown.]")


def _start_of_question(messages: Sequence[Message]) -> int:
    """Where the user's unanswered messages begin. In a tool loop there are none."""
    start = len(messages)
    while start and messages[start - 1].role in ("user", "developer"):
        start -= 1
    if start and messages[start - 1].role == "tool":
        return len(messages)
    return start


def _with_free_results_as_text(request: Request) -> Iterator[Message]:
    waiting: dict[str, int] = {}  # by id, which some servers repeat: how many calls
    for message in request.messages:
        if message.role != "tool":
            for call in message.parts_of(ToolCallPart):
                waiting[call.id] = waiting.get(call.id, 0) + 1
            yield message
            continue
        paired, free = [], []
        for result in message.parts_of(ToolResultPart):
            if waiting.get(result.id):
                waiting[result.id] -= 1
                paired.append(result)
            else:
                content = [part for part in result.content if not isinstance(part, CitationPart)]
                free += unanswered_result(result.name or result.id, content)
        if paired:
            yield replace(message, parts=tuple(paired))
        if free:
            yield Message.user(free)
