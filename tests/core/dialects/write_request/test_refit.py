"""Asking again after a 400, and asking a fallback. Errors are worded as their providers do."""

import json

import pytest

from lmwire import (
    Config,
    ContinuationState,
    Failure,
    FunctionTool,
    Message,
    Reasoning,
    Request,
    SendRequest,
    StreamSupervisor,
    ThinkingPart,
    ToolCallPart,
    UnsupportedFeatureError,
    get_provider,
    prepare,
    read_request,
)
from lmwire.dialects.read_answer.failures import http_failure, provider_failure
from lmwire.dialects.write_request.fallback import fallback_request
from lmwire.dialects.write_request.refit import RefitMemory, find_refit, refitted
from tests.core.dialects.write_request.test_prepare import at
from tests.support import chunk, exchanges, needs_exchanges, of_type, run_case, sse, text_of

HI = Message.user("hi")
NEW_CLAUDE, NEW_GEMINI = "anthropic claude-opus-9", "gemini gemini-9-flash"
SUPPORTED = "Unsupported value: 'max' is not supported. Supported values are: 'low' and 'high'."
THINKING = "generationConfig.thinkingConfig"


def answer_with(label, kind, **data):
    thought = ThinkingPart("", (ContinuationState(label, kind, data),))
    return [HI, Message.assistant([thought, "Hello."]), HI]


SEALED = answer_with("openai", "reasoning_item", id="rs_1", encrypted_content="gAAAA")
SIGNED = answer_with("anthropic", "thinking_signature", signature="U2lnbmVk")
AFTER_RESULT = [HI, Message.assistant(ToolCallPart("c", "f", {})), Message.tool("c", "1"), HI]


def asking(target, messages=(HI,), tools=(), **config):
    provider, _, model = target.partition(" ")
    return get_provider(provider), Request(model or "m", messages, None, tools, Config(**config))


def refit_for(row, request, message, status=400):
    failure = Failure("invalid_request", message, status=status)
    return find_refit(row, request, prepare(row, request), failure)


