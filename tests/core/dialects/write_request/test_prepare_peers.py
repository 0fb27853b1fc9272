"""Generated and recorded requests, held against other people's knowledge of the wires."""

import json
import subprocess
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lmwire import Message, Request, to_dict
from lmwire.dialects.prepare import prepare
from lmwire.dialects.providers import provider_names
from lmwire.vocabulary.config import THINKING_BUDGETS, CacheConfig, Config, Reasoning, ToolChoice
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.parts import (
    DataPart,
    DocumentPart,
    ImagePart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)
from lmwire.vocabulary.request import FunctionTool
from tests.support import RECORDINGS, each_case, exchanges, needs_recordings, run_case

one = st.sampled_from
TEXT = one(["a", "two\nlines", 'é "q"'])
MEDIA = one([ImagePart(data="AAAA"), ImagePart(url="s3://abc/d"), DocumentPart(data="AAAA")])
PROMPT = st.lists(TEXT | MEDIA, min_size=1, max_size=2)
CONTENT = st.lists(TEXT | st.just(DataPart({"k": [1]})) | MEDIA, min_size=1, max_size=2)
SCHEMAS = one(
    [
        {"type": "object", "properties": {"$ref": {"type": "string"}}},
        {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}},
        {"type": "object", "additionalProperties": False},
    ]
)
FORMATS = st.just({"type": "json_object"}) | st.fixed_dictionaries(
    {"type": st.just("json_schema"), "schema": SCHEMAS},
    optional={"name": st.just("answer"), "strict": st.booleans()},
)
CACHES = [{}, {"mode": "off"}, {"prefix": "stable"}, {"prefix": "history", "retention": "long"}]
SETTINGS = {
    "max_tokens": st.just(50),
    "temperature": one([0.0, 0.5, 1.5]),
    "top_p": st.just(0.9),
    "top_k": st.just(5),
    "stop": st.just(["END"]),
    "seed": st.just(0),
    "frequency_penalty": st.just(0.5),
    "presence_penalty": st.just(-0.5),
    "service_tier": st.just("flex"),
    "user_id": st.just("u"),
    "store": st.booleans(),
    "logprobs": one([0, 2]),
    "extensions": st.just({"extra": {"x": 1}}),
    "response_format": FORMATS,
    "reasoning": st.just(Reasoning("off"))
    | st.builds(Reasoning, one([*THINKING_BUDGETS]), one([None, 3000]), one([None, "concise"])),
    "cache": one([*CACHES, {"key": "k"}, {"prefix_until_index": 1}]).map(
        lambda c: CacheConfig(**c)
    ),
    "tool_choice": st.just(ToolChoice("none"))
    | st.builds(
        ToolChoice, one(["auto", "required"]), one([(), "f", ("f", "g")]), one([None, True, False])
    ),
}


@st.composite
def requests(draw, models, thinking=True):
    messages = [Message.user(draw(PROMPT))]
    for turn in range(draw(st.integers(0, 2))):
        said = [ThinkingPart("hm")] * (thinking and draw(st.booleans())) + [draw(TEXT)]
        ids = [f"call{turn}{n}abc" for n in range(draw(st.integers(0, 2)))]
        messages += [Message.assistant(said + [ToolCallPart(id, "f", {"x": 1}) for id in ids])]
        results = [ToolResultPart(id, draw(CONTENT), is_error=draw(st.booleans())) for id in ids]
        prompt = draw(one([Message.user, Message.developer]))(draw(TEXT))
        messages += [Message.tool(results) if ids else prompt]
    tools = [FunctionTool(name, draw(one([None, "", "does"])), draw(SCHEMAS)) for name in "fgh"]
    names = draw(st.lists(one(sorted(SETTINGS)), unique=True, max_size=6))
    config = Config(**{name: draw(SETTINGS[name]) for name in names})
    return Request(draw(one(models)), messages, draw(st.none() | TEXT), tools, config)


def attempt(provider, request, stream=True):
    try:
        return prepare(provider, request, stream=stream)
    except UnsupportedFeatureError as error:
        return error


@given(one(provider_names()), requests(["m", "claude-opus-5", "gpt-5.6", "gemini-3"]))
def test_no_setting_is_lost_unseen_and_the_request_is_left_alone(provider, asked):
    before = json.dumps(to_dict(asked))
    prepared = attempt(provider, asked)
    assert json.dumps(to_dict(asked)) == before
    if isinstance(prepared, Exception):
        return
    config = {name: getattr(asked.config, name) for name in SETTINGS}
    for name in to_dict(asked.config).keys() - {"cache", "tool_choice", "reasoning"}:
        fewer = Config(**config | {name: () if name == "stop" else None})
        other = Request(asked.model, asked.messages, asked.system, asked.tools, fewer)
        assert prepare(provider, other) != prepared, name


@pytest.fixture(scope="module")
def lm15():
    pytest.importorskip("lm15")
    command = [sys.executable, "-m", "lm15.vet"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, encoding="utf-8") as shim:

        def build(provider, request, stream):
            line = {"id": "1", "op": "build_request", "provider": provider, "api_key": "k"}
            line |= {"canonical_request": to_dict(request), "stream": stream}
            print(json.dumps(line), file=shim.stdin, flush=True)
            return json.loads(shim.stdout.readline())

        yield build


