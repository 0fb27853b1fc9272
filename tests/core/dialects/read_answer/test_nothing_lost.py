"""Every string of every real response is in the Response, in `unmapped`, or is metadata."""

import re

import pytest

from lmwire import Unmapped, to_dict
from tests.core.dialects.read_answer.corpus import all_cases, frames_of
from tests.inputs import STREAMS
from tests.support import chunk, run, run_case, sse

# Why a string may be left out, and the keys that it stands under.
METADATA = {
    "labels the structure": "type role object status channel format modality jsonPath phase",
    "names a thing on the provider's side": "id item_id call_id file_id provider model $metadata "
    "system_fingerprint fingerprint fileSearchStore customMetadata encrypted_index",
    "is mapped to a canonical word": "finish_reason native_finish_reason stop_reason stopReason "
    "finishReason finishMessage done_reason incomplete_details stop_sequence",
    "is padding against traffic analysis": "obfuscation p padding",
    "is a time": "created created_at createTime expires_at date last_updated",
    "is accounting": "usage usageMetadata usage_breakdown copilot_usage billing service_tier",
    "is a filter's report, whose verdict is the finish reason": "content_filter_results moderation "
    "prompt_filter_results safetyRatings trace",
    "says how a source was found": "source urlRetrievalStatus",
    "repeats the request": "instructions tools tool_choice metadata truncation safety_identifier "
    "prompt_cache_key prompt_cache_options prompt_cache_retention previous_response_id effort mode "
    "context generate_summary performanceConfig character_slug enable_web_search background "
    "quality size verbosity file",
    "is parsed, and checked against the expected calls": "arguments partial_json input",
    "is encrypted anew for each copy of an item": "encrypted_content",
    "scores tokens that the model did not choose": "top_logprobs",
    "is a convenience copy of the text": "output_text",
}
METADATA_KEYS = {key for keys in METADATA.values() for key in keys.split()}


def strings(value, path=()):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from strings(member, (*path, key))
    elif isinstance(value, list):
        for member in value:
            yield from strings(member, path)
    elif isinstance(value, str) and value:
        yield path, value


def is_listed(path, response):
    """Whether an entry of `unmapped` names the field that a string is in."""
    for entry in response.unmapped:
        if entry.type in ("choice", "candidate"):
            return path[0] in ("choices", "candidates")
        if entry.type in path or re.sub(r".*\.", "", entry.path) == path[-1]:
            return True
    return False


def is_exempt(path, frame):
    if path[-2:] == ("reasoning", "summary"):  # the request's setting
        return True
    if frame.get("type") == "response.function_call_arguments.delta":
        return True
    return not METADATA_KEYS.isdisjoint(path)


@pytest.mark.parametrize("dialect", STREAMS)
def test_every_string_on_the_wire_is_accounted_for(dialect):
    lost = {}
    for case in all_cases(dialect):
        if (response := run_case(case)[0].response) is None:
            continue
        kept = "\0".join(text for _, text in strings(to_dict(response)))
        for frame in frames_of(case):
            for path, text in strings(frame):
                if is_exempt(path, frame) or text in kept or re.search("[\ud800-\udfff]", text):
                    continue
                if not is_listed(path, response):
                    lost[".".join(path)] = case["file"]
    assert lost == {}


@pytest.mark.parametrize("field", ["executed_tools", "never_seen", "web_search_data"])
def test_a_field_of_a_vendors_own_is_listed_if_it_holds_text(field):
    for value, listed in [([{"output": "news"}], True), ({"a": [None, ""]}, False), (None, False)]:
        body = sse(chunk(content="a"), chunk(content="b", **{field: value}), chunk("stop"))
        response = run("openai_chat", body)[0].response
        assert response.text == "ab"
        assert response.unmapped == (Unmapped("choices[0].delta", field),) * listed
    line = b'{"message": {"content": "a", "%s": "news"}, "done": true}' % field.encode()
    assert run("ollama", line)[0].response.unmapped == (Unmapped("message", field),)
