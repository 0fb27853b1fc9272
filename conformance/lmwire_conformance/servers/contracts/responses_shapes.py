"""The fields of OpenAI's Responses API."""

from lmwire_conformance.servers.shapes import ByType, Expected, Json, Needed

OPENING = ("response.created", "response.queued", "response.in_progress")
CLOSING = {"response.completed": "completed", "response.incomplete": "incomplete"}  # the status

_USAGE = {
    "input_tokens": Needed(int),
    "output_tokens": Needed(int),
    "total_tokens": Needed(int),
    "input_tokens_details": Expected({"cached_tokens": Needed(int)}),
    "output_tokens_details": Expected({"reasoning_tokens": Needed(int)}),
}


def _part(annotations: Needed | Expected) -> ByType:
    text = {"text": Needed(str), "annotations": annotations}
    return ByType({"output_text": text, "refusal": {"refusal": Needed(str)}})


def _item(part: ByType) -> ByType:
    message = {"id": Needed(str), "role": Needed({"assistant"}), "content": Needed([part])}
    call = dict.fromkeys(("id", "call_id", "name", "arguments"), Needed(str))
    reasoning = {"id": Needed(str), "summary": Needed(list)}
    return ByType({"message": message, "function_call": call, "reasoning": reasoning})


_PART = _part(Expected(list))
_ITEM = _item(_PART)
_RESPONSE: Json = {
    "id": Needed(str),
    "object": Expected({"response"}),
    "created_at": Expected(float),
    "model": Expected(str),
    "status": Expected(str),
    "output": Expected([_ITEM]),
    "incomplete_details": {"reason": Needed(str)},
    "usage": _USAGE,
}
# The Vercel AI SDK insists on annotations only where it reads them, in a whole body.
BODY = {**_RESPONSE, "status": Needed(str), "output": Needed([_item(_part(Needed(list)))])}

_OF_ITEM = {"output_index": Needed(int), "item_id": Needed(str)}
_OF_PART = {**_OF_ITEM, "content_index": Needed(int)}
_AT_INDEX = {"output_index": Needed(int), "item": Needed(_ITEM)}
EVENT = ByType(
    {
        **{kind: {"response": Needed(_RESPONSE)} for kind in (*OPENING, *CLOSING)},
        "response.output_item.added": _AT_INDEX,
        "response.output_item.done": _AT_INDEX,
        "response.content_part.added": {**_OF_PART, "part": Needed(_PART)},
        "response.output_text.delta": {**_OF_PART, "delta": Needed(str)},
        "response.output_text.done": {**_OF_PART, "text": Needed(str)},
        "response.refusal.delta": {**_OF_PART, "delta": Needed(str)},
        "response.function_call_arguments.delta": {**_OF_ITEM, "delta": Needed(str)},
        "response.function_call_arguments.done": {**_OF_ITEM, "arguments": Needed(str)},
        "response.reasoning_summary_text.delta": {
            **_OF_ITEM,
            "summary_index": Needed(int),
            "delta": Needed(str),
        },
    }
)
