"""`lmwire vet`: lmwire as a subject. One JSON message a line in, one reply a line out."""

import argparse
import json
import re
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Literal, get_args, get_origin
from urllib.parse import parse_qsl

from msgspec import Struct

import lmwire
from lmwire import (
    Dialect,
    Failure,
    Limits,
    LMWireError,
    Request,
    StreamMachine,
    from_dict,
    to_dict,
)
from lmwire.dialects.prepare import prepare_in
from lmwire.vocabulary.jsontext.text import Json
from lmwire_conformance.cases.frames import slices

_Target = str | Dialect

_EXTENSIONS = ["headers", "limits", "read_error", "read_sizes"]
# lm15 needs a preset to cut a stop sequence that the server echoes. lmwire always cuts.
_PRESETS = {"tinker": "openai_chat"}
_FAILURE_FIELDS = ("feature", "retry_after", "rule", "frame", "part_index")
# The protocol's kinds of value. Its others belong to lm15's files, batches, media and sign-in.
_KINDS: dict[str, object] = {
    "part": lmwire.Part,
    "message": lmwire.Message,
    "tool": lmwire.Tool,
    "tool_choice": lmwire.ToolChoice,
    "reasoning": lmwire.Reasoning,
    "config": lmwire.Config,
    "cache_config": lmwire.CacheConfig,
    "token_logprob": lmwire.TokenLogprob,
    "continuation_state": lmwire.ContinuationState,
    "error_detail": lmwire.ErrorDetail,
    "delta": lmwire.Delta,
    "usage": lmwire.Usage,
    "stream_event": lmwire.StreamEvent,
    "request": Request,
    "response": lmwire.Response,
}


class _Failed(Exception):
    """A stream's failure, with more fields for the reply's error."""

    def __init__(self, failure: Failure, **more: object) -> None:
        self.failure, self.more = failure, more


