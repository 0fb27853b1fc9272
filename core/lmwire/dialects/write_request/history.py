"""A conversation, reduced to what one wire can take back (MAP-7.8, MAP-10).

Earlier answers may come from any provider, and each wire rejects something that another sends. A
dialect says what its wire takes in an `Accepts`, and gets back Turns that hold nothing else. So
what is dropped, moved or refused is decided once, here, and a dialect only has to spell the rest.
"""

from collections.abc import Sequence
from typing import TypeGuard, TypeVar

from msgspec.structs import replace

from lmwire.dialects.write_request import turn_order
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.media import fit_media, is_text_file
from lmwire.dialects.write_request.pairing import Pairing
from lmwire.dialects.write_request.system import as_text, given_system_text
from lmwire.dialects.write_request.turns import (
    EMPTY,
    Accepts,
    AnswerPart,
    Content,
    Media,
    Result,
    States,
    Turn,
    TurnPart,
    is_blank,
    state,
)
from lmwire.vocabulary.message import Message, Role
from lmwire.vocabulary.parts import (
    CitationPart,
    ContinuationState,
    MediaPart,
    Part,
    PromptPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

P = TypeVar("P", bound=Part)
_Given = Sequence[PromptPart | CitationPart]  # the content of a prompt or of a result

# State that only the host which made it can read, and the key under which a signature is kept.
_SEALED = ("reasoning_item", "reasoning_details", "extra_content")
_SIGNATURES = {
    "thinking_signature": "signature",
    "thought_signature": "value",
    "redacted_thinking": "data",
}
_LEFT_OUT = TextPart("")  # holds the place of a part that is not sent, while an answer is read


def read_turns(draft: Draft, accepts: Accepts) -> list[Turn]:
    """The request's messages as the wire can take them.

    An answer that makes calls is followed by one tool turn, which has one result for each call.
    """
    model, messages = draft.model, draft.request.messages
    turns = []
    for index, message in enumerate(messages):
        parts = message.parts
        if len(parts) != 1 or message.continuation or not _is_plain_text(parts[0]):
            break
        if message.role == "developer":
            break
        turns.append(Turn(index, message.role, [parts[0]]))  # as all of a simple chat is
    if len(turns) < len(messages):
        turns = _History(draft, accepts, turns).read()
    if not model.takes_system:
        turn_order.put_system_in_prompt(draft, turns, given_system_text(draft))
    if not model.user_after_results:
        turn_order.put_answers_after_results(draft, turns)
    return turn_order.without_prefill(draft, turns)


def as_user_turn(draft: Draft, turn: Turn) -> Turn:
    """A developer's turn, for a place where the wire or the model has no such role."""
    reason = "there is no developer role here, so a user turn is marked [developer]"
    draft.adapt("messages[*].role", "substituted", reason, "developer", "user")
    media = [part for part in turn.parts if type(part) is not TextPart]
    return Turn(turn.index, "user", [TextPart("\n".join(["[developer]", *turn.texts()])), *media])


def drop_thinking(draft: Draft, reason: str) -> None:
    """Record that earlier thinking is left out. As text, it would pass for something said."""
    draft.adapt("messages[*].parts[thinking]", "dropped", reason)


def stand_in_for_blank(draft: Draft) -> TextPart:
    """Text for a place that must not be blank. Leaving the turn out would change who speaks."""
    reason = "the wire rejects a blank turn"
    draft.adapt("messages[*].parts[text]", "substituted", reason, "", EMPTY)
    return TextPart(EMPTY)


class _History:
    """Reads the rest of a conversation, whose first messages have each given one of `turns`."""

    def __init__(self, draft: Draft, accepts: Accepts, turns: list[Turn]) -> None:
        if draft.model.family == "claude" and draft.request.config.response_format:
            accepts = replace(accepts, citations=False)  # Claude rejects them with a JSON answer
        if not draft.model.takes_system:
            accepts = replace(accepts, developer=False)
        self._draft, self._accepts = draft, accepts
        self._label = accepts.label if draft.quirks.takes_state else None
        self._pairing = Pairing(draft, accepts)
        self._turns = turns
        # Media that its own turn cannot hold, by the id() of the turn that it must follow.
        self._displaced: dict[int, list[TurnPart]] = {}
        self._images: list[Content] = []  # of the answer that is being read, which cannot hold them
        self._other_family = False  # whether another family of models wrote this message

    def read(self) -> list[Turn]:
        # A Message has checked that its parts suit its role, which its type cannot say.
        messages, index = self._draft.request.messages, len(self._turns)
        last = len(messages) - 1
        while index <= last:
            message = messages[index]
            if message.role == "assistant":
                if index < last and self._add_round(index, message, messages[index + 1]):
                    index += 1  # past its result too
                else:
                    self._add_answer(index, message)
            elif message.role == "tool":
                self._add_results(index, message.parts)  # type: ignore[arg-type]
            else:
                self._add_prompt(index, message.role, message.parts)  # type: ignore[arg-type]
            index += 1
        if not self._turns:
            self._add_blank_prompt()
        self._pairing.finish(self._turns[-1])
        return self._with_displaced_media() if self._displaced else self._turns

    def _add_round(self, index: int, answer: Message, reply: Message) -> bool:
        """Fast path for most of an agent's history: perhaps a text, a call, and a text in reply.

        Returns False, having done nothing, for any other two messages.
        """
        turns, parts = self._turns, answer.parts
        call, given = parts[-1], reply.parts[0]
        if type(call) is not ToolCallPart or type(given) is not ToolResultPart:
            return False
        if len(parts) > 2 or len(reply.parts) > 1 or len(given.content) != 1:
            return False
        if len(parts) == 2 and not _is_plain_text(parts[0]):
            return False
        output = given.content[0]
        if answer.continuation or call.continuation or not _is_plain_text(output):
            return False
        if given.id != call.id or not (turns and turns[-1].parts):
            return False
        if not (order := self._pairing.add_answered_call(call)):
            return False
        result = Result(call.id, call.name, [output], given.is_error, given, call, order)
        turns.append(Turn(index, "assistant", [*parts]))  # type: ignore[list-item]
        turns.append(Turn(index + 1, "tool", [result]))
        return True

    def _add_blank_prompt(self) -> None:
        """Providers reject a request with no turn at all, so an empty question stays (LW-21)."""
        if not any(message.role == "user" for message in self._draft.request.messages):
            self._draft.refuse("messages", "they are all empty")
        blank = TextPart("") if self._accepts.blank_text else stand_in_for_blank(self._draft)
        self._turns.append(Turn(0, "user", [blank]))

    def _with_displaced_media(self) -> list[Turn]:
        turns = []
        for turn in self._turns:
            turns.append(turn)
            if parts := self._displaced.get(id(turn)):
                turns.append(Turn(turn.index, "user", parts))
        return turns

    def _displace(self, after: Turn, heading: str, media: list[Content]) -> None:
        self._displaced.setdefault(id(after), []).extend([TextPart(heading), *media])

    # State

    def _own(self, states: States) -> States:
        """The states that this wire and this model can read."""
        own = []
        has_foreign = False
        for each in states:
            if each.kind in _SIGNATURES and each.data.get(_SIGNATURES[each.kind]) == "":
                continue  # which is no state (MAP-24)
            if self._can_read(each):
                own.append(each)
            else:
                has_foreign = True
        if has_foreign:
            reason = "it is the state of another provider or another family of models"
            self._draft.adapt("messages[*].continuation", "dropped", reason)
        return states if len(own) == len(states) else tuple(own)

    def _can_read(self, kept: ContinuationState) -> bool:
        if kept.provider != self._label or self._other_family:
            return False
        if (trusts := self._accepts.trusts) and not trusts(kept):
            return False
        return self._draft.model.reads_sealed or kept.kind not in (*_SEALED, *_SIGNATURES)

    def _with_own_state(self, part: P) -> P:
        own = self._own(part.continuation)
        return part if own is part.continuation else replace(part, continuation=own)

    # Prompts and results

    def _add_prompt(self, index: int, role: Role, parts: _Given) -> None:
        if role == "user" and len(parts) == 1 and _is_plain_text(parts[0]):  # as most are
            self._turns.append(Turn(index, role, [parts[0]]))
            return
        has_role = role == "user" or self._accepts.developer
        if content := self._prompt(parts, role if has_role else "user"):
            turn = Turn(index, role, content)
            self._turns.append(turn if has_role else as_user_turn(self._draft, turn))

    def _prompt(self, parts: _Given, role: Role) -> list[TurnPart]:
        if content := self._content(parts, role):
            return [*content]
        if any(type(part) is TextPart and part.text for part in parts):  # white space (LW-21)
            return [stand_in_for_blank(self._draft)]
        return []  # an empty message is left out (MAP-24)

    def _content(self, parts: _Given, role: Role) -> list[Content]:
        """Text and media, less the texts that the wire would reject for being blank."""
        content: list[Content] = []
        for part in parts:
            if isinstance(part, MediaPart):
                part = fit_media(self._draft, self._accepts, part, role)
            elif type(part) is not TextPart:
                part = as_text(part)
            elif not part.text or (not self._accepts.blank_text and part.text.isspace()):
                continue
            content.append(self._with_own_state(part) if part.continuation else part)
        return content

    def _add_results(self, index: int, parts: Sequence[ToolResultPart]) -> None:
        content: list[Content]
        for part in parts:
            given, moved = part.content, None
            if len(given) == 1 and _is_plain_text(given[0]):  # as nearly all results are
                content = [given[0]]
            else:
                kept, moved = self._split_result(given)
                content = self._content(kept, "tool") or [TextPart("")]
            turn = self._pairing.add_result(part, content)
            if turn is None:
                turn = Turn(index, "tool", [self._pairing.result_of_stored_call(part, content)])
                self._turns.append(turn)
            elif turn is self._turns[-1]:
                turn.index = index
            else:
                reason = "results are moved up to follow their calls"
                self._draft.adapt("messages[*].tool_result.position", "substituted", reason)
            if moved:
                id = turn.results[-1].id
                self._displace(turn, f"[result of {id}]", self._content(moved, "user"))

    def _split_result(self, parts: _Given) -> tuple[_Given, list[Media]]:
        """What a result can hold, and the media that must follow it in a user turn."""
        in_result = self._accepts.media.get("tool", ())
        in_prompt = self._accepts.media.get("user", ())
        kept: list[PromptPart | CitationPart] = []
        moved: list[Media] = []
        for part in parts:
            only_in_prompt = part.type in in_prompt and part.type not in in_result
            if only_in_prompt and isinstance(part, MediaPart) and not is_text_file(part):
                moved.append(part)
                kept.append(TextPart(f"[The {part.type} follows in the next user message.]"))
                field = f"messages[*].tool_result.content[{part.type}]"
                reason = "a result cannot hold it, so it follows in a user turn"
                self._draft.adapt(field, "substituted", reason, "tool", "user")
            else:
                kept.append(part)
        return kept, moved

    # Answers

    def _add_answer(self, index: int, message: Message) -> None:
        turns = self._turns
        # An answer that comes between calls and their results continues the one that made them.
        awaited = results = turns[-1] if turns and not turns[-1].parts else None
        is_plain = not message.continuation
        own = () if is_plain else self._answer_state(message)
        parts: list[TurnPart] = []
        for part in message.parts:
            if part.continuation:
                part = self._with_own_state(part)
            if type(part) is ToolCallPart:
                results = results or Turn(index, "tool", [])
                part = self._pairing.add_call(part, results)
            elif type(part) is not TextPart or not part.text or part.text.isspace():
                is_plain = False
                self._add_answer_part(part, message, parts)
                continue
            parts.append(part)
        if not is_plain:
            parts = self._tidied(parts, own, message)
        if awaited:
            turns[-2].parts += parts
            turns[-2].continuation += own
        elif parts:
            turns.append(Turn(index, "assistant", parts, own))
            if results:
                turns.append(results)
        if self._images:
            self._displace_images(index)

    def _add_answer_part(self, part: Part, message: Message, parts: list[TurnPart]) -> None:
        if type(part) is CitationPart:
            self._drop_citation(part, parts)
        elif isinstance(part, MediaPart):
            parts.append(self._answer_media(part, message))
        else:
            parts.append(self._answer_text(part, message))

    def _tidied(self, parts: list[TurnPart], own: States, message: Message) -> list[TurnPart]:
        self._other_family = False
        _insert_server_blocks(parts, own, len(message.parts))
        sent = [part for part in parts if part is not _LEFT_OUT]
        while not self._accepts.last_thinking and sent and type(sent[-1]) is ThinkingPart:
            drop_thinking(self._draft, "an answer that was cut short cannot end with thinking")
            sent.pop()
        return sent

    def _displace_images(self, index: int) -> None:
        images, self._images = self._images, []
        if self._turns:
            self._displace(self._turns[-1], "[assistant]", images)
        else:
            self._turns.append(Turn(index, "user", [TextPart("[assistant]"), *images]))

    def _answer_state(self, message: Message) -> States:
        origin, family = state(message, "origin"), self._accepts.family
        self._other_family = bool(origin and family and origin.get("family") != family)
        return self._own(message.continuation)

    def _drop_citation(self, citation: CitationPart, parts: list[TurnPart]) -> None:
        reason = "the cited text goes back without its sources"
        self._draft.adapt("messages[*].parts[citation]", "dropped", reason)
        last = getattr(parts[-1], "continuation", ()) if parts else ()
        if citation.continuation and citation.continuation != last:  # its slot had no text
            parts.append(TextPart("", citation.continuation))

    def _answer_text(self, part: Part, message: Message) -> AnswerPart:
        if not isinstance(part, (ThinkingPart, TextPart, RefusalPart)):
            return as_text(part)
        if part.continuation:
            return part
        if type(part) is ThinkingPart and part.text and not self._accepts.unsigned_thinking:
            drop_thinking(self._draft, "the model takes back only thinking that it signed")
            return _LEFT_OUT
        # An answer with nothing but white space for text is an error to Anthropic.
        if part.text.isspace() and not self._accepts.blank_text and is_blank(message.text):
            return _LEFT_OUT
        return part if part.text else _LEFT_OUT

    def _answer_media(self, part: Media, message: Message) -> Content:
        """Models make images and speech that most wires do not take back as the assistant's."""
        field = f"messages[*].parts[{part.type}]"
        if part.type not in self._accepts.media.get("assistant", ()):
            if part.type == "image":
                self._images.append(fit_media(self._draft, self._accepts, part, "user"))
                reason = "an answer's images go back in a user turn that is marked [assistant]"
                self._draft.adapt(field, "substituted", reason, "assistant", "user")
                return _LEFT_OUT
            if part.type == "audio" and not is_blank(message.text):
                self._draft.adapt(field, "dropped", "a spoken answer goes back as its text")
                return _LEFT_OUT
        return fit_media(self._draft, self._accepts, part, "assistant")


def _insert_server_blocks(parts: list[TurnPart], states: States, count: int) -> None:
    """Put each block that the provider ran back before the part that followed it, of `count`."""
    for each in reversed(states):  # from the end, so that the earlier places stay true
        if each.kind == "server_block":
            parts.insert(min(each.data["before"], count), each.data["block"])


def _is_plain_text(part: Part) -> TypeGuard[TextPart]:
    """Whether every wire takes it as it is."""
    if type(part) is TextPart and part.text and not part.continuation:
        return not part.text.isspace()
    return False
