"""What a client asks for, and in which dialect, as told by its path.

Only the end of a path counts, since every host and SDK puts its own prefix before it.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote

from lmwire.dialects.registry import FOR_BROWSERS


class Endpoint(NamedTuple):
    """What a request is for, and the dialect in which its client expects the reply."""

    kind: Literal["answer", "count", "compact", "models", "health", "unknown"]
    dialect: str

    @property
    def method(self) -> str:
        """The only HTTP method that it takes."""
        return "GET" if self.kind in ("models", "health") else "POST"


_ENDPOINTS = {
    re.compile(r"/chat/completions/?$"): Endpoint("answer", "openai_chat"),
    re.compile(r"/responses/?$"): Endpoint("answer", "openai_responses"),
    re.compile(r"/messages/?$"): Endpoint("answer", "anthropic"),
    re.compile(r"/anthropic/models/[^/]+:(streamR|r)awPredict$"): Endpoint("answer", "anthropic"),
    re.compile(r":(streamG|g)enerateContent$"): Endpoint("answer", "gemini"),
    # The first is where `useChat` posts unless it is told otherwise.
    re.compile(r"/(api/chat|vercel_ui)/?$"): Endpoint("answer", "vercel_ui"),
    re.compile(r"/ag_ui/?$"): Endpoint("answer", "ag_ui"),
    re.compile(r"/responses/input_tokens/?$"): Endpoint("count", "openai_responses"),
    re.compile(r"/responses/compact/?$"): Endpoint("compact", "openai_responses"),
    re.compile(r"/messages/count_tokens/?$"): Endpoint("count", "anthropic"),
    re.compile(r":countTokens$"): Endpoint("count", "gemini"),
}

_ASSISTANTS_MESSAGES = re.compile(r"/threads/[^/]+/messages/?$")  # which ends as Anthropic's does

# Calls whose replies never hold a model's words. `name` is the part that the caller chooses.
_WITHOUT_ANSWERS = re.compile(
    r"/(embeddings|moderations)$|:(batchE|e)mbedContents?$|/files(/(?P<name>[^/:]+))?$"
)
# The list of models, or one of them. A name may have an owner, as on vLLM and OpenRouter.
_MODEL_LOOKUPS = (
    re.compile(r"/models(/(?P<name>[^/]*))?$"),
    re.compile(r"/v\d\w*/models/(?P<name>[^/]+/[^/]+)$"),
)
# A base URL may end in /models, as Azure's does. What follows it then is a resource, not a name.
_RESOURCES = frozenset(
    {"agents", "assistants", "batches", "cachedContents", "chat", "chatkit", "complete"}
    | {"completions", "containers", "conversations", "evals", "interactions", "messages"}
    | {"operations", "responses", "sessions", "threads", "videos"}
)


def find_endpoint(path: str, headers: Mapping[str, str]) -> Endpoint:
    """`path` may have a query. The names in `headers` are in lower case."""
    path = path.partition("?")[0]
    for pattern, endpoint in _ENDPOINTS.items():
        if pattern.search(path):
            return endpoint
    # The wires share their other paths, so the headers have to tell them apart.
    dialect = "openai_chat"
    if "anthropic-version" in headers:
        dialect = "anthropic"
    elif "x-goog-api-key" in headers or "/v1beta" in path:
        dialect = "gemini"
    if "/models/" in f"{path}/":
        return Endpoint("models", dialect)
    return Endpoint("health" if path.rstrip("/").endswith("/health") else "unknown", dialect)


def served_dialects(names: Iterable[str] | None) -> list[str]:
    """These dialects, or for None all that have an endpoint. Raises ValueError for any other."""
    known = list(dict.fromkeys(endpoint.dialect for endpoint in _ENDPOINTS.values()))
    if names is None:
        return known
    chosen = [names] if isinstance(names, str) else list(names)
    if not chosen or not set(chosen).issubset(known):
        raise ValueError(f"dialects is a list of {', '.join(known)}, not {chosen}")
    return chosen


def wanted_model(path: str, names: Iterable[str]) -> str:
    """The model that a lookup's path names, or "" for the whole list.

    A base URL may have a /models/ segment, and so may one of the `names`, as on Fireworks.
    """
    path = unquote(path.partition("?")[0])
    if known := [name for name in names if path.endswith(f"/models/{name}")]:
        return max(known, key=len)
    return f"{path.rstrip('/')}/".rpartition("/models/")[2].rstrip("/")


def asks_for_an_answer(method: str, path: str) -> bool:
    """Whether a call is one that a relay can answer. `path` has no query."""
    if method != "POST" or _ASSISTANTS_MESSAGES.search(path):
        return False
    endpoint = find_endpoint(path, {})
    # An SDK's call to /api/chat is for Ollama.
    return endpoint.kind == "answer" and endpoint.dialect not in FOR_BROWSERS


def may_carry_text(method: str) -> bool:
    """False only for the calls that have no body."""
    return method not in ("GET", "HEAD", "DELETE")


def may_return_an_answer(method: str, path: str) -> bool:
    """False only for the calls that are known to return none of a model's words."""
    if find_endpoint(path, {}).kind == "count":
        return False
    patterns = [_WITHOUT_ANSWERS]
    if method == "GET":  # many hosts answer a POST to a model's path with that model's words
        patterns += _MODEL_LOOKUPS
    for pattern in patterns:
        if found := pattern.search(path):
            return not _RESOURCES.isdisjoint((found["name"] or "").split("/"))
    return True
