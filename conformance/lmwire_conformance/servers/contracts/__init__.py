"""What each built-in wire promises its clients: its fields, and the order of its events."""

from lmwire_conformance.servers.contracts.anthropic import AnthropicContract
from lmwire_conformance.servers.contracts.base import Contract
from lmwire_conformance.servers.contracts.bedrock import BedrockContract, InvokeContract
from lmwire_conformance.servers.contracts.chat import ChatContract
from lmwire_conformance.servers.contracts.gemini import GeminiContract
from lmwire_conformance.servers.contracts.interactions import InteractionsContract
from lmwire_conformance.servers.contracts.ollama import OllamaContract
from lmwire_conformance.servers.contracts.responses import ResponsesContract

CONTRACTS: dict[str, type[Contract]] = {
    "openai_chat": ChatContract,
    "openai_responses": ResponsesContract,
    "anthropic": AnthropicContract,
    "gemini": GeminiContract,
    "bedrock": BedrockContract,
    "ollama": OllamaContract,
    "gemini_interactions": InteractionsContract,
    "bedrock_anthropic": InvokeContract,
}
