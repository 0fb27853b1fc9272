"""Learns from a provider's 400 how to ask again, where the model table did not know.

A `Refit` is a row of that table which an error has taught, so `prepare` adapts the request just as
it would have for a known model, and records it. Only the errors in `wordings` count, and any other
is left to the caller.
"""

import re
from collections.abc import Iterable, Iterator
from math import inf
from typing import Protocol

import msgspec
from msgspec.structs import astuple, replace

from lmwire.dialects.provider import Provider
from lmwire.dialects.write_request import wordings
from lmwire.dialects.write_request.draft import Draft, Refit, RefittedRequest
from lmwire.dialects.write_request.schemas import without_bounds
from lmwire.dialects.write_request.settings import EFFORTS
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import FunctionTool, Request

_MOST_MODELS = 1000
_LONGEST_MESSAGE = 2000  # an error may go on to quote the whole request

# Each setting that can be adapted, and the wires' names for it, in lower case with no underscores.
_NAMES = {
    "temperature": "temperature",
    "top_p": "topp",
    "top_k": "topk",
    "seed": "seed randomseed",
    "frequency_penalty": "frequencypenalty",
    "presence_penalty": "presencepenalty",
    "logprobs": "logprobs toplogprobs responselogprobs",
    "stop": "stop stopsequences",
    "max_tokens": "maxtokens maxcompletiontokens maxoutputtokens numpredict",
    "user_id": "user userid safetyidentifier",
    "service_tier": "servicetier",
    "store": "store",
    "cache.key": "promptcachekey",
    "cache.retention": "promptcacheretention",
    "tool_choice.parallel": "paralleltoolcalls",
    "reasoning.effort": "reasoningeffort effort thinkinglevel",
    "reasoning.summary": "summary includethoughts thinkingsummaries",
    "reasoning": "reasoning thinking think thinkingconfig",
}
_SETTINGS = {name: setting for setting, names in _NAMES.items() for name in names.split()}
_REASONING = ("reasoning.effort", "reasoning.thinking_budget", "reasoning.summary")
_CONVERSATION = ("messages", "input", "contents", "system", "tools", "toolConfig")
_SCHEMAS = ("schema", "responseSchema", "responseJsonSchema", "format")
_LEAST_ROOM = 1024  # with less, the caller had better hear that the prompt is too long
_WHOLE_NUMBERS = ("max_tokens", "top_k", "logprobs")
_NUMBERS = (*_WHOLE_NUMBERS, "temperature", "top_p", "frequency_penalty", "presence_penalty")
_NUMBER = r"-?\d{1,9}(?:\.\d+)?"
_NAME = r"""(?<![\w.\[\]])['"`]?([a-z_][\w.]*\w)['"`]?"""


class _Prepared(Protocol):
    """A `PreparedRequest`, which is in a higher layer."""

    @property
    def body(self) -> bytes: ...


def find_refit(
    provider: Provider, request: Request, prepared: _Prepared, failure: Failure
) -> Refit | None:
    """How to ask again after `request` was sent as `prepared` and failed. None when in doubt.

    A setting that `request` is already refitted for gets no second refit, so asking again ends.
    """
    if not _is_bad_request(failure):
        return None
    try:
        body = msgspec.json.decode(prepared.body, type=Json)
    except msgspec.DecodeError:  # a source may send a body of its own
        return None
    error = _Error(Draft(provider, request, stream=True), body, failure.message)
    readings = error.lesson, error.effort, error.budget, error.room, error.bound, error.rejection
    refit = next(filter(None, (read() for read in readings)), None)
    if refit is None or any(_spends(each, refit) for each in refits_of(request)):
        return None
    return refit


def _is_bad_request(failure: Failure) -> bool:
    if failure.status in (400, 422):  # Mistral's is 422
        return True
    # A router may have answered 200 before the model's own host turned the request down.
    in_stream = failure.reported and failure.status in (None, 200)
    return in_stream and failure.code in ("invalid_request", "context_length", "provider")


def _spends(earlier: Refit, refit: Refit) -> bool:
    if earlier.recalled:  # this request may have found another limit of the same setting
        return (earlier.trait, earlier.value) == (refit.trait, refit.value)
    return earlier.setting == refit.setting


def refitted(request: Request, refits: Iterable[Refit]) -> Request:
    """`request`, which `prepare` will now adapt as `refits` say, after any that it had."""
    refits = (*refits_of(request), *refits)
    if not refits:
        return request
    return replace(RefittedRequest(*astuple(request)), refits=refits)