def add_command(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser("vet", help="answer the vet protocol on standard input")
    parser.set_defaults(run=lambda args: serve())


def serve(respond: Callable[[object], Json] | None = None) -> int:
    out = sys.stdout
    with redirect_stdout(sys.stderr):  # a dialect's own print() must not pass for a reply
        for line in sys.stdin.buffer:
            if not line.strip():
                continue
            try:
                message = json.loads(line)
            except (ValueError, RecursionError) as error:
                reply = {"id": None, "ok": False, "error": _describe(error)}
            else:
                reply = (respond or answer)(message)
            print(json.dumps(reply, separators=(",", ":")), file=out, flush=True)
    return 0


def answer(message: object, dialects: Mapping[str, Dialect] = {}) -> Json:
    """The reply to one message. `dialects` adds some that are not registered."""
    id = message.get("id") if isinstance(message, dict) else None
    try:
        return {"id": id, "ok": True, "result": _result(message, dialects)}
    except Exception as error:
        return {"id": id, "ok": False, "error": _describe(error)}


def _result(message: object, dialects: Mapping[str, Dialect]) -> Json:
    if not isinstance(message, dict):
        raise ValueError("a message is a JSON object")
    op = str(message.get("op"))
    if op == "capabilities":
        return {
            "language": "python",
            "ops": sorted([op, *_OPS, *_VOCABULARY_OPS]),
            "impl_version": version("lmwire"),
            "dialects": list(dict.fromkeys([*lmwire.dialect_names(), *dialects])),
            "extensions": _EXTENSIONS,
        }
    if op in _VOCABULARY_OPS:
        return _VOCABULARY_OPS[op](message)
    if op not in _OPS:
        raise ValueError(f"unknown op: {op}")
    name = str(message["provider"])
    return _OPS[op](dialects.get(name) or _PRESETS.get(name, name), message)


def _describe(error: Exception) -> Json:
    if not isinstance(error, _Failed | LMWireError):
        return {"type": type(error).__name__, "message": str(error)}
    failure = error.failure
    fields = {name: getattr(failure, name) for name in _FAILURE_FIELDS}
    known = {name: value for name, value in fields.items() if value is not None}
    if isinstance(error, _Failed):
        known |= error.more
    if failure.partial is not None:
        known["partial_response"] = _response(failure.partial)["canonical_response"]
    return {
        "type": type(failure.exception()).__name__,
        "code": failure.code,
        "provider_code": failure.provider_code,
        "message": failure.message,
        **known,
    }


def _response(response: lmwire.Response) -> Json:
    """The protocol has `unmapped` beside the response."""
    data = to_dict(response)
    unmapped = data.pop("unmapped", None)
    if unmapped:
        return {"canonical_response": data, "unmapped": unmapped}
    return {"canonical_response": data}


def _request(message: Json) -> Request:
    return from_dict(message["canonical_request"], Request)


def _run(machine: StreamMachine, message: Json, status: int, body: bytes) -> list[Json]:
    """Returns the canonical events."""
    outputs = machine.start() + machine.receive_head(status, message.get("headers") or {})
    for data in slices(body, message.get("read_sizes", [])):
        outputs += machine.receive(data)
    if message.get("read_error"):
        outputs += machine.abort(ConnectionResetError())
    else:
        outputs += machine.receive_eof()
    return [to_dict(output) for output in outputs if isinstance(output, lmwire.StreamEvent)]


def _read(target: _Target, message: Json) -> Json:
    stream, limits = message["op"] == "replay_stream", Limits(**message.get("limits", {}))
    machine = StreamMachine(target, _request(message), limits=limits, stream=stream)
    events = _run(machine, message, 200, b64decode(message["body_b64"]))
    trace = {"events": events} if stream else {}
    if machine.error is not None:
        raise _Failed(machine.error, **trace)
    assert machine.response is not None
    return trace | _response(machine.response)


def _normalize_error(target: _Target, message: Json) -> Json:
    machine = StreamMachine(target, Request("m", [lmwire.Message.user("")]))
    _run(machine, message, int(message["status"]), message["body_text"].encode(errors="replace"))
    if machine.error is None:
        raise ValueError("this status and body are an answer, not an error")
    error = _describe(_Failed(machine.error))
    return {"class": error.pop("type"), **error}


def _build_request(target: _Target, message: Json) -> Json:
    request, stream = _request(message), bool(message.get("stream"))
    if isinstance(target, str):
        row = lmwire.get_provider(target)
        prepared = lmwire.prepare(row, request, stream=stream)
    else:
        row = lmwire.Provider(target.name, target.name)
        prepared = prepare_in(target, row, request, stream)
    path, _, query = prepared.path.partition("?")
    # No variable is read, so a row's placeholders get their defaults or stay as they are.
    base = message.get("base_url") or re.sub(r"\{\w+:([^}]*)\}", r"\1", row.base_url or "")
    headers = dict(prepared.headers)
    if key := message.get("api_key"):
        headers[row.key_header] = f"Bearer {key}" if row.key_header == "authorization" else key
    result = {
        "method": prepared.method,
        "url": base.rstrip("/") + path,
        "params": dict(parse_qsl(query)),
        "headers": headers,
        "body": json.loads(prepared.body),
    }
    adaptations = [to_dict(adaptation) for adaptation in prepared.adaptations]
    for adaptation in adaptations:
        adaptation.pop("reason", None)  # the protocol leaves its wording to each library
    if adaptations:
        result["adaptations"] = adaptations
    return result


def _write_stream(target: _Target, message: Json) -> Json:
    try:
        writer = lmwire.stream_writer(target)
    except ValueError as error:
        raise lmwire.UnsupportedFeatureError(str(error)) from None
    body = b"".join(writer.write(from_dict(event)) for event in message["events"]) + writer.close()
    return {"body_b64": b64encode(body).decode(), "losses": [str(loss) for loss in writer.losses]}


def _read_request(target: _Target, message: Json) -> Json:
    try:
        incoming = lmwire.read_request(target, message["body"], path=message.get("path"))
    except ValueError as error:
        raise lmwire.UnsupportedFeatureError(str(error)) from None
    losses = [str(loss) for loss in incoming.losses]
    return {"canonical_request": to_dict(incoming.request), "losses": losses}


def _read_and_written(message: Json) -> Json:
    kind = message["kind"]
    if kind not in _KINDS:
        raise ValueError(f"unknown kind: {kind}")
    # mypy takes no union for a type, though `from_dict` does.
    return to_dict(from_dict(message["value"], _KINDS[kind]))  # type: ignore[call-overload]


def _surface_dump(message: Json) -> Json:
    """The protocol wants this found by reflection, so that no list can go out of date."""
    types, enums = {}, {}
    for name in lmwire.__all__:
        value = getattr(lmwire, name)
        if get_origin(value) is Literal:
            enums[name] = list(get_args(value))
        elif isinstance(value, type) and issubclass(value, Struct):
            types[name] = {"fields": list(value.__struct_fields__)}
    return {"types": types, "enums": enums}


# These ops name no provider.
_VOCABULARY_OPS: dict[str, Callable[[Json], Json]] = {
    "serde_roundtrip": lambda message: {"value": _read_and_written(message)},
    "validate": lambda message: {"ok": True, "normalized": _read_and_written(message)},
    "surface_dump": _surface_dump,
}
_OPS = {
    "ingest_openai_chat": _read_request,
    "read_request": _read_request,
    "replay_stream": _read,
    "parse_response": _read,
    "normalize_error": _normalize_error,
    "build_request": _build_request,
    "write_stream": _write_stream,
}

if __name__ == "__main__":
    raise SystemExit(serve())
