"""Every recorded answer, sent back, against the turn that the provider went on to accept."""

import json
from collections import Counter
from itertools import pairwise

import pytest

from lmwire import Config, FunctionTool, Message, Provider, Quirks, Request, prepare
from lmwire.dialects.registry import BUILT_IN
from tests.core.dialects.new_wires import NEW_WIRES
from tests.core.dialects.write_request.accepted_turns import (
    answer_entries,
    contents,
    conversation,
    turn_pairs,
)
from tests.support import exchanges, needs_exchanges, run_case

_OWN_ROW = Provider("own", "openai_chat", quirks=Quirks(thinking_field="reasoning_content"))
CHAT_ROWS = {
    **{name: name for name in ("deepseek", "groq", "mistral", "openrouter")},
    **dict.fromkeys(("doubleword", "venice", "baseten"), _OWN_ROW),
    "llamacpp": "llama_cpp",
}

# What the accepted turn has and lmwire's lacks.
NOT_SENT = {
    "citations": "the vocabulary keeps no positions for them, and leaving them out is recorded",
    "message item id": "OpenAI needs an item's id only straight after reasoning",
    "function_call item id": "the same",
}
# What lmwire sends and the recorded client chose to leave out. All of it came in the answer.
ALSO_SENT = {
    "call id",
    "phase",
    "message item id",
    "function_call item id",
    "reasoning item id",
    "thinking",
    "server_tool_use",
    "web_search_tool_result",
    "executableCode",
    "codeExecutionResult",
}
# Tests in which the recorded client did not send the answer back as it came.
REWRITTEN = {
    "long_history_replay": "the history is written by hand",
    "multimodalRequest/responses": "the same",
    "repair": "the client renames the call",
    "structured_output_resume": "the client turns a call into text",
    "five_turn_chat_history_stress": "the client moves a signature to another part",
    "copilot/reasoning_roundtrip/streaming": "the server gives the item a new id in each frame",
}


def next_request(case, response, following):
    calls = response.tool_calls
    reply = Message.tool({call.id: {"ok": True} for call in calls}) if calls else Message.user("?")
    config = Config(store=following["request"].get("store"))
    messages = [Message.user("hi"), response.message, reply]
    row = CHAT_ROWS.get(case["server"]) if case["dialect"] == "openai_chat" else None
    request = Request(following["model"], messages, tools=[FunctionTool("f")], config=config)
    return json.loads(prepare(row or case["dialect"], request).body)


def without(kinds, turn):
    """`turn` less some kinds, with the texts that then meet joined."""
    kept = []
    for kind, value in turn:
        if kept and kind == kept[-1][0] == "text":
            kept[-1] = kind, kept[-1][1] + value
        elif kind not in kinds:
            kept.append((kind, value))
    return kept


def verdict(case, response, ours, theirs):
    if ours == theirs:
        return "same"
    if any(name in case["source"] for name in REWRITTEN):
        return "rewritten by the client"
    if response.finish_reason == "length" and not response.text:
        return "rewritten by the client"  # it made up the answer that was never written
    if "</think>" in response.text:
        return "rewritten by the client"  # it moved this text to the field for thinking
    ignored = set(NOT_SENT) | (ALSO_SENT - {kind for kind, _ in theirs})
    if case["server"] == "mistral" and "scrubbed" in case["flags"]:
        ignored.add("call id")  # the recording replaced its ids by ones that Mistral would reject
    if without(ignored, ours) == without(ignored, theirs):
        return "differs as listed"
    return (
        f"{case['file']}: {[each for each in theirs + ours if (each in ours) != (each in theirs)]}"
    )


@needs_exchanges
@pytest.mark.parametrize("dialect", [name for name in BUILT_IN if name not in NEW_WIRES])
def test_the_next_turn_is_the_one_that_was_accepted(dialect):
    verdicts = Counter()
    for case, following, entries in turn_pairs(exchanges(dialect)):
        response = run_case(case)[0].response
        sent = answer_entries(conversation(dialect, next_request(case, response, following))[1:])
        ours, theirs = contents(dialect, sent), contents(dialect, entries)
        verdicts[verdict(case, response, ours, theirs)[:400]] += 1
        after_reasoning = [b for a, b in pairwise([*sent, {}]) if _is_stored(a)]
        assert all("id" in item for item in after_reasoning), case["file"]
    assert verdicts.keys() <= {"same", "differs as listed", "rewritten by the client"}
    assert verdicts.total() > 2 * verdicts["rewritten by the client"]


def _is_stored(item):
    return item.get("type") == "reasoning" and "id" in item and "content" not in item
