"""How providers word the errors that `refit` learns from, as patterns in lower case.

They are from the recorded errors, the vendors' SDKs and public reports.
"""

from lmwire.dialects.write_request.draft import Refit
from lmwire.dialects.write_request.models import NO_STRICT_TOOLS, StrictLimits
from lmwire.dialects.write_request.settings import EFFORTS

# How servers say that they do not take a field at all. NAME is the field.
REJECTIONS = (
    r"(?:unsupported|unknown) parameter: NAME",  # OpenAI
    r"unrecognized request arguments? supplied: NAME",  # OpenAI and Azure
    r"unsupported value: NAME does not support \S+ with this model\. only the default",  # OpenAI
    r"invalid NAME: (?:string|array) too long",  # OpenAI
    r"NAME (?:is|are) not (?:supported|enabled) (?:with|for|on|by) (?:this |the )?model",
    r"NAME is deprecated for this model",  # Anthropic
    r"NAME: extra inputs are not permitted",  # Anthropic, Mistral and vLLM
    r"does not support the NAME parameter",  # Anthropic
    r"doesn't support the NAME field",  # Bedrock
    r"NAME failed to satisfy constraint: member must have length",  # Bedrock
    r"extraneous key \[NAME\]",  # Bedrock
    r"unknown name NAME",  # Gemini
    r"does not support parameter NAME",  # xAI
    r"argument not supported(?: on this model)?: NAME",  # xAI
    r"property NAME is unsupported",  # Groq
    r"invalid NAME: only \S+ is allowed",  # Moonshot
    r"does not support (thinking)(?! \w)",  # Ollama
)

# How they give the bounds of a number.
BOUNDS = (
    r"(?:at most|<=|less than or equal to|model limit of) `?MOST",  # OpenAI, Groq, Mistral, Bedrock
    r"maximum output tokens \(MOST\)",  # Ollama's cloud
    r"> MOST, which is the maximum",  # Anthropic
    r"(?:>=|greater than or equal to) `?LEAST",  # OpenAI
    r"\[LEAST, ?MOST\]",  # DeepSeek and Alibaba
    r"range: LEAST\.\.MOST",  # Anthropic
    r"between LEAST and MOST",
    r"from LEAST \(inclusive\) to BEYOND \(exclusive\)",  # Vertex
)
# How they say that the prompt and the longest answer do not both fit in the window.
OVERFLOWS = (
    r"exceed context limit: PROMPT \+ \d+ > WINDOW",  # Anthropic
    r"length is WINDOW tokens and your request has PROMPT input",  # vLLM
    r"length is WINDOW tokens.*\(PROMPT in the messages",  # OpenAI, DeepSeek and vLLM
    r"must be <= WINDOW\. given: PROMPT `inputs`",  # Together
    r"length is WINDOW tokens.* about TOTAL tokens .* ANSWER in the output",  # OpenRouter
)

