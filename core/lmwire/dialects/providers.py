"""The providers that are built in, and their registry."""

from msgspec.structs import replace

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider, Quirks, Variables
from lmwire.dialects.registry import FOR_BROWSERS, dialect_names, get_dialect


def _lacks(*settings: str) -> dict[str, str | None]:
    return dict.fromkeys(settings)


_SELF_HOSTED = {"top_k": "top_k", **_lacks("store", "service_tier", "user_id")}
_ANY_NAME = "(?s).+"  # a self-hosted server only writes a tool's name into its prompt
_OPENAI_RESPONSES = Quirks(openai_limits=True)
_OPENAI_CHAT = Quirks(
    openai_limits=True,
    most_stops=4,
    fields={"max_tokens": "max_completion_tokens"},
    cache_hints=True,
    tool_choice="subset",
    call_id=".{1,40}",
    media=("image", "audio", "document"),
)
_TOGETHER = Quirks(
    fields={"max_tokens": "max_completion_tokens", "top_k": "top_k"},
    thinking_field="reasoning_content",
    takes_state=False,
)
_GROQ = Quirks(
    fields=_lacks("store", "logprobs"),
    efforts=("off", "low", "medium", "high"),
    builtin_tools={"web_search": "browser_search", "code_execution": "code_interpreter"},
    most_stops=4,
    needs_json_word=True,
    plain_roots=True,
    closed_formats=True,
    format_with_tools=False,
    tiers={
        **dict.fromkeys(("default", "standard", "standard_only"), "on_demand"),
        **_lacks("priority", "scale"),
    },
    reasoning="parsed",
    thinking_field="reasoning",
    takes_state=False,
)
_MISTRAL = Quirks(
    fields={
        "seed": "random_seed",
        **_lacks("store", "service_tier", "user_id", "logprobs"),
    },
    efforts=("off", "high"),
    ranges=(("temperature", 0, 1.5),),
    top_p_when_greedy=False,
    call_id="[a-zA-Z0-9]{9}",
    family="mistral",
    thinking_field="content",
    media=_OPENAI_CHAT.media,
    style="mistral",
    stream_usage=False,  # it always sends usage, and rejects fields that it does not know
    takes_state=False,
)
_VERTEX_TOKENS = ("GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN")
_VERTEX_HOSTS = {
    "global-aiplatform.googleapis.com": "aiplatform.googleapis.com",
    "us-aiplatform.googleapis.com": "aiplatform.us.rep.googleapis.com",
    "eu-aiplatform.googleapis.com": "aiplatform.eu.rep.googleapis.com",
}
_CLAUDE_REGION = "{CLOUD_ML_REGION|GOOGLE_CLOUD_LOCATION:global}"
_CLAUDE_LOCATION = (
    f"/projects/{{ANTHROPIC_VERTEX_PROJECT_ID|GOOGLE_CLOUD_PROJECT}}/locations/{_CLAUDE_REGION}"
)
_OPENAI = Provider(
    "openai",
    "openai_responses",
    "https://api.openai.com/v1",
    ("OPENAI_API_KEY",),
    trace_name="openai",
    quirks=_OPENAI_RESPONSES,
    variables=Variables(
        base_url="{OPENAI_BASE_URL}",
        headers={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        header_lines="OPENAI_CUSTOM_HEADERS",
    ),
)
_AZURE = Provider(
    "azure",
    "openai_responses",
    "{AZURE_OPENAI_ENDPOINT}/openai/v1",
    ("AZURE_OPENAI_API_KEY",),
    trace_name="azure.ai.openai",
    quirks=_OPENAI_RESPONSES,
    variables=Variables(tokens=("AZURE_OPENAI_AD_TOKEN",)),
)
_GEMINI = Provider(
    "gemini",
    "gemini",
    "https://generativelanguage.googleapis.com",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "x-goog-api-key",
    "gcp.gemini",
    variables=Variables(base_url="{GOOGLE_GEMINI_BASE_URL}"),
)

_ROWS = (
    _OPENAI,
    replace(_OPENAI, name="openai_responses"),
    replace(_OPENAI, name="openai_chat", dialect="openai_chat", quirks=_OPENAI_CHAT),
    _AZURE,
    replace(_AZURE, name="azure_chat", dialect="openai_chat", quirks=_OPENAI_CHAT),
    Provider(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "x-api-key",
        variables=Variables(
            base_url="{ANTHROPIC_BASE_URL}",
            tokens=("ANTHROPIC_AUTH_TOKEN",),
            header_lines="ANTHROPIC_CUSTOM_HEADERS",
        ),
    ),
    _GEMINI,
    replace(_GEMINI, name="gemini_interactions", dialect="gemini_interactions"),
    Provider(
        "vertex",
        "gemini",
        "https://{GOOGLE_CLOUD_LOCATION:global}-aiplatform.googleapis.com/v1beta1"
        "/projects/{GOOGLE_CLOUD_PROJECT}/locations/{GOOGLE_CLOUD_LOCATION:global}",
        _VERTEX_TOKENS,
        trace_name="gcp.vertex_ai",
        quirks=Quirks(publisher="google", fields=_lacks("store", "service_tier")),
        hosts=_VERTEX_HOSTS,
        variables=Variables(
            base_url="{GOOGLE_VERTEX_BASE_URL}/v1beta1"
            "/projects/{GOOGLE_CLOUD_PROJECT}/locations/{GOOGLE_CLOUD_LOCATION:global}"
        ),
    ),
    Provider(
        "vertex_anthropic",
        "anthropic",
        f"https://{_CLAUDE_REGION}-aiplatform.googleapis.com/v1{_CLAUDE_LOCATION}",
        _VERTEX_TOKENS,
        trace_name="gcp.vertex_ai",
        quirks=Quirks(publisher="anthropic", fields=_lacks("service_tier")),
        hosts=_VERTEX_HOSTS,
        variables=Variables(base_url="{ANTHROPIC_VERTEX_BASE_URL}" + _CLAUDE_LOCATION),
    ),
    Provider(
        "bedrock",
        "bedrock",
        "https://bedrock-runtime.{AWS_REGION|AWS_DEFAULT_REGION:us-east-1}.amazonaws.com",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        trace_name="aws.bedrock",
        variables=Variables(base_url="{AWS_ENDPOINT_URL_BEDROCK_RUNTIME|AWS_ENDPOINT_URL}"),
    ),
    Provider(
        "bedrock_anthropic",
        "bedrock_anthropic",
        "https://bedrock-runtime.{AWS_REGION|AWS_DEFAULT_REGION:us-east-1}.amazonaws.com",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        trace_name="aws.bedrock",
        quirks=Quirks(fields=_lacks("service_tier")),
        variables=Variables(
            base_url="{ANTHROPIC_BEDROCK_BASE_URL|AWS_ENDPOINT_URL_BEDROCK_RUNTIME|AWS_ENDPOINT_URL}"
        ),
    ),
    Provider(
        "ollama",
        "ollama",
        "http://localhost:11434",
        variables=Variables(base_url="{OLLAMA_HOST}", tokens=("OLLAMA_API_KEY",)),
    ),
    Provider(
        "groq",
        "openai_chat",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        variables=Variables(
            base_url="{GROQ_BASE_URL}/openai/v1", header_lines="GROQ_CUSTOM_HEADERS"
        ),
        quirks=_GROQ,
        model_quirks={
            "qwen/qwen3-": replace(_GROQ, efforts=("off",)),
            "qwen/qwen3.6": replace(_GROQ, efforts=("off",)),
            "qwen/qwen3.8": replace(_GROQ, output_limit=16_384),
            "llama-3.3-70b": replace(_GROQ, output_limit=32_768),
            "moonshotai/kimi-k2-instruct": replace(_GROQ, output_limit=16_384),
            "openai/gpt-oss": replace(_GROQ, output_limit=65_536),
        },
    ),
    Provider(
        "deepseek",
        "openai_chat",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        quirks=Quirks(
            fields={
                "user_id": "user_id",
                **_lacks("seed", "store", "service_tier", "tool_choice.parallel"),
            },
            user_id="[a-zA-Z0-9_-]{0,512}",
            most_stops=16,
            needs_json_word=True,
            json_schema=False,
            reasoning="switch",
            thinking_field="reasoning_content",
            needs_thinking=True,
            thinking_with_forced_tool=False,
            takes_state=False,
        ),
    ),
    Provider(
        "xai",
        "openai_chat",
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        trace_name="x_ai",
        quirks=Quirks(
            fields=_lacks("logprobs"),
            family="grok",
            most_stops=4,
            thinking_field="reasoning_content",
            format_with_forced_tool=False,
            result_media=("image",),
            takes_state=False,
        ),
    ),
    Provider(
        "mistral",
        "openai_chat",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        trace_name="mistral_ai",
        quirks=_MISTRAL,
        model_quirks=dict.fromkeys(  # Large 4 cannot stop reasoning
            ("mistral-large-4", "mistral-large-latest"),
            replace(_MISTRAL, efforts=("low", "medium", "high")),
        ),
    ),
    Provider(
        "openrouter",
        "openai_chat",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        quirks=Quirks(
            fields={"top_k": "top_k"},
            user_id="(?s).{0,128}",
            cache_hints=True,
            builtin_tools={"web_search": "openrouter:web_search"},
            reasoning="object",
            thinking_field="reasoning",
            media=(*_OPENAI_CHAT.media, "video"),
        ),
    ),
    Provider(
        "together",
        "openai_chat",
        "https://api.together.xyz/v1",
        ("TOGETHER_API_KEY",),
        variables=Variables(
            base_url="{TOGETHER_BASE_URL}/v1", header_lines="TOGETHER_CUSTOM_HEADERS"
        ),
        quirks=_TOGETHER,
        model_quirks={
            "openai/gpt-oss": replace(_TOGETHER, tool_choice="nothing"),
            "zai-org/GLM-5.3": replace(
                _TOGETHER, efforts=("low", "medium", "high", "xhigh", "max")
            ),
        },
    ),
    Provider(
        "vllm",
        "openai_chat",
        "http://localhost:8000/v1",
        quirks=Quirks(
            fields=_SELF_HOSTED,
            tool_name=_ANY_NAME,
            thinking_field="reasoning",
            media=("image", "audio", "video"),
        ),
    ),
    Provider(
        "llama_cpp",
        "openai_chat",
        "http://localhost:8080/v1",
        quirks=Quirks(
            fields=_SELF_HOSTED,
            tool_name=_ANY_NAME,
            tool_choice="mode",
            thinking_field="reasoning_content",
            reasoning="template",
            media=("image", "audio"),
            result_media=("image",),
        ),
    ),
    Provider(
        "lmstudio",
        "openai_chat",
        "http://localhost:1234/v1",
        quirks=Quirks(
            fields={**_SELF_HOSTED, **_lacks("reasoning.effort", "tool_choice.parallel")},
            json_object=False,
            plain_roots=True,
            tool_name=_ANY_NAME,
            tool_choice="mode",
            thinking_field="reasoning_content",
        ),
    ),
)
_PROVIDERS = {row.name: row for row in _ROWS}
_ALIASES = {
    "anthropic_vertex": "vertex_anthropic",
    "azure_openai": "azure",
    "llama.cpp": "llama_cpp",
    "llamacpp": "llama_cpp",
    "lm_studio": "lmstudio",
}


def register_provider(provider: Provider) -> None:
    """Make a row known by its name, in place of any row that had it."""
    if provider.dialect not in dialect_names():
        known = ", ".join(dialect_names())
        raise ValueError(f"unknown dialect {provider.dialect!r}; known: {known}")
    _PROVIDERS[provider.name] = provider


def provider_names() -> list[str]:
    """The names of all providers and dialects, in order."""
    return sorted({*_PROVIDERS, *dialect_names()})


def get_provider(provider: str | Provider) -> Provider:
    """The row for a provider's or a dialect's name. Raises ValueError, listing the known ones."""
    if isinstance(provider, Provider):
        return provider
    if row := _PROVIDERS.get(provider) or _PROVIDERS.get(_ALIASES.get(provider, "")):
        return row
    if provider in dialect_names():
        return Provider(provider, provider)
    if provider in FOR_BROWSERS:
        raise ValueError(f"{provider} is only served to browsers: no provider speaks it")
    raise ValueError(
        f"unknown provider or dialect {provider!r}; known: {', '.join(provider_names())}"
    )


def dialect_of(target: str | Provider | Dialect) -> Dialect:
    """The dialect that a provider speaks, or the dialect itself."""
    if isinstance(target, Dialect):
        return target
    if target in FOR_BROWSERS:
        return get_dialect(target)
    return get_dialect(get_provider(target).dialect)
