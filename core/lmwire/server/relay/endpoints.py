"""What a client asks for, and in which dialect, as told by its path.

Only the end of a path counts, since every host and SDK puts its own prefix before it.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple


class Endpoint(NamedTuple):
    """What a request is for, and the dialect in which its client expects the reply."""

    kind: Literal["answer", "count", "models", "unknown"]
    dialect: str

    @property
    def method(self) -> str:
        """The only HTTP method that it takes."""
        return "GET" if self.kind == "models" else "POST"


_ENDPOINTS = {
    re.compile(r"/chat/completions/?$"): Endpoint("answer", "openai_chat"),
    re.compile(r"/responses/?$"): Endpoint("answer", "openai_responses"),
    re.compile(r"/messages/?$"): Endpoint("answer", "anthropic"),
    re.compile(r"/anthropic/models/[^/]+:(streamR|r)awPredict$"): Endpoint("answer", "anthropic"),
    re.compile(r":(streamG|g)enerateContent$"): Endpoint("answer", "gemini"),
    re.compile(r"/responses/input_tokens/?$"): Endpoint("count", "openai_responses"),
    re.compile(r"/messages/count_tokens/?$"): Endpoint("count", "anthropic"),
    re.compile(r":countTokens$"): Endpoint("count", "gemini"),
}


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
    return Endpoint("models" if "/models/" in f"{path}/" else "unknown", dialect)