WITHOUT_SEALED = Refit("messages.state", "reads_sealed", False, lasting=False)
_ALWAYS_THINKS = EFFORTS[2:]  # "minimal" is left out too, since few such models have it
# Errors that each mean one thing: the wording, a key that the body must have had, and the lesson.
# fmt: off
LESSONS = (
    # Anthropic
    (r"thinking\.type\.enabled\W* is not supported", "budget_tokens",
     Refit("reasoning", "budget_as_effort", True)),
    (r"adaptive thinking is not supported|tag 'adaptive'", "thinking",
     Refit("reasoning", "takes_effort", False)),
    (r"thinking\.type\.disabled\W+ is not supported.*between_tools", "thinking",
     Refit("reasoning.effort", "off_word", "between_tools")),
    (r"thinking\.type\.disabled\W+ is not supported", "thinking",
     Refit("reasoning.effort", "efforts", _ALWAYS_THINKS)),
    (r"`temperature` and `top_p` cannot both be specified", "temperature",
     Refit("top_p", "temperature_with_top_p", False)),
    (r"`(temperature|top_p|top_k)` (may only|must) be .* when thinking is enabled", "thinking",
     Refit("sampling", "sampling", "unless_thinking")),
    (r"too many strict tools|schemas contains too many", "tools",
     Refit("tools.strict", "strict_limits", StrictLimits())),
    (r"schema is too complex|compiled grammar is too large", "tools",
     Refit("tools.strict", "strict_limits", NO_STRICT_TOOLS, lasting=False)),
    (r"\.strict: extra inputs|support the strict field|does not support strict tools", "tools",
     Refit("tools.strict", "strict_limits", NO_STRICT_TOOLS)),
    (r"block is bound to a different conversation", None,
     Refit("messages.thinking", "stale_thinking", True, lasting=False)),
    # Anthropic, DeepSeek, Moonshot and Alibaba
    (r"thinking may not be enabled when tool_choice|thinking mode does not support this tool_ch"
     r"|tool_choice \S+ is incompatible with thinking|required or object in thinking mode",
     None, Refit("reasoning", "thinks_when_forced", False)),
    # Anthropic, Gemini, Bedrock and DeepSeek
    (r"not support assistant message prefill|ending with a model turn are not supported"
     r"|last turn in the conversation to be a user message|last message of \S+ must be a user",
     None, Refit("messages.prefill", "takes_prefill", False)),
    (r"developer instruction is not enabled|doesn't support system messages"
     r"|\.role' does not support 'system'", None, Refit("system", "takes_system", False)),
    # llama.cpp and xAI
    (r"prefill is incompatible with enable_thinking", None,
     Refit("messages.prefill", "takes_prefill", False, lasting=False)),
    (r"json schema conversion failed|invalid arguments passed to the model", "tools",
     Refit("tools.parameters", "takes_bounds", False, lasting=False)),
    # Mistral, on any host
    (r"unexpected role 'user' after role 'tool'", None,
     Refit("messages.order", "user_after_results", False)),
    (r"top_p must be 1 when using greedy", "top_p",
     Refit("top_p", "temperature_with_top_p", False, lasting=False)),
    # OpenAI, xAI, Gemini and Anthropic
    (r"encrypted content .*could not be (verified|decrypted)|corrupted thought signature"
     r"|thought signature is not valid|invalid thought signature"
     r"|invalid `?(signature|data)`? in `?(redacted_)?thinking`? block"
     r"|could not decrypt the provided encrypted|latest assistant message cannot be modified",
     None, WITHOUT_SEALED),
    # Gemini and OpenRouter
    (r"only works in thinking mode|not support setting thinking_budget to 0", "thinkingBudget",
     Refit("reasoning.effort", "efforts", _ALWAYS_THINKS)),
    (r"reasoning is mandatory", "reasoning", Refit("reasoning.effort", "efforts", _ALWAYS_THINKS)),
    (r"thinking[ _]level is not supported", "thinkingLevel",
     Refit("reasoning", "takes_effort", False)),
    (r"thinking[ _]budget is not supported", "thinkingBudget",
     Refit("reasoning", "budget_as_effort", True)),
    (r"penalty is not enabled", "generationConfig",
     Refit("penalties", "rejects", ("frequency_penalty", "presence_penalty"))),
    # OpenAI
    (r"function tools with reasoning_effort are not supported", "tools",
     Refit("reasoning", "effort_with_tools", "off")),
    (r"tools cannot be used with reasoning\.effort 'minimal'", "effort",
     Refit("reasoning.effort", "efforts", ("low", "medium", "high"), lasting=False)),
    (r"verified to generate reasoning summaries", "summary",
     Refit("reasoning.summary", "rejects", ("reasoning.summary",))),
    (r"use 'max_completion_tokens' instead", "max_tokens",
     Refit("max_tokens.name", "limit_field", "max_completion_tokens")),
)
# fmt: on
