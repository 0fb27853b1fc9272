"""Reads Ollama's native API, which sends one JSON object a line.

    {"model": "qwen3", "message": {"role": "assistant", "content": "Hello"}, "done": false}
    {"message": {"content": ""}, "done": true, "done_reason": "stop", "eval_count": 1}

The last line may have content too, and a whole body is just that line. Slots are numbered as in
Chat Completions: thinking, text and the first call share slot 0.
"""

from lmwire.dialects.ollama import wire
from lmwire.dialects.read_answer.logprobs import read_logprobs
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.usage import checked_usage
from lmwire.vocabulary.events import ImageDelta
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import Usage


class OllamaReader(Reader[wire.Line]):
    frame_type = wire.Line
    label = "ollama"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._began = False
        self._next_slot = 0
        self._calls: dict[str, wire.ToolCall] = {}  # by id

    def read(self, line: wire.Line) -> None:
        if line.error:
            self.raise_if(line.error)
        if not self._began:
            if line.done is None and (line.message is None or line.message.content is None):
                return  # JSON of some other kind, which is no empty answer (LW-3)
            self._began = True
            self.start(None, line.model)
        # /api/generate has no message, and puts its text and thinking on the line itself.
        message = line.message or wire.Message(line.response, line.thinking)
        if message.thinking:
            self.thinking(0, message.thinking)
        if message.content:
            self.text(0, message.content, read_logprobs(line.logprobs) if line.logprobs else ())
        if message.tool_calls or message.images:
            self._read_calls_and_images(message)
        if line.done:
            if line.prompt_eval_count is not None or line.eval_count is not None:
                self.count(line)
            if line.done_reason:
                self.finish(line.done_reason)
            self.terminate()

    def is_settled(self) -> bool:
        return False  # only a `done` line ends an answer

    def usage(self) -> Usage:
        line: wire.Line = self.counts
        cached = line.prompt_eval_cached_count
        return checked_usage(line.prompt_eval_count, line.eval_count, cache_read=cached)

    def _read_calls_and_images(self, message: wire.Message) -> None:
        """Each call comes whole, with an object for its arguments and often with no id."""
        for entry in message.tool_calls or ():
            if entry.id:  # without one, an equal call may really be a second call
                if self._calls.get(entry.id) == entry:
                    self.tolerate("repeated-content", "a tool call is sent again")
                    continue
                self._calls[entry.id] = entry
            function = entry.function or wire.Function()
            input = {} if function.arguments in (None, "") else function.arguments
            self.call(self._next_slot, input, entry.id, function.name)
            self._next_slot += 1
        for data in message.images or ():
            self.media(ImageDelta(data, part_index=self._next_slot))
            self._next_slot += 1
