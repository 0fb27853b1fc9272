"""Visits every piece of text in a `Request`, as `body.py` does in a client's own body."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from msgspec import to_builtins
from msgspec.structs import replace

from lmwire.dialects.write_request.media import with_named_type
from lmwire.guards.request.body import Rewrite, Walk, is_text
from lmwire.guards.state import is_signature
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import ContinuationState, MediaPart, Part
from lmwire.vocabulary.request import Request, Tool

P = TypeVar("P", bound=Part)

_LABELS = ("filename", "title")  # that some kinds of media have


def rewrite_request(request: Request, rewrite: Rewrite) -> Request:
    """The request with `rewrite` applied to each piece of text."""
    walk = Walk(rewrite)
    system = request.system
    if isinstance(system, str):
        system = rewrite(system)
    elif system is not None:
        system = _parts(walk, system)
    return replace(
        request,
        system=system,
        tools=tuple([_tool(walk, tool) for tool in request.tools]),
        messages=tuple([_message(walk, message) for message in request.messages]),
        config=_config(walk, request.config),
    )


def rewrite_message(message: Message, rewrite: Rewrite) -> Message:
    """The same for one message."""
    return _message(Walk(rewrite), message)


def models_own_texts(messages: Sequence[Message]) -> set[str]:
    """The texts that only the assistant's turns have."""
    own: set[str] = set()
    others: set[str] = set()
    of_model, of_others = Walk(collector(own)), Walk(collector(others))
    for message in messages:
        walk = of_model if message.role == "assistant" else of_others
        _message(walk, message)
    return own - others


def collector(texts: set[str]) -> Rewrite:
    """A rewriting that changes nothing, and gathers what it is shown."""

    def collect(text: str) -> str:
        texts.add(text)
        return text

    return collect


def _message(walk: Walk, message: Message) -> Message:
    state = _state(walk, message.continuation) if message.continuation else ()
    parts = _parts(walk, message.parts)
    if parts is message.parts and not state:
        return message
    return replace(message, parts=parts, continuation=state)


def _parts(walk: Walk, given: Sequence[P]) -> Sequence[P]:
    """`given` itself if none of them changes, which saves checking what holds them again."""
    parts = []
    has_changed = False
    for part in given:
        new = _part(walk, part)
        parts.append(new)
        has_changed = has_changed or new is not part
    return tuple(parts) if has_changed else given


def _part(walk: Walk, given: P) -> P:
    part: Part = given
    if part.continuation:
        if part.type == "thinking" and any(map(is_signature, part.continuation)):
            return given
        given = replace(given, continuation=_state(walk, part.continuation))
    if part.type == "text" or part.type == "refusal" or part.type == "thinking":
        text = walk.text(part.text)
        return given if text == part.text else replace(given, text=text)
    if part.type == "tool_call":
        return replace(given, input=walk.data(to_builtins(part.input)))
    if part.type == "tool_result":
        content = _parts(walk, part.content)
        return given if content is part.content else replace(given, content=content)
    if part.type == "data":
        return replace(given, value=walk.data(to_builtins(part.value)))
    if part.type == "citation":
        return _fields(walk, given, ("text", "url", "title"))
    return replace(_fields(walk, given, _LABELS), **_media(walk, part))


def _fields(walk: Walk, holder: P, names: Iterable[str]) -> P:
    texts = {name: getattr(holder, name, None) for name in names}
    return replace(holder, **{name: walk.text(text) for name, text in texts.items() if text})


def _media(walk: Walk, part: MediaPart) -> dict[str, str]:
    if part.data is not None:
        return {"data": walk.file(part.data, part.media_type)}
    if part.url is not None:
        return {"url": walk.address(part.url)}
    if part.path is not None and is_text(with_named_type(part, str(part.path)).media_type):
        raise UnsupportedFeatureError("a text file cannot be searched by its path: give its data")
    return {}


def _state(walk: Walk, states: Sequence[ContinuationState]) -> tuple[ContinuationState, ...]:
    """Only the activity of a provider's own tools may be altered and still be taken back."""
    return tuple(
        replace(state, data=walk.value(to_builtins(state.data), ""))
        if state.kind == "server_block"
        else state
        for state in states
    )


def _tool(walk: Walk, tool: Tool) -> Tool:
    if tool.type == "builtin":
        return replace(tool, config=_declared(walk, tool.config))
    description = tool.description and walk.text(tool.description)
    return replace(tool, description=description, parameters=_declared(walk, tool.parameters))


def _declared(walk: Walk, schema: Any) -> Any:
    copy = to_builtins(schema)
    walk.descriptions(copy)
    return copy


def _config(walk: Walk, config: Config) -> Config:
    extensions = to_builtins(config.extensions)
    if extensions:
        walk.body(extensions)
    cache = config.cache
    if cache is not None and cache.key:
        cache = replace(cache, key=walk.text(cache.key))
    return replace(
        config,
        user_id=config.user_id and walk.text(config.user_id),
        stop=tuple(map(walk.text, config.stop)),
        response_format=_declared(walk, config.response_format),
        extensions=extensions,
        cache=cache,
    )
