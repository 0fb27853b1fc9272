"""A short way in for programs that hold their conversation as OpenAI-style message dicts."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from lmwire.server.wires import read_request
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.schema import is_type

_STAND_IN = {"role": "user", "content": ""}


def request_from_openai_chat(body: Mapping[str, Any] | None = None, /, **fields: Any) -> Request:
    """A Request from the arguments of `client.chat.completions.create`, or from a dict of them.

    `messages` may mix dicts, the OpenAI SDK's message objects and lmwire's own Messages. This
    raises as `read_request` does, and gives a UserWarning that lists any losses.
    """
    fields = {**(body or {}), **fields}
    fields |= fields.pop("extra_body", None) or {}
    if is_type(kind := fields.get("response_format")):  # as the SDK's `parse` takes it
        schema = Config(response_format=kind).response_format or {}
        spec = {key: value for key, value in schema.items() if key != "type"}
        fields["response_format"] = {"type": "json_schema", "json_schema": spec}
    given = fields.get("messages")
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = list(given)
        fields["messages"] = [_STAND_IN if isinstance(each, Message) else each for each in given]
    incoming = read_request("openai_chat", fields)
    if incoming.losses:
        listed = "; ".join(map(str, incoming.losses))
        warnings.warn(f"not all of the request could be kept. {listed}", stacklevel=2)
    return _with_own_messages(incoming.request, given or ())


def _with_own_messages(request: Request, given: Iterable[object]) -> Request:
    """Put each Message where it stood in for a user's. Reading never joins or drops those."""
    users = (each for each in given if isinstance(each, Message) or _role(each) == "user")
    messages = []
    for message in request.messages:
        original = next(users) if message.role == "user" else None
        messages.append(original if isinstance(original, Message) else message)
    return replace(request, messages=tuple(messages))


def _role(message: Any) -> object:
    """The role of a dict, or of one of the SDK's message objects."""
    return message["role"] if isinstance(message, Mapping) else message.role
