"""The base class of each dialect's editor, which changes a body for an upstream of that dialect.

A client sends back what it was given. After a turn on a fallback, or a guard's rewrite, that holds
things which its own provider rejects on every later turn: packed state, thinking that has lost its
signature, a call's id in another host's form. `mend` puts those right, and only those.
"""

from collections.abc import Mapping
from typing import ClassVar
from zlib import crc32

from lmwire.dialects.registry import get_dialect
from lmwire.dialects.write_request.draft import Draft, matcher
from lmwire.server.edit_request.body import Body, value_at
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.response import Action, Adaptation

FOREIGN_STATE = "it is the state of another provider or another family of models"


class RequestEditor:
    """Edits one body for one upstream. `draft` describes that upstream, and keeps the record."""

    messages_field: ClassVar[str] = "messages"
    # For each of Config's fields, every place that a client may have put it in.
    places: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def __init__(self, body: Body, draft: Draft) -> None:
        self.body, self.draft = body, draft
        self.model, self.quirks = draft.model, draft.quirks
        # Whether a cloud serves the model: Vertex, or Bedrock with its envelope.
        self.on_cloud = bool(draft.quirks.publisher or get_dialect(draft.provider.dialect).envelope)

    @property
    def adaptations(self) -> tuple[Adaptation, ...]:
        """What has been changed so far, besides the address."""
        return tuple(self.draft.adaptations.values())

    def mend(self) -> None:
        """Take out of the conversation, or stand in for, what the upstream would reject."""

    def fit(self, written: Json) -> None:
        """For a model that the client did not choose, respell what it takes only in another form.

        `written` is the body that `prepare` writes for the same settings.
        """

    def already_meets(self, adaptation: Adaptation, written: Json) -> bool:
        """Whether the body can do without something that `prepare` had to adapt."""
        return False

    def take_setting(self, setting: str, written: Json) -> None:
        """Make one of Config's fields as it is in `written`."""
        for place in self.places.get(setting, ()):
            self.body.put(place, value_at(written, place))

    def is_answer(self, message: Json) -> bool:
        """Whether an entry of the conversation is the model's."""
        return message.get("role") == "assistant"

    def messages(self) -> list[Json]:
        """The conversation as a list, which may be changed in place."""
        messages = self.body.fields.get(self.messages_field)
        return messages if isinstance(messages, list) else []

    def append(self, added: list[Json], *, replace_prefill: bool) -> None:
        """Continue the conversation. A prefill is replaced if `added` begins by repeating it."""
        messages = self.messages()
        while replace_prefill and messages and self.is_answer(messages[-1]):
            messages.pop()
        self.body.fields[self.messages_field] = messages + added
        self.body.touch(self.messages_field)

    def note(self, field: str, action: Action, reason: str) -> None:
        """Record a change that was made in the conversation."""
        self.body.touch(self.messages_field)
        self.draft.adapt(f"messages[*].{field}", action, reason)

    def remove(self, messages: list[Json]) -> None:
        """Take these very entries out of the conversation."""
        if messages:
            gone = set(map(id, messages))
            self.messages()[:] = [each for each in self.messages() if id(each) not in gone]


class CallIdMender:
    """Respells the ids of calls that a host would reject, and those of their results to match.

    A new id depends only on what came before, so a cached prefix stays valid.
    """

    def __init__(self, editor: RequestEditor, pattern: str, *, unique: bool = False) -> None:
        self._editor, self._unique = editor, unique
        self._fits = matcher(pattern)
        self._sent: dict[str, str] = {}  # by the client's id, that of its latest call
        self._count = 0

    def call(self, holder: Json, key: str) -> None:
        """Mend the id of the next call, which is `holder[key]`."""
        given = holder.get(key)
        if type(given) is not str:
            return
        self._count += 1
        if not self._fits(given) or (self._unique and given in self._sent):
            digest = crc32(f"{given} {self._count}".encode())
            holder[key] = f"c{digest:08x}"  # nine letters and digits, which even Mistral takes
            self._editor.note("parts[tool_call].id", "satisfied", "the server rejects such an id")
        self._sent[given] = holder[key]

    def result(self, holder: Json, key: str) -> None:
        """Give a result the id that its call now has."""
        given = holder.get(key)
        if type(given) is str:
            holder[key] = self._sent.get(given, given)