# The target, what is asked, the error, a place in the next body, and its value.
# fmt: off
REFITTED = [
    ("openai", {"temperature": 0.2},
     "Unsupported parameter: 'temperature' is not supported with this model.", "temperature", None),
    ("azure_chat", {"temperature": 0.2}, "Unsupported value: 'temperature' does not support 0.2"
     " with this model. Only the default (1) value is supported.", "temperature", None),
    ("openai_chat", {"stop": "x"},
     "Unsupported parameter: 'stop' is not supported with this model.", "stop", None),
    ("openai", {"reasoning": "low"}, "Unsupported parameter: 'reasoning.effort' is not supported"
     " with this model.", "reasoning", None),
    ("openai", {"reasoning": "off"}, "Unsupported value: 'none' is not supported with the 'm'"
     " model. Supported values are: 'low', 'medium', and 'high'.", "reasoning.effort", "low"),
    ("openai_chat", {"max_tokens": 32000}, "max_tokens is too large: 32000. This model supports at"
     " most 16384 completion tokens, whereas you provided 32000.", "max_completion_tokens", 16384),
    ("openrouter", {"max_tokens": 5}, "Invalid 'max_output_tokens': integer below minimum value."
     " Expected a value >= 16, but got 5 instead.", "max_tokens", 16),
    ("vllm", {"max_tokens": 9}, "Unsupported parameter: 'max_tokens' is not supported with this"
     " model. Use 'max_completion_tokens' instead.", "max_completion_tokens", 9),
    ("openai_chat", {"tools": [FunctionTool("f")]}, "Function tools with reasoning_effort are not"
     " supported for m in /v1/chat/completions.", "reasoning_effort", "none"),
    ("azure", {"messages": SEALED}, "The encrypted content for item rs_1 could not be verified.",
     "input.1.role", "assistant"),
    (NEW_CLAUDE, {"top_k": 5}, "`top_k` is deprecated for this model.", "top_k", None),
    (NEW_CLAUDE, {"temperature": 0, "top_p": 0.5},
     "`temperature` and `top_p` cannot both be specified for this model.", "top_p", None),
    (NEW_CLAUDE, {"temperature": 0, "reasoning": "low"},
     "`temperature` may only be set to 1 when thinking is enabled.", "temperature", None),
    (NEW_CLAUDE, {"reasoning": "xhigh"}, "This model does not support effort level 'xhigh'."
     " Supported levels: high, low, max, medium.", "output_config.effort", "high"),
    (NEW_CLAUDE, {"reasoning": 3000}, '"thinking.type.enabled" is not supported for this model.'
     ' Use "thinking.type.adaptive" and "output_config.effort".', "thinking.type", "adaptive"),
    (NEW_CLAUDE, {"reasoning": "low"}, "adaptive thinking is not supported on this model",
     "thinking.budget_tokens", 2048),
    (NEW_CLAUDE, {"reasoning": "off"}, '"thinking.type.disabled" is not supported for this model.',
     "output_config.effort", "low"),
    (NEW_CLAUDE, {}, "max_tokens: 64000 > 8192, which is the maximum allowed number of output"
     " tokens for claude-opus-9", "max_tokens", 8192),
    (NEW_CLAUDE, {"max_tokens": 8000, "reasoning": 2000}, "max_tokens: 10000 > 8192, which is the"
     " maximum allowed number of output tokens for claude-opus-9", "max_tokens", 8192),
    (NEW_CLAUDE, {"messages": [HI, Message.assistant("So")]},
     "This model does not support assistant message prefill.", "messages.-1.role", "user"),
    (NEW_CLAUDE, {"messages": SIGNED}, "messages.1.content.0: Invalid `signature` in `thinking`"
     " block. The block is bound to a different conversation.",
     "thinking.block_binding.prefix_mismatch_behavior", "drop_block"),
    (NEW_GEMINI, {"reasoning": "minimal"}, "Thinking level MINIMAL is not supported for this"
     " model.", f"{THINKING}.thinkingLevel", "low"),
    (NEW_GEMINI, {"reasoning": "off"}, "Budget 0 is invalid. This model only works in thinking"
     " mode.", f"{THINKING}.thinkingLevel", "low"),
    (NEW_GEMINI, {"reasoning": 50_000}, "The thinking budget 50000 is invalid. Please choose a"
     " value between 128 and 32768.", f"{THINKING}.thinkingBudget", 32768),
    (NEW_GEMINI, {"presence_penalty": 1}, "Penalty is not enabled for this model",
     "generationConfig", None),
    ("vertex", {"max_tokens": 99_999}, "Unable to submit request because it has a maxOutputTokens"
     " value of 99999 but the supported range is from 1 (inclusive) to 8193 (exclusive).",
     "generationConfig.maxOutputTokens", 8192),
    ("bedrock", {"max_tokens": 9999}, "The maximum tokens you requested exceeds the model limit of"
     " 4096. Try again with a maximum tokens value that is lower than 4096.",
     "inferenceConfig.maxTokens", 4096),
    ("bedrock", {"stop": "x"}, "This model doesn't support the stopSequences field. Remove"
     " stopSequences and try again.", "inferenceConfig", None),
    ("deepseek", {"max_tokens": 9999},
     "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", "max_tokens", 8192),
    ("vllm", {"temperature": 2}, "body.temperature: Input should be less than or equal to 1.5",
     "temperature", 1.5),
    ("xai", {"presence_penalty": 1}, "Model m does not support parameter presencePenalty.",
     "presence_penalty", None),
    ("groq", {"reasoning": "low"}, "`reasoning_effort` is not supported with this model",
     "reasoning_effort", None),
    ("ollama", {"reasoning": "low"}, '"m" does not support thinking', "think", None),
    ("ollama", {"max_tokens": 384_000}, "max_tokens (384000) exceeds model's maximum output tokens"
     " (65536) for model m", "options.num_predict", 65_536),
    ("vertex gemini-9-pro", {"reasoning": "medium"}, "Unable to submit request because"
     " thinking_level MEDIUM is not supported by this model.", f"{THINKING}.thinkingLevel", "low"),
    ("openrouter", {"tools": [FunctionTool("f")], "tool_choice": "f"}, "The tool_choice parameter"
     " does not support being set to required or object in thinking mode",
     "reasoning.enabled", False),
    (NEW_CLAUDE, {}, "input length and `max_tokens` exceed context limit: 150000 + 64000 > 200000,"
     " decrease input length or `max_tokens` and try again", "max_tokens", 50_000),
    ("vllm", {"max_tokens": 8192}, "'max_tokens' or 'max_completion_tokens' is too large: 8192."
     " This model's maximum context length is 4096 tokens and your request has 37 input tokens"
     " (8192 > 4096 - 37).", "max_tokens", 4059),
    ("vllm", {"max_tokens": 8000}, "This model's maximum context length is 8192 tokens. However,"
     " you requested 8000 output tokens and your prompt contains at least 193 input tokens",
     "max_tokens", None),
    ("deepseek", {"max_tokens": 6048}, "This model's maximum context length is 6048 tokens."
     " However, you requested 6616 tokens (568 in the messages, 6048 in the completion).",
     "max_tokens", 5480),
    ("together", {"max_tokens": 10_000}, "`inputs` tokens + `max_new_tokens` must be <= 4096."
     " Given: 17 `inputs` tokens and 10000 `max_new_tokens`", "max_completion_tokens", 4079),
    ("openrouter", {"max_tokens": 26_214}, "This endpoint's maximum context length is 32768 tokens."
     " However, you requested about 41797 tokens (337 of text input, 15246 of tool input, 26214 in"
     " the output).", "max_tokens", 17_185),
    ("bedrock", {"stop": list("abcde")}, "Value '[a, b]' at 'inferenceConfig.stopSequences' failed"
     " to satisfy constraint: Member must have length less than or equal to 4",
     "inferenceConfig", None),
    ("bedrock_anthropic claude-opus-5-5", {"tools": [FunctionTool("f", strict=True)]},
     "tools.0.custom.strict: Extra inputs are not permitted", "tools.0.strict", None),
    ("openai", {"reasoning": Reasoning("low", summary="auto")}, "Your organization must be"
     " verified to generate reasoning summaries.", "reasoning.summary", None),
    ("openai", {"reasoning": "minimal"}, "The following tools cannot be used with reasoning.effort"
     " 'minimal': web_search.", "reasoning.effort", "low"),
    ("vllm", {"reasoning": "xhigh"}, "{'loc': ('body', 'reasoning_effort'), 'msg': \"Input should"
     " be 'low', 'medium' or 'high'\", 'input': 'xhigh'}", "reasoning_effort", "high"),
    ("vllm", {"reasoning": "minimal"}, 'invalid think value: "minimal" (must be "high", "medium",'
     ' "low", true, or false)', "reasoning_effort", "low"),
    ("vllm", {"tools": [FunctionTool("f")], "tool_choice": "f"},
     "tool_choice 'specified' is incompatible with thinking enabled", "reasoning_effort", "none"),
    ("vllm", {"messages": AFTER_RESULT}, "Unexpected role 'user' after role 'tool'",
     "messages.3.role", "assistant"),
    ("openrouter", {"temperature": 0, "top_p": 0.9}, "top_p must be 1 when using greedy sampling.",
     "top_p", None),
    ("llama_cpp", {"messages": [HI, Message.assistant("So")]},
     "Assistant response prefill is incompatible with enable_thinking", "messages.-1.role", "user"),
    ("llama_cpp", {"tools": [FunctionTool("f", None, {"properties": {"a": {"pattern": "x"}}})]},
     "JSON schema conversion failed: Pattern must start with '^' and end with '$'",
     "tools.0.function.parameters.properties.a.pattern", None),
    ("anthropic claude-sonnet-5-5", {"messages": SIGNED, "reasoning": "off"}, "Invalid `signature`"
     " in `thinking` block. The block is bound to a different conversation.",
     "messages.1.content.0.type", "text"),
    ("openai", {"messages": SEALED}, "Could not decrypt the provided encrypted_content.",
     "input.1.role", "assistant"),
    ("gemini_interactions gemini-9-flash", {"reasoning": "minimal"}, "Thinking level MINIMAL is not"
     " supported for this model.", "generation_config.thinking_level", "low"),
]
LEFT_ALONE = [
    ("openai", {}, "Unsupported parameter: 'temperature' is not supported with this model."),
    ("openai", {"extensions": {"top_p": 1}, "top_p": 1}, "Unsupported parameter: 'top_p'"),
    ("openai", {"temperature": 1}, "There was an issue with the temperature of your request."),
    ("openai", {"max_tokens": 99}, "Unsupported parameter: 'max_output_tokens'"),
    ("openai", {"user_id": "u"}, "Unknown parameter: 'input[0].user'."),
    ("anthropic", {"user_id": "u"}, "messages.0.user: Extra inputs are not permitted"),
    ("openai", {"reasoning": "low", "extensions": {"text": {"verbosity": "low"}}},
     "Unsupported value: 'low' is not supported with the 'm' model. Supported values are: 'high'."),
    ("vllm", {"response_format": {"type": "json_object"}}, "Unknown parameter: 'response_format'"),
    ("bedrock", {"tools": [FunctionTool("f")], "tool_choice": "required"},
     "This model doesn't support the toolConfig.toolChoice.any field."),
    ("vllm", {"max_tokens": 900}, "'max_tokens' is too large: 900. This model's maximum context"
     " length is 1000 tokens and your request has 500 input tokens (at most 500)."),
    (NEW_CLAUDE, {"tools": [FunctionTool("f")]}, "Schema is too complex for compilation."),
    (NEW_CLAUDE, {}, "input length and `max_tokens` exceed context limit: 199900 + 64000 > 200000"),
    ("together", {"max_tokens": 9000}, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given:"
     " 5000 `inputs` tokens and 9000 `max_new_tokens`. Lower max_tokens."),
    ("xai", {"tools": [FunctionTool("f")]}, "Invalid arguments passed to the model."),
]
# fmt: on


