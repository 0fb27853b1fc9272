"""A provider: a row of data that says where and how a dialect is spoken."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

ChoiceLevel = Literal["subset", "one", "mode", "nothing"]
"""How much of a tool choice a server obeys: a subset, one forced tool, the mode, or nothing."""


class Quirks(Struct, frozen=True, kw_only=True):
    """How a server departs from its dialect. The defaults suit most compatible servers."""

    fields: Mapping[str, str | None] = {}  # setting: its place in the body, or None if it has none
    efforts: tuple[str, ...] | None = None  # the reasoning efforts it takes, in rising order
    tool_choice: ChoiceLevel | None = None
    builtin_tools: Mapping[str, str] = {}  # canonical name: the wire's type
    call_id: str | None = None  # a pattern that call ids must match
    tool_name: str | None = None  # and the same for the names of tools
    user_id: str | None = None  # and for the user's id, whose digest is sent otherwise
    most_stops: int | None = None  # stop sequences; the rest are applied on the client
    ranges: tuple[tuple[str, float, float], ...] = ()  # a setting, its least value and its most
    output_limit: int | None = None  # in tokens, where the host's is lower than the model's
    openai_limits: bool = False  # a model of no known family is OpenAI's, and has its limits
    needs_json_word: bool = False  # JSON mode is rejected unless a message says "JSON"
    family: str | None = None  # to assume for a model whose name says nothing, such as "grok"
    takes_state: bool = True  # False: it rejects state from other hosts of its dialect
    thinking_field: str | None = None  # the field for earlier thinking, or "content" for a block
    # Chat Completions
    stream_usage: bool = True
    cache_hints: bool = False  # OpenAI's key, retention and marks
    json_schema: bool = True
    json_object: bool = True  # False: it goes as the schema of any object
    plain_roots: bool = False  # a tool's schema must be one object that has `properties`
    closed_formats: bool = False  # a strict response format is held to OpenAI's rules
    tiers: Mapping[str, str | None] = {}  # another wire's service tier: its own word, or None
    top_p_when_greedy: bool = True  # False: a temperature of 0 goes with no `top_p`
    format_with_tools: bool = True
    format_with_forced_tool: bool = True
    thinking_with_forced_tool: bool = True
    reasoning: Literal["effort", "object", "switch", "parsed", "template"] = "effort"
    needs_thinking: bool = False  # `thinking_field` must be there even when empty
    media: tuple[str, ...] = ("image",)
    result_media: tuple[str, ...] = ()
    style: Literal["openai", "mistral"] = "openai"  # of documents, audio and an answer to continue
    # Gemini and Anthropic
    publisher: str | None = None  # on Vertex, whose base URL ends with a project and location


class Variables(Struct, frozen=True, kw_only=True):
    """What the vendor's SDK reads from the environment besides the key. The sources do the same."""

    base_url: str | None = None  # a template, used instead once its first variable is set
    tokens: tuple[str, ...] = ()  # sent as "Bearer <token>" when there is no key
    headers: Mapping[str, str] = {}  # a header's name: the variable that holds its value
    header_lines: str | None = None  # a variable that holds one "Name: value" a line


class Provider(Struct, frozen=True):
    """`base_url` may hold `{VARIABLE}` or `{VARIABLE|OTHER:default}`, which the sources fill in."""

    name: str
    dialect: str
    base_url: str | None = None
    key_variables: tuple[str, ...] = ()  # none: the server needs no key
    key_header: str = "authorization"  # which takes "Bearer <key>"; any other, the bare key
    trace_name: str | None = None  # gen_ai.provider.name, if not `name`
    headers: Mapping[str, str] = {}  # sent with every request, and recorded: never a credential
    quirks: Quirks = Quirks()
    model_quirks: Mapping[str, Quirks] = {}  # in place of `quirks`, by how a model's name starts
    hosts: Mapping[str, str] = {}  # in place of a host that filling in `base_url` gives
    variables: Variables = Variables()
    models: Mapping[str, str] = {}  # a deployment's name: the known model to treat it as

    def __hash__(self) -> int:
        return hash((self.name, self.dialect, self.base_url))
