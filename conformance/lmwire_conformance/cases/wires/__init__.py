"""Writes the built-in cases' bytes. lmwire's own writers are under test, so none is used."""

from lmwire_conformance.cases.wires import (
    anthropic,
    bedrock,
    chat,
    gemini,
    interactions,
    ollama,
    responses,
)

WIRES = {
    "openai_chat": chat.WIRE,
    "openai_responses": responses.WIRE,
    "anthropic": anthropic.WIRE,
    "gemini": gemini.WIRE,
    "bedrock": bedrock.WIRE,
    "ollama": ollama.WIRE,
    "gemini_interactions": interactions.WIRE,
    "bedrock_anthropic": bedrock.INVOKE_WIRE,
}
