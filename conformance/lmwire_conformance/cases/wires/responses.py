"""OpenAI's Responses."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import (
    CREATED,
    ID,
    MODEL,
    Frame,
    TurnPart,
    Wire,
    given,
    named_sse,
)

_FRAGMENTS = {
    "text": ("response.output_text.delta", {"content_index": 0}),
    "refusal": ("response.refusal.delta", {"content_index": 0}),
    "thinking": ("response.reasoning_summary_text.delta", {"summary_index": 0}),
    "call": ("response.function_call_arguments.delta", {}),
}


def _item(index: int, block: TurnPart, done: bool = True) -> Json:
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


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    opening = {**_body((), "stop", None), "status": "in_progress"}
    frames = [{"type": "response.created", "response": opening}]
    for index, block in enumerate(blocks):
        place: Json = {"output_index": index}
        added = _item(index, block, done=False)
        frames.append({"type": "response.output_item.added", **place, "item": added})
        if block.kind in _FRAGMENTS:
            kind, within = _FRAGMENTS[block.kind]
            common = given(type=kind, **place, item_id=added.get("id"), **within)
            frames += [{**common, "delta": piece} for piece in block.pieces]
        frames.append({"type": "response.output_item.done", **place, "item": _item(index, block)})
    body = _body(blocks, finish, usage)
    return [*frames, {"type": f"response.{body['status']}", "response": body}]


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    return given(
        id=ID,
        object="response",
        created_at=CREATED,
        model=MODEL,
        tools=[],
        tool_choice="auto",
        parallel_tool_calls=True,
        status="completed" if finish == "stop" else "incomplete",
        incomplete_details=None if finish == "stop" else {"reason": finish},
        output=[_item(index, block) for index, block in enumerate(blocks)],
        usage=usage,
    )


def in_full(frames: list[Frame]) -> list[Frame]:
    """The stream with the events that OpenAI adds around each part, and with sequence numbers.

    A reader needs none of them, so the plain frames leave them out. Strict clients do.
    """
    items = {f["output_index"]: f["item"] for f in frames if f["type"].endswith("item.done")}
    full = []
    for frame in frames:
        if frame["type"].endswith("item.added"):
            opening, _ = _around_a_part(frame["output_index"], items[frame["output_index"]])
            full += [frame, *opening]
        elif frame["type"].endswith("item.done"):
            _, closing = _around_a_part(frame["output_index"], frame["item"])
            full += [*closing, frame]
        else:
            full.append(frame)
    for number, frame in enumerate(full):
        frame["sequence_number"] = number
        if frame["type"].startswith("response.output_text."):
            frame["logprobs"] = []
    return full


def _around_a_part(index: int, item: Frame) -> tuple[list[Frame], list[Frame]]:
    """The events that open and that close the one part of a finished item."""

    def event(kind: str, **fields: object) -> Frame:
        return {"type": f"response.{kind}", "output_index": index, "item_id": item["id"], **fields}

    if item["type"] == "function_call":
        whole = {"name": item["name"], "arguments": item["arguments"]}
        return [], [event("function_call_arguments.done", **whole)]
    if item.get("summary"):
        (part,), place = item["summary"], {"summary_index": 0}
        holder, kind = "reasoning_summary_part", "reasoning_summary_text"
    elif item.get("content"):
        (part,), place = item["content"], {"content_index": 0}
        holder, kind = "content_part", part["type"]
    else:
        return [], []
    key = "refusal" if kind == "refusal" else "text"
    opening = event(f"{holder}.added", **place, part={**part, key: ""})
    text_done = event(f"{kind}.done", **place, **{key: part[key]})
    return [opening], [text_done, event(f"{holder}.done", **place, part=part)]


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
    {
        "input_tokens": 12,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 19,
    },
    _frames,
    _body,
    named_sse,
    closing=1,
)