MODELS = {
    "openai": ["gpt-5.6", "m"],
    "openai_chat": ["gpt-5.6", "m"],
    "anthropic": ["claude-sonnet-4-5", "claude-opus-4-6", "claude-3-5-haiku", "m"],
    "gemini": ["gemini-2.5-flash", "gemini-3-flash"],
}
ADDED_KEYS = ("display", "thoughtSignature", "detail")


def comparable(value, responses):
    """A body without the differences in spelling that docs/migrating.md lists."""
    if isinstance(value, list):
        return [
            comparable(each, responses) for each in value if each != "reasoning.encrypted_content"
        ]
    if not isinstance(value, dict):
        return value
    value = {
        key: comparable(each, responses) for key, each in value.items() if key not in ADDED_KEYS
    }
    if value.get("type") == "message":
        del value["type"]
    if value.get("role") == "assistant" and responses and isinstance(value["content"], str):
        value["content"] = [{"type": "output_text", "text": value["content"]}]
    if value.get("type") == "function" and value.get("strict") is False:
        del value["strict"]
    if value.get("include") == []:
        del value["include"]
    return value


def changes_of_our_own(ours, theirs):
    """lmwire knows more of each model's limits, and records what it does about them."""
    noted = {(each["field"], each["action"]) for each in theirs.get("adaptations", ())}
    changes = {(each.field, each.action) for each in ours.adaptations} - noted
    return {field for field, _ in changes if field.startswith(("config.", "tools", "system"))}


@pytest.mark.parametrize("provider", MODELS)
@given(data=st.data())
def test_bodies_agree_with_lm15_unless_a_change_is_on_record(lm15, provider, data):
    request = data.draw(requests(MODELS[provider], thinking=False))
    stream = data.draw(st.booleans())
    assume(provider != "anthropic" or request.config.cache != CacheConfig(key="k"))
    # There, the system prompt may have to be in `input` for OpenAI to find the word "JSON".
    assume(provider != "openai" or request.config.response_format != {"type": "json_object"})
    ours, theirs = attempt(provider, request, stream), lm15(provider, request, stream)
    if isinstance(ours, Exception):
        stricter = ours.feature.endswith(("tool_choice.parallel", "[document]", "].parameters"))
        assert not theirs["ok"] or stricter or "before Gemini 3" in str(ours)
    elif not theirs["ok"]:
        assert theirs["error"]["feature"].startswith("messages[*]")  # media that lmwire moves
    elif not changes_of_our_own(ours, theirs := theirs["result"]):
        if not any("tool_result.content" in each.field for each in ours.adaptations):
            bodies = json.loads(ours.body), theirs["body"]
            first, second = (comparable(body, provider == "openai") for body in bodies)
            assert first == second
        assert theirs["url"].endswith(ours.path.partition("?")[0])


@pytest.fixture(scope="module")
def converse():
    pytest.importorskip("botocore", minversion="1.42")  # an older one lacks parts of Converse
    session = pytest.importorskip("botocore.session").get_session()
    from botocore.validate import validate_parameters

    shape = session.get_service_model("bedrock-runtime").operation_model("Converse").input_shape

    def validate(prepared):
        body = json.loads(prepared.body)
        body.pop("extra", None)
        validate_parameters({"modelId": "m", **body}, shape)

    return validate


@given(requests(["anthropic.claude-sonnet-4-5", "claude-opus-5", "nova-2", "gpt-oss", "llama"]))
def test_botocore_accepts_bedrock_bodies(converse, asked):
    if not isinstance(prepared := attempt("bedrock", asked), Exception):
        converse(prepared)


@each_case([c for c in RECORDINGS if c["dialect"] == "bedrock" and c["status"] == 200])
def test_botocore_accepts_the_next_turn(converse, case):
    if response := run_case(case)[0].response:
        messages = [Message.user("hi"), response.message, Message.user("and?")]
        converse(prepare("bedrock", Request("m", messages, tools=[FunctionTool("f")])))


def shape(value, place=""):
    """Every place in a body, less the insides of schemas and arguments."""
    if isinstance(value, list):
        return {found for each in value for found in shape(each, place)}
    if not isinstance(value, dict) or place.endswith(("chema", "parameters", "args", "response")):
        return {place}
    if place.endswith(("tool_use>.input", "toolUse.input")):
        return {place}
    place += f"<{value['type']}>" if "type" in value else ""
    return {place}.union(*[shape(each, f"{place}.{key}") for key, each in value.items()])


@needs_recordings
@pytest.mark.parametrize(
    "dialect", ["openai_chat", "openai_responses", "anthropic", "gemini", "bedrock"]
)
def test_a_tool_loop_has_the_shape_of_accepted_requests(dialect):
    accepted = set()
    for case in RECORDINGS:
        if (case["dialect"], case["status"]) == (dialect, 200) and "request_file" in case:
            recorded = case["path"].parent.parent / case["request_file"]
            accepted |= shape(json.loads(recorded.read_bytes())["body"])
    for case in exchanges(dialect):
        if case["status"] == 200:
            accepted |= shape(case.get("request"))
    call = Message.assistant(["Looking.", ToolCallPart("1", "f", {"x": 1})])
    messages = [Message.user("hi"), call, Message.tool("1", ["ok", "done"])]
    request = Request("m", messages, "be brief", [FunctionTool("f", "does")])
    assert shape(json.loads(prepare(dialect, request).body)) - accepted == set()
