"""The probes: a few requests whose answers show whether a server keeps its wire's promises.

A model may answer as it likes. So a probe fails only on what no model could have caused, and when
the answer leaves its question open, it says so and counts as not shown.
"""

import re
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lmwire import (
    Config,
    Failure,
    FunctionTool,
    LMWireError,
    Message,
    PreparedRequest,
    Request,
    Response,
    StreamMachine,
    ToolCallPart,
    UnsupportedFeatureError,
    get_dialect,
    prepare,
)
from lmwire_adapters import Head
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.recording.masking import Masker
from lmwire_conformance.reports.results import Finding, Result, Rule, has_error, verdict_on
from lmwire_conformance.servers.findings import finding, quoted
from lmwire_conformance.servers.lint import Reply, lint

# A live server: sends it one request, and lints what comes back.

_LONGEST_REPLY = 16 << 20  # bytes; the probes ask for a few hundred tokens
_OF_A_CUT = ("cut", "no-answer", "not-json", "no-terminator")  # the rules that a cut body breaks


class Answer(Struct):
    """What came of one request. It has either a response or a failure."""

    reply: Reply | None  # None if not even a head came
    findings: list[Finding]
    response: Response | None
    failure: Failure | None
    stop_sequence: str | None = None  # that the wire says ended it

    @property
    def status(self) -> int | None:
        return self.reply.head.status if self.reply and self.reply.head else None


class Server:
    """Asks one model in one dialect. Nothing is retried, and no redirect is followed."""

    def __init__(self, source: HttpxSource, model: str, timeout: float) -> None:
        self.model, self.provider = model, source.resolved_provider
        self._source, self._timeout = source, timeout

    @property
    def masker(self) -> Masker:
        """Masks the keys that this server has been sent."""
        return Masker(self._source.secrets)

    def prepare(self, request: Request, streamed: bool) -> PreparedRequest:
        return prepare(self.provider, request, stream=streamed)

    def send(self, prepared: PreparedRequest, streamed: bool) -> Answer:
        head, body, broken = self._exchange(prepared)
        if head is None:
            return Answer(None, [], None, broken)
        secrets = self._source.secrets
        head = Head(head.status, self.masker.headers(head.headers))
        reply = Reply(self.provider.dialect, body, head, streamed, secrets=secrets)
        linted = lint(reply)
        machine = linted.machine or self._read_error(head, body)
        if broken is not None:
            # After a timeout it was lmwire that hung up, so the cut is not the server's.
            ours = _OF_A_CUT if broken.code == "timeout" else ()
            return Answer(reply, [f for f in linted.findings if f.rule not in ours], None, broken)
        stop_sequence = machine.end.stop_sequence if machine.end else None
        return Answer(reply, linted.findings, machine.response, machine.error, stop_sequence)

    def _exchange(self, prepared: PreparedRequest) -> tuple[Head | None, bytes, Failure | None]:
        """All that arrives, and the transport's failure if there is one."""
        head, body, deadline = None, bytearray(), time.monotonic() + self._timeout
        try:
            with self._source.open(prepared) as (head, reads):
                for data in reads:
                    body += data
                    if len(body) > _LONGEST_REPLY or time.monotonic() > deadline:
                        limits = f"{self._timeout:g} seconds or {_LONGEST_REPLY >> 20} MB"
                        return head, bytes(body), Failure("timeout", f"it went on past {limits}")
        except Exception as error:  # each HTTP library has its own
            if isinstance(error, LMWireError) and error.failure.code == "not_configured":
                raise ValueError(str(error)) from None
            failure = Failure.from_exception(self._source.explain(error))
            return head, bytes(body), replace(failure, message=self.masker.text(failure.message))
        finally:
            # A server may close an idle connection just as it is used again, which is no fault.
            self._source.close()
        return head, bytes(body), None

    def _read_error(self, head: Head, body: bytes) -> StreamMachine:
        request = Request(self.model, [Message.user("")])
        machine = StreamMachine(self.provider, request, secrets=self._source.secrets)
        machine.start()
        machine.receive_head(*head)
        machine.receive(body)
        machine.receive_eof()
        return machine


# The probes, by the name under which each is reported.

PROBES = {
    "text": Rule("An ordinary request gets an answer"),
    "usage": Rule("The answer has its token counts"),
    "tool-loop": Rule("The server takes the result of its own call"),
    "length-limit": Rule("A token limit is kept, and the answer says that it was cut"),
    "stop-sequence": Rule("The text ends before a stop sequence"),
    "bad-request": Rule("A malformed request gets a 4xx status"),
}

