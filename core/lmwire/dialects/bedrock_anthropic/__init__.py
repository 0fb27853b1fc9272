"""Claude through Bedrock's InvokeModel: Anthropic's bodies, in Amazon's envelope."""

import builtins

import msgspec
from msgspec import Struct

from lmwire import StreamAssemblyError, TransportError, get_dialect, kit

_ANTHROPIC = get_dialect("anthropic")
_VERSION = "bedrock-2023-05-31"


class _Chunk(Struct, gc=False):
    bytes: builtins.bytes  # from base64. On Python 3.14, plain `bytes` would be this field.


class _Event(Struct, gc=False):
    chunk: _Chunk | None = None


_decode = msgspec.json.Decoder(_Event).decode


class ChunkFramer(kit.EventStreamFramer):
    """Takes Anthropic's events out of AWS's `chunk` events. Other frames go on as they are."""

    def feed(self, data: bytes) -> list[kit.Frame]:
        frames = []
        for name, payload in super().feed(data):
            try:
                chunk = None if name else _decode(payload).chunk
            except ValueError as error:
                self.fault = TransportError(f"a chunk is damaged: {error}", rule="LW-10")
                break
            frames.append((name, chunk.bytes if chunk else payload))
        return frames


class InvokeReader(_ANTHROPIC.reader):  # type: ignore[name-defined,misc]
    """Some imitators of Anthropic send no `message_stop`, but Bedrock always does."""

    def close(self) -> None:
        if not self.terminated:
            message = "the stream ended early, with no message_stop"
            raise StreamAssemblyError(message, rule="LW-2", retryable=True)
        super().close()


def write_request(draft: kit.Draft) -> None:
    """Fill in `draft` for InvokeModel."""
    assert _ANTHROPIC.write_request is not None
    _ANTHROPIC.write_request(draft)
    # Anthropic's SDK leaves the colon of a version such as "v1:0" as it is.
    model = kit.path_segment(draft, draft.request.model).replace("%3A", ":")
    method = "invoke-with-response-stream" if draft.stream else "invoke"
    draft.path = f"/model/{model}/{method}"


DIALECT = kit.Dialect(
    "bedrock_anthropic",
    InvokeReader,
    ChunkFramer,
    write_request,
    envelope=kit.Envelope(
        "anthropic",
        omitted=("model", "stream"),
        added={"anthropic_version": _VERSION},
        header_lists={"anthropic-beta": "anthropic_beta"},
        # A gateway's client may have written its body for a later version, which keeps its name.
        header_values={"anthropic-version": "anthropic_version"},
        spellings={"2023-06-01": _VERSION},
    ),
)