@pytest.mark.parametrize("target, asked, message, place, value", REFITTED)
def test_the_next_request_is_adapted_once(target, asked, message, place, value):
    row, request = asking(target, **asked)
    refit = refit_for(row, request, message)
    again = refitted(request, {refit})
    assert at(json.loads(prepare(row, request).body), place) != value
    assert at(json.loads(prepare(row, again).body), place) == value
    assert refit_for(row, again, message) is None
    assert refit_for(row, request, message, status=500) is None
    only_respelled = refit.trait in ("limit_field", "takes_effort")
    assert only_respelled or prepare(row, again).adaptations != prepare(row, request).adaptations


@pytest.mark.parametrize("target, asked, message", LEFT_ALONE)
def test_in_doubt_there_is_no_refit(target, asked, message):
    assert refit_for(*asking(target, **asked), message) is None


def test_a_remembered_refit_changes_only_what_it_must():
    row, request = asking("deepseek", max_tokens=9999)
    refit = refit_for(row, request, "the valid range of max_tokens is [1, 8192]")
    _, later = asking("deepseek", max_tokens=50)
    assert refit.lasting and prepare(row, refitted(later, [refit])) == prepare(row, later)


def test_a_remembered_refit_leaves_room_for_another_of_the_same_setting():
    memory = RefitMemory()
    for asked, message in [("off", "Reasoning is mandatory."), ("max", SUPPORTED)]:
        row, request = asking("openrouter", reasoning=asked)
        request = memory.recall(request)
        memory.remember(refitted(request, [refit_for(row, request, message)]))
    request = memory.recall(asking("openrouter", reasoning="max")[1])
    assert json.loads(prepare(row, request).body)["reasoning"] == {"effort": "high"}
    assert refit_for(row, request, SUPPORTED) is None


