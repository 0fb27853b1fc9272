"""A client's request for an upstream of its own dialect: only what has to change is changed."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, in_envelope
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.refit import refits_of
from lmwire.dialects.write_request.wordings import WITHOUT_SEALED
from lmwire.server.edit_request.body import Body
from lmwire.server.edit_request.editor import RequestEditor
from lmwire.server.edit_request.settings import STAND_IN, Write, fit_settings
from lmwire.server.read_request.problems import invalid
from lmwire.server.read_request.shapes import check
from lmwire.server.wires import request_reader
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request

# The only headers that go on: a body may depend on them, and none is a credential.
_BODY_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
# The fields of a body that depend on where it is sent.
_ADDRESS_FIELDS = ("model", "anthropic_version")
# A cloud rejects a whole request for one beta that it lacks. These, without their dates, are those
# that litellm's anthropic_beta_headers_config.json gives for each.
# fmt: off
_CLOUD_BETAS = (
    "compact", "computer-use", "context-1m", "context-management", "dangerous-tool-use",
    "interleaved-thinking", "per-turn-control", "thinking-binding-controls",
    "thinking-display-updates", "tool-search-tool",
)
_VERTEX_BETAS = (*_CLOUD_BETAS, "web-search")
_BEDROCK_BETAS = (
    *_CLOUD_BETAS, "effort", "fine-grained-tool-streaming", "mid-conversation-output-config",
    "mid-conversation-tool-changes", "output-128k", "token-efficient-tools", "tool-examples",
)
# fmt: on
_CLOUD_NAMES = {"advanced-tool-use-2025-11-20": "tool-search-tool-2025-10-19"}


def can_edit(dialect: str, own: Request, request: Request) -> bool:
    """Whether `request` is the client's `own` but for its model, its settings and later turns."""
    if (request.system, request.tools) != (own.system, own.tools):
        return False
    if not request_reader(dialect).editor.places:  # a third party's dialect, with no editor
        return (request.messages, request.config) == (own.messages, own.config)
    return _added_messages(own, request) is not None


class Hop:
    """Makes the HTTP request for one attempt from a client's body and headers."""

    def __init__(
        self,
        dialect: str,
        body: Body,
        headers: Mapping[str, str],
        provider: Provider,
        write: Write,
    ) -> None:
        self._editor_class = request_reader(dialect).editor
        self._body, self._headers = body, headers
        self._provider, self._write = provider, write

    def prepare(self, own: Request, request: Request, is_fallback: bool) -> PreparedRequest:
        """`own` is what the body says, and `request` what is to be asked. See `can_edit`."""
        # This keeps what a refit has learned about the model.
        addressed = replace(request, messages=(STAND_IN,), system=None, tools=(), config=Config())
        editor = self._editor_class(self._body, Draft(self._provider, addressed, False))
        # With the client's own model and settings, the provider's error is the client's to see.
        is_refitted = any(refit != WITHOUT_SEALED for refit in refits_of(request))
        is_changed = (request.model, request.config) != (own.model, own.config)
        if is_changed or is_refitted or is_fallback:
            fit_settings(editor, own.config, request, self._write)
        if added := _added_messages(own, request):
            self._append(editor, own, request, added)
        editor.mend()
        envelope = self._write(addressed)
        headers = self._passed_headers(envelope.headers, editor)
        _readdress(self._body, envelope)
        prepared = PreparedRequest(
            "POST", envelope.path, headers, self._body.encode(), editor.adaptations
        )
        return in_envelope(dialect_of(self._provider), prepared)

    def _append(
        self, editor: RequestEditor, own: Request, request: Request, added: Sequence[Message]
    ) -> None:
        """Add a repair's turns, as `prepare` writes them."""
        config = Config(store=request.config.store)  # which says how reasoning can go back
        prepared = self._write(Request(request.model, (STAND_IN, *added), config=config))
        _, *written = msgspec.json.decode(prepared.body)[editor.messages_field]
        kept = len(request.messages) - len(added)
        editor.append(written, replace_prefill=kept < len(own.messages))

    def _passed_headers(self, own: Mapping[str, str], editor: RequestEditor) -> dict[str, str]:
        given, draft = dict(self._headers), editor.draft
        if needed := draft.headers.get("anthropic-beta"):
            given["anthropic-beta"] = f"{given.get('anthropic-beta', '')},{needed}".lstrip(",")
        # A client that puts the version in its body was written for the cloud, and knows its betas.
        is_for_cloud = "anthropic_version" in self._body.fields
        if editor.on_cloud and "anthropic-beta" in given and not is_for_cloud:
            given["anthropic-beta"] = _cloud_betas(given["anthropic-beta"], draft)
        return with_body_headers(own, given)


def _readdress(body: Body, envelope: PreparedRequest) -> None:
    """Give a body the model and the version that `prepare` wrote in `envelope`, or none."""
    wanted = msgspec.json.decode(envelope.body)
    for name in _ADDRESS_FIELDS:
        body.put(name, wanted.get(name))
    for name in list(body.fields):
        if name != "model" and name.lower() == "model":  # which a server in Go takes for the model
            body.put(name, None)
    if betas := wanted.get("anthropic_beta"):  # a row's own, which Bedrock takes in the body
        given = check(body.get("anthropic_beta") or [], list[str], "anthropic_beta")
        body.put("anthropic_beta", list(dict.fromkeys(betas + given)))


def with_body_headers(own: Mapping[str, str], clients: Mapping[str, str]) -> dict[str, str]:
    """A provider's `own` headers, and those of the client's that its body depends on."""
    headers = dict(own)
    for name in _BODY_HEADERS:
        if not (value := clients.get(name)):
            continue
        if not (value.isascii() and value.isprintable()):
            raise invalid(name, "it has characters that no header can carry")
        if name.endswith("-beta") and name in headers:  # a list, to which both add
            value = f"{headers[name]},{value}"
        headers[name] = value
    return headers


def _cloud_betas(header: str, draft: Draft) -> str:
    asked = [_CLOUD_NAMES.get(name, name) for name in header.replace(",", " ").split()]
    known = _VERTEX_BETAS if draft.quirks.publisher else _BEDROCK_BETAS
    kept = [name for name in asked if name.rstrip("-0123456789") in known]
    if kept != asked:
        reason = "this host rejects the betas that it lacks"
        draft.adapt("anthropic-beta", "substituted", reason, asked, kept)
    return ",".join(dict.fromkeys(kept))


def _added_messages(own: Request, request: Request) -> Sequence[Message] | None:
    """What follows the client's messages, or None if those have been changed.

    A repair joins a prefill to the draft that continued it, so the prefill then counts as added.
    """
    count = len(own.messages)
    if request.messages[:count] == own.messages:
        return request.messages[count:]
    is_continued = own.messages[-1].role == "assistant" and len(request.messages) > count
    if is_continued and request.messages[: count - 1] == own.messages[:-1]:
        return request.messages[count - 1 :]
    return None