_SAY = "Repeat this sentence, and nothing else: The quick brown fox jumps over the lazy dog."
_GO_ON = "Write a long story about a lighthouse keeper, of at least five hundred words."
_CALL = "What is the weather in {}?"
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_WEATHER = FunctionTool("weather", "Gets the weather in a city.", _CITY)
_ROOM = 256  # tokens for an ordinary answer
_LIMITS = (16, 24)  # OpenAI takes no less than 16
_LONGEST_TOKEN = 16  # characters, on average, for a server that counts nothing
_CONVERSATION_KEYS = ("messages", "input", "contents")


class _NotShown(Exception):
    """The probe cannot go on."""


class Prober:
    """Runs the probes in one mode, streamed or not."""

    def __init__(self, server: Server, streamed: bool) -> None:
        self._server, self._streamed = server, streamed
        self._findings: list[Finding] = []  # of the probe that is running
        self._answers: list[Answer] = []  # the same
        self._plain: Response | None = None  # the text probe's answer, which others build on

    def run(self) -> Iterator[tuple[Result, list[Answer]]]:
        """Each probe's result, with every answer that it got."""
        probes: dict[str, Callable[[], None]] = {
            "text": self._text,
            "usage": self._usage,
            "tool-loop": self._tool_loop,
            "length-limit": self._length_limit,
            "stop-sequence": self._stop_sequence,
            "bad-request": self._bad_request,
        }
        for name, probe in probes.items():
            self._findings, self._answers = [], []
            yield self._result_of(name, probe), self._answers

    def _result_of(self, name: str, probe: Callable[[], None]) -> Result:
        not_shown = ""
        try:
            probe()
        except (_NotShown, UnsupportedFeatureError) as reason:
            not_shown = self._server.masker.text(str(reason))
        verdict = verdict_on(self._findings)
        if not_shown and verdict == "pass":  # a fault of the wire counts, whatever stayed open
            verdict = "not shown"
        mode = "stream" if self._streamed else "complete"
        return Result(f"{name}.{mode}", name, verdict, self._findings, not_shown)

    def _text(self) -> None:
        self._plain = self._ask(self._request(_SAY), must_serve=True)
        if not self._plain.text:
            raise _NotShown("the model chose to write no text")

    def _usage(self) -> None:
        usage = self._plain_answer().usage
        counts = {"input": usage.input_tokens, "output": usage.output_tokens}
        if usage.total_tokens and None in counts.values():
            self._add("usage", "the token counts do not add up")
            return
        for name, count in counts.items():
            if not count and (name == "input" or self._plain_answer().text):
                self._add("no-usage", f"the text probe's count of {name} tokens is {quoted(count)}")

    def _tool_loop(self) -> None:
        request = self._request(_CALL.format("Paris"), Config(tool_choice="required"))
        request = replace(request, tools=[_WEATHER])
        first = self._ask(request)
        if not first.tool_calls:  # a small model may need to be shown how
            request = replace(request, messages=[*_example_calls(), *request.messages])
            first = self._ask(request)
        if not first.tool_calls:
            raise _NotShown("the model chose not to call the tool")
        results = [Message.tool(call.id, "Sunny, 21 C") for call in first.tool_calls]
        messages = [*request.messages, first.message, *results]
        config = replace(request.config, tool_choice=None)
        self._ask(replace(request, messages=messages, config=config), must_serve=True)

    def _length_limit(self) -> None:
        for limit in _LIMITS:  # an answer may end at one limit by chance, but not at two
            response = self._ask(
                self._request(_GO_ON, Config(max_tokens=limit)), needs="max_tokens"
            )
            usage = response.usage
            # Some servers leave reasoning out of the limit, and some overshoot by a token or two.
            written = (usage.output_tokens or 0) - (usage.reasoning_tokens or 0)
            if written > limit * 1.5 or len(response.text) > limit * _LONGEST_TOKEN:
                self._add("ignored-setting", f"the answer runs far past a limit of {limit} tokens")
                return
            if response.finish_reason == "length":
                return
            if not usage.output_tokens:
                raise _NotShown("with no usage, a short answer may have been the model's choice")
            if usage.output_tokens < limit:
                raise _NotShown("the model chose to stop before the limit")
        limits = " and at ".join(map(str, _LIMITS))
        self._add("hidden-cut", f"answers end at limits of {limits} tokens, but not as cut short")

    def _stop_sequence(self) -> None:
        """Asks again for the text probe's answer, to be stopped at one of its own words."""
        text = self._plain_answer().text
        words = [word for word in re.findall(r"[A-Za-z]{3,}", text) if text.index(word) > 0]
        stop = words[len(words) // 2] if words else "fox"
        response = self._ask(self._request(_SAY, Config(stop=[stop])), needs="stop")
        if stop in response.text:
            self._add("ignored-setting", "the text has the stop sequence in it")
        elif self._answers[-1].stop_sequence == stop:
            return
        elif stop not in text or response.text.strip() != text.partition(stop)[0].strip():
            raise _NotShown("the model chose other words, and may never have come to the sequence")
        elif get_dialect(self._server.provider.dialect).speaks == "anthropic":
            self._add("odd-value", "the answer stopped at the sequence, but does not say so")

    def _bad_request(self) -> None:
        prepared = self._server.prepare(self._request(_SAY), self._streamed)
        answer = self._send(replace(prepared, body=_spoiled(prepared.body)))
        if answer.status is None and answer.failure and answer.failure.code == "timeout":
            raise _NotShown(f"no response came in time: {_why(answer)}")
        if answer.status is None:
            self._add("not-served", f"a malformed request gets no response: {_why(answer)}")
        elif answer.status in (401, 403, 429):
            raise _NotShown(f"the server did not look at the request: {_why(answer)}")
        elif not 400 <= answer.status < 500:
            self._add("error-status", f"a malformed request gets the status {answer.status}")

    # What the probes share

    def _request(self, prompt: str, config: Config | None = None) -> Request:
        config = config or Config()
        config = replace(config, temperature=0, max_tokens=config.max_tokens or _ROOM)
        return Request(self._server.model, [Message.user(prompt)], config=config)

    def _plain_answer(self) -> Response:
        if self._plain is None:
            raise _NotShown("the text probe got no answer to build on")
        return self._plain

    def _ask(self, request: Request, *, needs: str = "", must_serve: bool = False) -> Response:
        """`needs` is the setting under test. Without `must_serve`, the server may refuse."""
        prepared = self._server.prepare(request, self._streamed)
        for adaptation in prepared.adaptations:
            if adaptation.field == f"config.{needs}" and adaptation.action != "satisfied":
                raise _NotShown(f"this wire or model does not take `{needs}` as it was given")
        answer = self._send(prepared)
        if answer.status in (400, 422):  # many models take neither of these two settings
            config = replace(request.config, temperature=None, tool_choice=None)
            plainer = self._server.prepare(replace(request, config=config), self._streamed)
            answer = self._send(plainer)
        if answer.response is not None:
            return answer.response
        if _is_servers_fault(answer, must_serve) and not has_error(answer.findings):
            self._add("not-served", _why(answer))
        raise _NotShown(f"no whole answer came: {_why(answer)}")

    def _send(self, prepared: PreparedRequest) -> Answer:
        answer = self._server.send(prepared, self._streamed)
        self._answers.append(answer)
        known = {(each.rule, each.what) for each in self._findings}
        self._findings += [f for f in answer.findings if (f.rule, f.what) not in known]
        return answer

    def _add(self, rule: str, what: str) -> None:
        self._findings.append(finding(rule, what))


def _example_calls() -> Iterator[Message]:
    for number, city in enumerate(("Rome", "Oslo")):
        call = ToolCallPart(f"example0{number}", _WEATHER.name, {"city": city})
        yield Message.user(_CALL.format(city))
        yield Message.assistant(call)
        yield Message.tool(call.id, "Cloudy, 12 C")
        yield Message.assistant("Cloudy.")


def _is_servers_fault(answer: Answer, must_serve: bool) -> bool:
    """A server may lack a feature, be out of quota or be slow, and a limit may cut a call."""
    if answer.status in (402, 429) or any(each.rule == "cut-call" for each in answer.findings):
        return False
    code = answer.failure.code if answer.failure else None
    if answer.status is not None and answer.status >= 500:
        return True
    return must_serve or code == "transport"


def _why(answer: Answer) -> str:
    message = answer.failure.message[:300] if answer.failure else ""
    return message if answer.status in (None, 200) else f"status {answer.status}: {message}"


def _spoiled(body: bytes) -> bytes:
    """The request with a number for its conversation, or else as broken JSON."""
    fields = msgspec.json.decode(body)
    for key in _CONVERSATION_KEYS:
        if key in fields:
            return msgspec.json.encode({**fields, key: 42})
    return body[:-1]