def refits_of(request: Request) -> tuple[Refit, ...]:
    """The refits that a request carries."""
    return request.refits if isinstance(request, RefittedRequest) else ()


class RefitMemory:
    """The refits that one provider's models have needed, so that only one request pays for each.

    Share it between the streams that go to one server. It is safe to use from several threads.
    """

    def __init__(self) -> None:
        self._by_model: dict[str, tuple[Refit, ...]] = {}

    def recall(self, request: Request) -> Request:
        """`request`, with the refits that its model is known to need."""
        return refitted(request, self._by_model.get(request.model, ()))

    def remember(self, request: Request) -> None:
        """Keep the refits of a request that was answered. One that was not has proved nothing."""
        learned = [refit for refit in refits_of(request) if refit.lasting and not refit.recalled]
        if not learned:
            return
        known = (*self._by_model.get(request.model, ()), *learned)
        latest = {(each.setting, each.trait): replace(each, recalled=True) for each in known}
        if len(self._by_model) >= _MOST_MODELS:  # a gateway's clients choose the names
            self._by_model.clear()
        self._by_model[request.model] = tuple(latest.values())


class _Error:
    """An error's message, beside what was asked and sent. Each method reads one kind of error."""

    def __init__(self, draft: Draft, body: Json, message: str) -> None:
        self._draft = draft
        self._message = _unescaped(message[:_LONGEST_MESSAGE]).lower()
        self._body = body
        self._keys = set(_keys(body))
        # An extension overrides what `prepare` writes, so no refit would change it.
        extensions = draft.request.config.extensions or {}
        self._sent = _settings(self._keys) - _settings(_keys(extensions))

    def lesson(self) -> Refit | None:
        for wording, key, refit in wordings.LESSONS:
            if re.search(wording, self._message) and self._has(key) and self._can_change(refit):
                return refit
        return None

    def _has(self, key: str | None) -> bool:
        if key in ("thinking", "thinkingBudget") and "reasoning" in self._keys:
            return True  # OpenRouter's name for both
        return key is None or key in self._keys

    def _can_change(self, refit: Refit) -> bool:
        functions = [tool for tool in self._draft.request.tools if isinstance(tool, FunctionTool)]
        match refit.trait:
            case "strict_limits":  # otherwise the answer's own schema is at fault
                return any(tool.strict for tool in functions)
            case "takes_bounds":
                return any(without_bounds(tool.parameters) != tool.parameters for tool in functions)
            case "stale_thinking":  # only Claude's own wires can say so, and only while it adapts
                fields = self._body.get("additionalModelRequestFields", self._body)
                adapts = (fields.get("thinking") or {}).get("type", "adaptive") == "adaptive"
                return adapts and self._draft.provider.dialect != "openai_chat"
        return True

    def effort(self) -> Refit | None:
        """The error lists the efforts that there are, or names one that there is not."""
        if "reasoning.effort" not in self._sent or "reasoning.effort" not in self._draft.untaken:
            return None
        message = self._message
        if found := re.search(
            r"thinking[ _]level (?:is unsupported: thinking_level_)?(\w+)", message
        ):
            had = self._draft.model.efforts or EFFORTS[:-1]
            if found[1] in had:  # Gemini and Vertex
                return Refit("reasoning.effort", "efforts", tuple(e for e in had if e != found[1]))
        lead = r"supported (?:values|levels)(?: are)?:|(?:must be|expected) one of|input should be"
        lead += r"|\(must be"  # Ollama
        problem, *lists = re.split(lead, message, maxsplit=1)
        # OpenAI names only the value, and `verbosity` has some of the same.
        by_value = re.search(r"(?:unsupported|invalid|think) value: ['\"](\w+)", problem)
        is_effort = by_value and _efforts_in(by_value[1]) and "verbosity" not in self._keys
        if not lists or not ("effort" in problem or is_effort):
            return None
        # What follows the list may repeat the value that was rejected.
        listed = _efforts_in(re.split(r"\.\W|input|param", lists[0], maxsplit=1)[0])
        return Refit("reasoning.effort", "efforts", listed) if listed else None

    def budget(self) -> Refit | None:
        """Gemini gives the range of its thinking budget."""
        if "thinkingBudget" not in self._keys:
            return None
        wording = r"thinking[ _]budget.*?(?:between|values from) (\d{1,9}) (?:and|to) (\d{1,9})"
        if not (found := re.search(wording, self._message)):
            return None
        return Refit("reasoning.thinking_budget", "budget_range", (int(found[1]), int(found[2])))

    def room(self) -> Refit | None:
        """The prompt fits in the window, but not together with the limit on the answer."""
        if "max_tokens" not in self._sent:
            return None
        if numbers := _numbers(wordings.OVERFLOWS, self._message):
            prompt = numbers.get("PROMPT") or numbers.get("TOTAL", 0) - numbers.get("ANSWER", 0)
            room = int(numbers["WINDOW"] - prompt)
            if _LEAST_ROOM <= room < self._draft.untaken.get("max_tokens", inf):
                return Refit("max_tokens.room", "output_limit", room, lasting=False)
        # Later vLLM does not count the prompt. With no limit it stops where the window ends.
        uncounted = "output tokens and your prompt contains" in self._message
        if uncounted and self._draft.provider.dialect == "openai_chat":
            return Refit("max_tokens.room", "rejects", ("max_tokens",), lasting=False)
        return None

    def bound(self) -> Refit | None:
        """The error names one numeric setting, and a bound that it broke."""
        message = self._message.replace("maximum tokens", "max_tokens")  # Bedrock
        named = _settings(re.findall(r"\w+", message)).intersection(_NUMBERS)
        if len(named) != 1 or not named <= self._sent or (bounds := _bounds(message)) is None:
            return None
        # Such a bound is on the prompt and the answer together, or is a thinking budget's.
        if re.search(r"context length|context limit|input tokens|`inputs`|budget", message):
            return None
        (setting,), (least, most) = named, bounds
        if setting in _WHOLE_NUMBERS:
            least, most = (int(each) if abs(each) != inf else each for each in bounds)
        asked = self._draft.untaken.get(setting)
        if setting == "max_tokens" and most != inf and (asked is None or asked >= least):
            # The ceiling also covers a thinking budget, and a limit that lmwire itself supplied.
            return Refit(setting, "output_limit", most) if most > 0 else None
        if asked is None or least <= asked <= most:
            return None
        return Refit(setting, "ranges", ((setting, least, most),))

    def rejection(self) -> Refit | None:
        """The error says that a field is not taken at all."""
        for wording in wordings.REJECTIONS:
            if found := re.search(wording.replace("NAME", _NAME), self._message):
                refit = self._without(found[1])
                if refit and re.search("too long|length", found[0]):  # a shorter one would be taken
                    return replace(refit, lasting=False)
                return refit
        return None

    def _without(self, field: str) -> Refit | None:
        path = field.removeprefix("body.").split(".")
        setting = _SETTINGS.get(path[-1].replace("_", ""))
        asked = self._draft.untaken
        if path[0] in _CONVERSATION or setting is None or setting not in self._sent:
            return None
        if setting == "max_tokens" or (
            setting == "tool_choice.parallel" and not asked.get(setting)
        ):
            return None  # the caller relies on these
        dropped = _REASONING if setting == "reasoning" else (setting,)
        return Refit(setting, "rejects", dropped) if asked.keys() & dropped else None


