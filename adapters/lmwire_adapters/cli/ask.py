"""`lmwire ask`: one prompt, streamed to the terminal."""

import argparse

from lmwire import Config, LifecycleEvent, Message, Request, RetryEvent
from lmwire_adapters import Record, stream_sync
from lmwire_adapters.cli.options import (
    PROVIDER_OPTIONS,
    Commands,
    add_options,
    add_stream_options,
    output_form,
    provider_key,
    stream_options,
)
from lmwire_adapters.cli.show import complain, show


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser("ask", help="send a prompt and stream the answer")
    parser.add_argument(
        "provider", metavar="PROVIDER", help="its key comes from its usual variable"
    )
    add_options(parser, PROVIDER_OPTIONS)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument("--record", metavar="FILE", help="save the exchange for `lmwire replay`")
    parser.add_argument("--system", metavar="TEXT")
    parser.add_argument("--max-tokens", type=int, metavar="N")
    add_stream_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from lmwire_adapters.auth import cloud_auth
    from lmwire_adapters.httpx import HttpxSource

    config = Config(max_tokens=args.max_tokens)
    request = Request(args.model, [Message.user(args.prompt)], args.system, config=config)
    key = provider_key(args.key_from)
    auth = None if key else cloud_auth(args.provider, args.base_url)
    with HttpxSource(args.provider, base_url=args.base_url, api_key=key, auth=auth) as http:
        source = Record(http, args.record) if args.record else http
        options = stream_options(args)
        options["hooks"] = [_tell_of_retries]
        status = show(stream_sync(request, source, **options), output_form(args))
    return 1 if isinstance(source, Record) and source.error else status


def _tell_of_retries(stream_id: str, event: LifecycleEvent) -> None:
    if isinstance(event, RetryEvent):
        complain(f"retrying in {event.delay:.1f} s: {event.error.message}")
