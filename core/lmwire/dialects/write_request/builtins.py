"""Builtin tools: the portable names and options, and how a wire spells or refuses them."""

import re
from collections.abc import Mapping

from lmwire.dialects.write_request.draft import Draft
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import BuiltinTool

PORTABLE_NAMES = ("web_search", "web_fetch", "code_execution")
# The portable options of the two web tools, and whether the caller relies on each being obeyed.
PORTABLE_OPTIONS = {
    "allowed_domains": True,
    "blocked_domains": True,
    "max_uses": False,
    "user_location": False,
}


def builtin_type(draft: Draft, tool: BuiltinTool, types: Mapping[str, str], own: str) -> str:
    """The wire's name for a tool. `types` has the portable ones; `own` matches the wire's own."""
    if known := draft.quirks.builtin_tools.get(tool.name) or types.get(tool.name):
        return known
    if tool.config and "type" in tool.config:
        return str(tool.config["type"])
    if tool.name in PORTABLE_NAMES or not re.fullmatch(own, tool.name):
        draft.refuse(f"tools[{tool.name}]", "it has no such builtin tool")
    return tool.name


def builtin_options(draft: Draft, tool: BuiltinTool, places: Mapping[str, str]) -> Json:
    """The tool's config, with each portable option moved to its place on this wire."""
    options = dict(tool.config or {})
    if tool.name not in PORTABLE_NAMES:
        return options
    for name, relied_on in PORTABLE_OPTIONS.items():
        if (value := options.pop(name, None)) is None:
            continue
        field = f"tools[{tool.name}].{name}"
        if name in places:
            outer, _, inner = places[name].partition(".")
            options[outer] = {**options.get(outer, {}), inner: value} if inner else value
        elif relied_on:
            draft.refuse(field, "its tool cannot be held to a list of domains in this way")
        else:
            draft.adapt(field, "dropped", "its tool has no such option", value)
    return options
