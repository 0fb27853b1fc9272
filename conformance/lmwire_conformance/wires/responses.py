"""OpenAI's Responses."""

from typing import Any

from lmwire_conformance.wires.turn import ID, MODEL, Block, Frame, Wire, given, named_sse

_FRAGMENTS = {
    "text": ("response.output_text.delta", {"content_index": 0}),
    "refusal": ("response.refusal.delta", {"content_index": 0}),
    "thinking": ("response.reasoning_summary_text.delta", {"summary_index": 0}),
    "call": ("response.function_call_arguments.delta", {}),
}


def _item(index: int, block: Block, done: bool = True) -> dict[str, Any]:
    base = {"id": f"item-{index}", "status": "completed" if done else "in_progress"}
    said = block.whole if done else ""
    if block.kind == "call":
        # A call with no id has none on its item either, since a reader may fall back on that.
        names = {"id": block.id and base["id"], "call_id": block.id, "name": block.name}
        return given(type="function_call", **base | names, arguments=said)
    if block.kind == "search":
        return {"type": "web_search_call", **base, "action": {"type": "search", **block.input}}
    if block.kind == "thinking":
        summary = [{"type": "summary_text", "text": said}] if said else []
        state = given(encrypted_content=block.signature if done else None)
        return {"type": "reasoning", "id": base["id"], "summary": summary, **state}
    content = {
        "text": {"type": "output_text", "text": said, "annotations": []},
        "refusal": {"type": "refusal", "refusal": said},
    }[block.kind]
    return {"type": "message", **base, "role": "assistant", "content": [content] if said else []}


def _frames(blocks: tuple[Block, ...], finish: str, usage: Any) -> list[Frame]:
    opening = {**_body((), "stop", None), "status": "in_progress"}
    frames = [{"type": "response.created", "response": opening}]
    for index, block in enumerate(blocks):
        place: dict[str, Any] = {"output_index": index}
        added = _item(index, block, done=False)
        frames.append({"type": "response.output_item.added", **place, "item": added})
        if block.kind in _FRAGMENTS:
            kind, within = _FRAGMENTS[block.kind]
            common = given(type=kind, **place, item_id=added.get("id"), **within)
            frames += [{**common, "delta": piece} for piece in block.pieces]
        frames.append({"type": "response.output_item.done", **place, "item": _item(index, block)})
    body = _body(blocks, finish, usage)
    return [*frames, {"type": f"response.{body['status']}", "response": body}]


def _body(blocks: tuple[Block, ...], finish: str, usage: Any) -> Any:
    return given(
        id=ID,
        object="response",
        model=MODEL,
        status="completed" if finish == "stop" else "incomplete",
        incomplete_details=None if finish == "stop" else {"reason": finish},
        output=[_item(index, block) for index, block in enumerate(blocks)],
        usage=usage,
    )


def reshapings(frames: list[Frame]) -> dict[str, list[Frame]]:
    """The stream with no fragments, and with each item's last fragment left to its final copy."""
    last = {f["output_index"]: f for f in frames if "delta" in f}.values()
    return {
        "final-only": [frame for frame in frames if "delta" not in frame],
        "final-rest": [frame for frame in frames if not any(frame is each for each in last)],
    }


def contradicted(frames: list[Frame]) -> list[Frame] | None:
    """The stream with a first fragment that its final copy does not begin with."""
    first = next((frame for frame in frames if "delta" in frame), None)
    return first and [{**f, "delta": "X" + f["delta"]} if f is first else f for f in frames]


WIRE = Wire(
    {"tool_call": "stop", "length": "max_output_tokens"},
    {"input_tokens": 12, "output_tokens": 7, "total_tokens": 19},
    _frames,
    _body,
    named_sse,
    closing=1,
)