def _keys(body: Json) -> Iterator[str]:
    """The keys of a body at any depth, but for those inside the conversation and its schemas."""
    for key, value in body.items():
        yield key
        if key == "toolConfig":  # Bedrock's tools are one level down
            yield "tools"
        if isinstance(value, dict) and key not in (*_CONVERSATION, *_SCHEMAS):
            yield from _keys(value)


def _settings(names: Iterable[str]) -> set[str]:
    plain = [name.lower().replace("_", "") for name in names]
    return {_SETTINGS[name] for name in plain if name in _SETTINGS}


def _efforts_in(text: str) -> tuple[str, ...]:
    words = re.findall(r"\w+", text.replace("none", "off"))
    return tuple(effort for effort in EFFORTS if effort in words)


def _bounds(message: str) -> tuple[float, float] | None:
    if not (numbers := _numbers(wordings.BOUNDS, message)):
        return None
    return numbers.get("LEAST", -inf), numbers.get("MOST", numbers.get("BEYOND", inf) - 1)


def _numbers(forms: Iterable[str], message: str) -> dict[str, float]:
    """The numbers that stand for the words in capitals, in the first wording that is found."""
    for wording in forms:
        pattern = re.sub("[A-Z]{4,}", lambda name: f"(?P<{name[0]}>{_NUMBER})", wording)
        if found := re.search(pattern, message):
            return {name: float(text) for name, text in found.groupdict().items()}
    return {}


def _unescaped(message: str) -> str:
    """OpenRouter quotes the host's whole error, as JSON text."""
    message = re.sub(r"\\u00([2-7][0-9a-fA-F])", lambda code: chr(int(code[1], 16)), message)
    return " ".join(message.replace("\\n", " ").replace('\\"', '"').split())
