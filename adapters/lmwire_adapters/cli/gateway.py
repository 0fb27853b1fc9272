"""`lmwire gateway`: providers behind guards, for clients of any of six wires."""

import argparse
import logging
import os
from importlib.util import find_spec

from lmwire import (
    ClientRequest,
    Message,
    Request,
    UnsupportedModelError,
    get_provider,
    prepare,
    read_request,
)
from lmwire.dialects.registry import FOR_BROWSERS
from lmwire_adapters import AsyncSource, Fallback, StreamOptions
from lmwire_adapters.cli.gateway_settings import (
    OPTIONS,
    UPSTREAM_OPTIONS,
    Section,
    blaming,
    read_config,
)
from lmwire_adapters.cli.listen import listen
from lmwire_adapters.cli.options import (
    Commands,
    Values,
    add_options,
    defaults,
    given,
    guards,
    provider_key,
    think_tags,
)
from lmwire_adapters.server.access import Access, is_loopback
from lmwire_adapters.server.gateway import Gateway
from lmwire_adapters.server.log import log
from lmwire_adapters.server.route import Route, Router

CLIENT_KEY = "LMWIRE_GATEWAY_KEY"


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser(
        "gateway",
        help="serve providers to clients of any wire, behind guards",
        epilog=f"If {CLIENT_KEY} is set, clients must show it. Any host but loopback needs it.",
    )
    add = parser.add_argument
    add("provider", nargs="?", metavar="PROVIDER", help="its key comes from its usual variable")
    add("--config", metavar="FILE", help="a TOML file of models, guards and these options")
    add_options(parser, OPTIONS)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    top, models = Section({}, [], ""), dict[str, Section]()
    if args.config is not None:
        top, models = read_config(args.config)
    # The command line wins over the file, but guards add up, so that neither can switch one off.
    settings = defaults(OPTIONS) | top.values | given(args)
    top = Section(settings, top.guards + guards(vars(args)), top.place)
    gateway = _gateway(top, models)
    _log_to_standard_error()
    _warm_up()
    address = settings["host"], settings["port"]
    return listen(gateway, *address, drain=settings["drain"], workers=settings["workers"])


def _gateway(top: Section, models: dict[str, Section]) -> Gateway:
    settings = top.values
    access = _access(settings["host"])
    options = _asking_options(settings)
    options["requirements"] = top.guards
    with blaming(f"{top.place}fallback"):
        options["fallbacks"] = [_fallback(text) for text in settings["fallback"] or ()]
    if settings["trace"]:
        options.update(_tracing_options())
    source = _main_source(top)
    upstream: AsyncSource | Router
    if settings["browser_model"] not in (None, *models):
        name = settings["browser_model"]
        raise ValueError(f"{top.place}browser_model: no model of the file is called {name!r}")
    if models:
        for_other_names = None if source is None else Route(source, settings["model"])
        upstream = _router(_routes(models, settings), for_other_names, settings["browser_model"])
    elif source is not None:
        upstream = source
    else:
        raise ValueError(
            f"{top.place}there is nothing to serve: "
            "name a PROVIDER, or give a --config that has [models.NAME] tables"
        )
    return Gateway(
        upstream,
        model=settings["model"],
        models=list(models) or None,
        access=access,
        max_body=settings["max_body"],
        keep_alive=settings["keep_alive"],
        client_timeout=settings["client_timeout"],
        dialects=settings["dialect"],
        trust=settings["trust"] or (),
        **options,
    )


def _routes(models: dict[str, Section], settings: Values) -> dict[str, Route]:
    """A route for each of the file's models. One that is also a fallback shares its connections."""
    upstreams = {
        name: Fallback(_source_of(model), model.values.get("model", name))
        for name, model in models.items()
    }
    routes = {}
    for name, model in models.items():
        options = _asking_options({**settings, **model.values})
        # A request is guarded before it is known which of these will answer it.
        may_answer = dict.fromkeys([name, *model.values.get("fallbacks", ())])
        options["requirements"] = [guard for each in may_answer for guard in models[each].guards]
        if "fallbacks" in model.values:
            options["fallbacks"] = [upstreams[other] for other in model.values["fallbacks"]]
        routes[name] = Route(upstreams[name].source, upstreams[name].model, **options)
    return routes


def _router(
    routes: dict[str, Route], for_other_names: Route | None, for_browsers: str | None
) -> Router:
    def route(client: ClientRequest) -> Route:
        if client.dialect in FOR_BROWSERS:
            if for_browsers is not None:
                return routes[for_browsers]
            if for_other_names is not None:
                return for_other_names
            raise UnsupportedModelError("the gateway has no browser_model for chat pages")
        if found := routes.get(client.model, for_other_names):
            return found
        known = ", ".join(routes)
        raise UnsupportedModelError(f"there is no model {client.model[:100]!r}, only {known}")

    return route


def _asking_options(values: Values) -> StreamOptions:
    return {
        "retries": values["retries"],
        "first_token_timeout": values["first_token_timeout"],
        "deadline": values["deadline"],
        "think_tags": think_tags(values["think_tags"]),
    }


def _tracing_options() -> StreamOptions:
    if find_spec("opentelemetry") is None:
        raise ValueError("--trace needs lmwire's extra `otel`")
    from opentelemetry import metrics, trace

    return {"tracer": trace.get_tracer("lmwire"), "meter": metrics.get_meter("lmwire")}


def _access(host: str) -> Access:
    """The key comes from a variable, because every user of a machine can read its commands."""
    if key := os.environ.get(CLIENT_KEY, "").strip():
        return Access([key])
    if not is_loopback(host):
        raise ValueError(
            f"--host {host} needs a client key, or anyone could use yours: set {CLIENT_KEY}"
        )
    return Access()


def _main_source(top: Section) -> AsyncSource | None:
    """The source of the PROVIDER that is no model's own, if there is one."""
    if "provider" in top.values:
        return _source_of(top)
    for name in UPSTREAM_OPTIONS:
        if top.values[name] is not None:
            raise ValueError(f"{top.place}{name}: it needs a provider beside it")
    return None


def _source_of(section: Section) -> AsyncSource:
    values, place = section.values, section.place
    with blaming(f"{place}provider"):
        get_provider(values["provider"])
    with blaming(f"{place}key_from"):
        key = provider_key(values.get("key_from"))
    with blaming(f"{place}base_url"):
        return _source(values["provider"], values.get("base_url"), key)


def _fallback(text: str) -> Fallback:
    provider, _, model = text.partition(":")
    return Fallback(_source(provider), model or None)


def _source(provider: str, base_url: str | None = None, key: str | None = None) -> AsyncSource:
    """aiohttp comes with the `serve` extra, and costs a third as much for each frame as httpx."""
    from lmwire_adapters.auth import cloud_auth

    auth = None if key else cloud_auth(provider, base_url)
    if find_spec("aiohttp"):
        from lmwire_adapters.aiohttp import AiohttpSource

        return AiohttpSource(provider, base_url=base_url, api_key=key, auth=auth)
    from lmwire_adapters.httpx import HttpxSource

    return HttpxSource(provider, base_url=base_url, api_key=key, auth=auth)


def _log_to_standard_error() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def _warm_up() -> None:
    """Load each wire's request reader now, so that its first client holds up nobody's stream."""
    for wire in ("openai_chat", "openai_responses", "anthropic", "gemini"):
        prepared = prepare(wire, Request("m", [Message.user("hi")]))
        read_request(wire, prepared.body, path=prepared.path)