@pytest.mark.parametrize("target, asked, message, place, value", REFITTED)
def test_an_error_that_openrouter_quotes_teaches_the_same(target, asked, message, place, value):
    row, request = asking(target, **asked)
    raw = json.dumps({"error": {"message": message, "param": None}}, indent=1)
    metadata = {"raw": raw.replace(">", "\\u003e").replace("<", "\\u003c")}
    wrapped = {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}
    for failure in provider_failure(wrapped, 400), provider_failure(wrapped):
        found = find_refit(row, request, prepare(row, request), failure)
        assert found == refit_for(row, request, message)


@pytest.mark.parametrize("status", [200, 400])
def test_a_stop_sequence_that_is_refitted_still_cuts_the_text(status):
    error = {"code": 400, "message": "Unsupported parameter: 'stop' is not supported."}
    request = Request("m", [HI], config=Config(stop="END"))
    supervisor = StreamSupervisor("openrouter", request, retries=0)
    supervisor.start()
    outputs = supervisor.receive_head(status, {}) + supervisor.receive(sse({"error": error}))
    if status == 400:  # its body is read to the end
        outputs += supervisor.receive_eof()
    (again,) = of_type(outputs, SendRequest)
    assert "stop" not in json.loads(again.prepared.body)
    outputs = supervisor.receive_head(200, {}) + supervisor.receive(sse(chunk(content="a END b")))
    assert text_of(outputs) == "a "


