"""Mellea and litellm, which are large: their rows appear only where they are installed."""

import asyncio
import os
import re

# Without these, litellm fetches its tables from the internet.
for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):
    os.environ[f"LITELLM_LOCAL_{table}"] = "True"


async def mellea_read(texts, pattern):
    """Sentences under a pattern check, from deltas that are already parsed."""
    from mellea.core import (
        CBlock,
        GenerateType,
        ModelOutputThunk,
        PartialValidationResult,
        Requirement,
        ValidationResult,
    )
    from mellea.stdlib.context import SimpleContext
    from mellea.stdlib.streaming import stream

    search = re.compile(pattern).search

    class NoKey(Requirement):
        async def _stream_validate(self, chunk, *, backend, ctx):
            return PartialValidationResult("fail" if search(chunk) else "pass")

        async def validate(self, *args, **kwargs):
            return ValidationResult(True)

    async def append(thunk, text):
        thunk._underlying_value = (thunk._underlying_value or "") + text

    async def nothing(thunk):
        pass

    async def produce(queue):
        for text in (*texts, None):
            await queue.put(text)
            await asyncio.sleep(0)  # else it merges the deltas, and they are no longer the same

    class Backend:
        async def generate_from_context(self, action, context, **options):
            thunk = ModelOutputThunk(None)
            thunk._call.action, state = action, thunk._gen
            state.generate_type, state.chunk_size = GenerateType.ASYNC, 0
            state.process, state.post_process = append, nothing
            state.generate = asyncio.create_task(produce(state.queue))
            return thunk, context

    options = {"chunking": "sentence", "requirements": [NoKey("no key")]}
    async with await stream(CBlock("hi"), Backend(), SimpleContext(), **options) as answer:
        async for _ in answer:
            pass
    return answer.full_text


def litellm_rewrite(reads):
    """Anthropic's bytes to Chat's, as its proxy does it."""
    import httpx
    import litellm
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    from tests.benchmarks.peers import MESSAGES, mock_client

    client = HTTPHandler(client=mock_client(reads, httpx))
    where = {"api_key": "unused", "api_base": "http://127.0.0.1", "client": client}

    def rewrite():
        chunks = litellm.completion("anthropic/claude-sonnet-4-5", MESSAGES, stream=True, **where)
        lines = [f"data: {c.model_dump_json(exclude_none=True)}\n\n".encode() for c in chunks]
        assert len(lines) > len(reads) - 6

    return rewrite
