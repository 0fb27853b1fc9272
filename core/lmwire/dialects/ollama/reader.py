"""Reads Ollama's native API. Slots are numbered as in Chat Completions."""

from lmwire.dialects.ollama import wire
from lmwire.kit.reading.logprobs import read_logprobs
from lmwire.kit.reading.reader import Reader
from lmwire.kit.reading.usage import checked_usage
from lmwire.limits import Limits
from lmwire.vocabulary.events import ImageDelta
from lmwire.vocabulary.response import Usage


class OllamaReader(Reader[wire.Line]):
    frame_type = wire.Line
    label = "ollama"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._began = False
        self._next_slot = 0

    def read(self, line: wire.Line) -> None:
        if line.error:
            self.raise_if(line.error)
        if not self._began:
            if line.done is None and (line.message is None or line.message.content is None):
                return
            self._began = True
            self.start(None, line.model)
        message = line.message or wire.Message(line.response, line.thinking)
        if message.thinking:
            self.thinking(0, message.thinking)
        if message.content:
            self.text(0, message.content, read_logprobs(line.logprobs) if line.logprobs else ())
        if message.tool_calls or message.images:
            self._read_wholes(message)
        if line.done:
            if line.prompt_eval_count is not None or line.eval_count is not None:
                self.count(line)
            self.finish(line.done_reason or "stop")
            self.terminate()

    def is_settled(self) -> bool:
        return False

    def usage(self) -> Usage:
        return checked_usage(self.counts.prompt_eval_count, self.counts.eval_count)

    def _read_wholes(self, message: wire.Message) -> None:
        for entry in message.tool_calls or ():
            function = entry.function or wire.Function()
            self.call(self._next_slot, function.arguments or {}, entry.id, function.name)
            self._next_slot += 1
        for data in message.images or ():
            self.media(ImageDelta(data, part_index=self._next_slot))
            self._next_slot += 1