@needs_exchanges
def test_each_recorded_error_is_left_alone_or_changes_the_request():
    refits = 0
    for case in exchanges():
        if case["status"] != 400 or not case.get("request"):
            continue
        try:
            body, row = json.dumps(case["request"]), get_provider(case["dialect"])
            request = read_request(row, body, path=case["path"], model="claude-new").request
            sent = prepare(row, request)
        except Exception:  # lmwire itself would not have sent it
            continue
        if refit := find_refit(row, request, sent, run_case(case)[0].error):
            refits += 1
            assert prepare(row, refitted(request, [refit])).body != sent.body, case["file"]
    assert refits >= 4


def fall_back(first, second, config=None, **asked):
    (row, request), (other, named) = asking(first, **asked), asking(second)
    return prepare(other, fallback_request(request, row, other, named.model, config))


def test_extensions_go_only_to_the_provider_that_they_were_written_for():
    assert b"min_p" in fall_back("vllm", "vllm small", extensions={"min_p": 1}).body
    assert b"min_p" in fall_back("openai", "openai_responses", extensions={"min_p": 1}).body
    other = fall_back("vllm", "groq", Config(extensions={"own": 1}), extensions={"min_p": 1})
    assert b"min_p" not in other.body and b"own" in other.body
    assert [(a.field, a.asked) for a in other.adaptations] == [("config.extensions", ["min_p"])]


def test_sealed_reasoning_goes_only_where_it_can_be_read():
    assert b"gAAAA" in fall_back("openai", "openai gpt-5", messages=SEALED).body
    other = fall_back("openai", "azure gpt-5", messages=SEALED)
    assert b"gAAAA" not in other.body and b"rs_1" not in other.body and other.adaptations
    assert b"U2lnbmVk" in fall_back("anthropic", "vertex_anthropic", messages=SIGNED).body


def test_a_conversation_that_the_first_provider_holds_is_refused():
    with pytest.raises(UnsupportedFeatureError, match="previous_response_id"):
        fall_back("openai", "azure", extensions={"previous_response_id": "resp_1"})
    with pytest.raises(UnsupportedFeatureError, match="previous_interaction_id"):
        fall_back("gemini_interactions", "gemini", extensions={"previous_interaction_id": "v1"})


def test_a_fallbacks_settings_are_laid_over_the_requests():
    over = Config(temperature=0, store=False)
    sent = json.loads(fall_back("openai", "azure", over, temperature=1, top_p=0.5).body)
    assert (sent["temperature"], sent["top_p"], sent["store"]) == (0, 0.5, False)


@pytest.mark.parametrize("frame", ["data: {}\n\n", "\ufeff: hi\r\nevent: error\r\ndata:{}\r\n\r\n"])
def test_an_error_may_come_as_a_server_sent_event(frame):
    error = json.dumps({"error": {"message": "Too long.", "code": "context_length_exceeded"}})
    failure = http_failure(400, {}, frame.format(error))
    assert (failure.code, failure.message) == ("context_length", "Too long.")
