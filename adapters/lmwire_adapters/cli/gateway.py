"""`lmwire gateway`: a provider behind guards, for clients of any of four wires."""

import argparse
import logging
import os
from importlib.util import find_spec
from typing import Any

from lmwire import Message, Request, prepare, read_request
from lmwire_adapters import AsyncSource, Fallback, StreamOptions
from lmwire_adapters.cli.listen import add_address_options, listen, seconds
from lmwire_adapters.cli.options import (
    add_pattern_options,
    add_provider_options,
    add_think_tags_option,
    pattern_guards,
    provider_key,
    think_tags,
)
from lmwire_adapters.server.access import Access, is_loopback
from lmwire_adapters.server.gateway import KEEP_ALIVE, MAX_BODY, Gateway
from lmwire_adapters.server.log import log

CLIENT_KEY = "LMWIRE_GATEWAY_KEY"


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "gateway",
        help="serve a provider to clients of any wire, behind guards",
        epilog=f"If {CLIENT_KEY} is set, clients must show it. Any host but loopback needs it.",
    )
    add = parser.add_argument
    add_provider_options(parser)
    add("--model", metavar="M", help="use this model, whichever a client names")
    add_pattern_options(parser)
    repeated = {"action": "append", "default": []}
    add("--fallback", **repeated, metavar="PROVIDER[:MODEL]", help="ask it if those before fail")
    add("--retries", type=int, default=0, metavar="N", help="default: 0, since clients retry")
    add("--first-token-timeout", type=seconds, metavar="SECONDS", help="for each attempt")
    add("--deadline", type=seconds, metavar="SECONDS", help="for each request")
    add_think_tags_option(parser)
    add("--trace", action="store_true", help="send spans to OpenTelemetry's global tracer")
    add(
        "--keep-alive",
        type=seconds,
        default=KEEP_ALIVE,
        metavar="SECONDS",
        help="the longest silence in a stream; default: %(default)g",
    )
    add("--max-body", type=int, default=MAX_BODY, metavar="BYTES", help="default: 32 MiB")
    add_address_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    access = _access(args.host)
    gateway = Gateway(
        _source(args.provider, args.base_url, provider_key(args)),
        model=args.model,
        access=access,
        max_body=args.max_body,
        keep_alive=args.keep_alive,
        **_options(args),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    _warm_up()
    return listen(gateway, args, grace=5)


def _warm_up() -> None:
    """Load each wire's request reader now, so that its first client holds up nobody's stream."""
    for wire in ("openai_chat", "openai_responses", "anthropic", "gemini"):
        prepared = prepare(wire, Request("m", [Message.user("hi")]))
        read_request(wire, prepared.body, path=prepared.path)


def _access(host: str) -> Access:
    """The key comes from a variable, because every user of a machine can read its commands."""
    if key := os.environ.get(CLIENT_KEY, "").strip():
        return Access([key])
    if not is_loopback(host):
        raise ValueError(
            f"--host {host} needs a client key, or anyone could use yours: set {CLIENT_KEY}"
        )
    return Access()


def _options(args: argparse.Namespace) -> StreamOptions:
    if args.retries < 0:
        raise ValueError("--retries must be 0 or more")
    options: StreamOptions = {
        "requirements": pattern_guards(args),
        "fallbacks": [_fallback(text) for text in args.fallback],
        "retries": args.retries,
        "first_token_timeout": args.first_token_timeout,
        "deadline": args.deadline,
        "think_tags": think_tags(args),
    }
    if args.trace:
        if find_spec("opentelemetry") is None:
            raise ValueError("--trace needs lmwire's extra `otel`")
        from opentelemetry import metrics, trace

        options["tracer"] = trace.get_tracer("lmwire")
        options["meter"] = metrics.get_meter("lmwire")
    return options


def _fallback(text: str) -> Fallback:
    provider, _, model = text.partition(":")
    return Fallback(_source(provider), model or None)


def _source(provider: str, base_url: str | None = None, key: str | None = None) -> AsyncSource:
    """aiohttp comes with the `serve` extra, and costs a third as much for each frame as httpx."""
    if find_spec("aiohttp"):
        from lmwire_adapters.aiohttp import AiohttpSource

        return AiohttpSource(provider, base_url=base_url, api_key=key)
    from lmwire_adapters.httpx import HttpxSource

    return HttpxSource(provider, base_url=base_url, api_key=key)
