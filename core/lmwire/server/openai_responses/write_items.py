"""A block as an item of a written response's `output`."""

from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.frames import openai_logprobs
from lmwire.vocabulary.events import CitationDelta
from lmwire.vocabulary.jsontext.text import Json


def output_item(block: Block, id: str, status: str) -> Json:
    """The item as it opens, if `status` is "in_progress", or else with all of its content."""
    done = status != "in_progress"
    head = {"id": id, "status": status}
    if block.kind == "server":
        return block.state["block"]
    if block.kind == "thinking":
        return _reasoning(block, id, done)
    if block.kind == "image":
        format = (block.image.media_type or "image/png").removeprefix("image/")
        image = {"result": block.image.data if done else None, "output_format": format}
        return {**head, "type": "image_generation_call", **image}
    if block.kind != "call":
        content = [content_part(block)] if done else []
        message = {"type": "message", "role": "assistant", "content": content}
        return {**head, **message, **block.state.get("message_phase", {})}
    if not is_streamed(block):
        return _special_call(block, head)
    call = {"call_id": block.id, "name": block.name, "arguments": block.text if done else ""}
    return {"type": "function_call", **call, **block.state.get("call_item", {}), **head}


def is_streamed(block: Block) -> bool:
    """Whether an item's content goes out in fragments."""
    if block.kind == "call":
        return block.state.get("call_item", {}).get("type") in (None, "function_call")
    if block.kind == "thinking":
        return bool(block.fragments) or not block.closed
    return block.kind in ("text", "refusal")


def content_part(block: Block) -> Json:
    """The one part of an item whose content is streamed."""
    text = block.text
    if block.kind == "thinking":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    notes = [_annotation(source, len(text)) for source in block.citations]
    logprobs = openai_logprobs(block.logprobs, ())
    return {"type": "output_text", "text": text, "annotations": notes, "logprobs": logprobs}


def _reasoning(block: Block, id: str, done: bool) -> Json:
    summary = [content_part(block)] if done and block.template else []
    item = {"id": id, "type": "reasoning", "summary": summary}
    item |= block.state.get("reasoning_item", {})
    if "content" in item and done:
        item["content"] = [{"type": "reasoning_text", "text": block.text}]
    if block.packed_state:
        item["encrypted_content"] = block.packed_state
    return item


def _special_call(block: Block, head: Json) -> Json:
    """A call that is not to a function. Its input is the item's own fields."""
    envelope, fields = block.state["call_item"], block.input
    if envelope["type"] == "custom_tool_call":
        fields = {"input": block.free_text}
    if envelope.keys() & {"id", "call_id"}:  # the upstream's own item
        return {**fields, **envelope}
    return {**fields, **head, "call_id": block.id, **envelope}


def _annotation(source: CitationDelta, end: int) -> Json:
    cited = {"url": source.url or "", "title": source.title or ""}
    return {"type": "url_citation", **cited, "start_index": 0, "end_index": end}
