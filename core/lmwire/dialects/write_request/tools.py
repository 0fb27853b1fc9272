"""Which tools are sent, how each is declared, and how much of the choice goes (MAP-8, MAP-17)."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from lmwire.dialects.provider import ChoiceLevel
from lmwire.dialects.write_request.draft import Draft
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import BuiltinTool, FunctionTool, Tool


class Offer(Struct, frozen=True):
    """The tools to send, and the choice among them."""

    tools: Sequence[Tool] = ()
    mode: str | None = None  # None: send no choice
    allowed: Sequence[Tool] = ()

    @property
    def forced(self) -> Tool | None:
        """The one tool that must be called, if there is one."""
        return self.allowed[0] if self.mode == "required" and len(self.allowed) == 1 else None


def offer_tools(draft: Draft, level: ChoiceLevel, strict: bool = False) -> Offer:
    """A choice that the wire cannot state is met by leaving tools out, or else refused.

    `strict` says whether the dialect sends `FunctionTool.strict`.
    """
    tools = draft.request.tools
    if not strict and any(map(is_strict, tools)):
        draft.adapt("tools[*].strict", "dropped", "arguments are not held to the schema", True)
    if draft.request.config.tool_choice is None:
        return Offer(tools)
    level = draft.quirks.tool_choice or level
    mode, names = draft.take("tool_choice.mode"), draft.take("tool_choice.allowed") or []
    if mode == "required" and not tools:
        draft.refuse("config.tool_choice.mode", "there are no tools")
    if mode == "required" and level == "nothing":
        draft.refuse("config.tool_choice.mode", "the server cannot be made to call a tool")
    if mode == "required" and not draft.model.takes_forced_call:
        draft.refuse("config.tool_choice.mode", "the model cannot be made to call a tool")
    if not tools or mode == "none":
        return _offer_no_call(draft, level)
    by_name = {tool.name: tool for tool in tools}
    offer = Offer(tools, mode, [by_name[name] for name in dict.fromkeys(names)])
    if level == "subset" or (level == "one" and offer.forced):
        return offer
    if names and len(offer.allowed) < len(tools):
        tools = [tool for tool in tools if tool.name in names]
        reason, sent = "only the allowed tools were sent", [tool.name for tool in tools]
        draft.adapt("config.tool_choice.allowed", "client_side", reason, names, sent)
    return Offer(tools, None if level == "nothing" else mode)


def _offer_no_call(draft: Draft, level: ChoiceLevel) -> Offer:
    draft.untaken.pop("tool_choice.parallel", None)  # no calls, so none in parallel
    tools = draft.request.tools
    if not tools:
        return Offer()
    if level == "nothing":
        draft.adapt("config.tool_choice.mode", "client_side", "no tools were sent", "none")
        return Offer()
    return Offer(tools, "none")


def is_strict(tool: Tool) -> bool:
    """Whether its arguments are to be held to its schema."""
    return isinstance(tool, FunctionTool) and bool(tool.strict)


def object_schema(tool: FunctionTool) -> Json:
    """The tool's schema. Several wires reject one that does not say that it is an object's."""
    return tool.parameters if "type" in tool.parameters else {"type": "object", **tool.parameters}


def declare(tool: FunctionTool, key: str, schema: Json | None = None) -> Json:
    """A function's name, its description if it has one, and its schema under `key`."""
    if schema is None:
        schema = object_schema(tool)
    if tool.description:
        return {"name": tool.name, "description": tool.description, key: schema}
    return {"name": tool.name, key: schema}


def declare_with_strict(tool: FunctionTool, key: str, schema: Json | None = None) -> Json:
    """As `declare`, on a wire whose tools are strict only if they say so."""
    declared = declare(tool, key, schema)
    if tool.strict:
        declared["strict"] = True
    return declared


# Builtin tools: the portable names and options, and how a wire spells or refuses them.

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
            if inner:  # beside what the caller put there in the wire's own spelling
                value = {**options.get(outer, {}), inner: value}
            options[outer] = value
        elif relied_on:
            draft.refuse(field, "its tool cannot be held to a list of domains in this way")
        else:
            draft.adapt(field, "dropped", "its tool has no such option", value)
    return options
