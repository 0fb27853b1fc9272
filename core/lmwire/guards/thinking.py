"""Says when thinking is whole, and when the text may go ahead of thinking that is not.

There is one rule: thinking ends at its signature or with the answer, and until then guards hold
whatever more thinking could turn into a match, or into a longer chunk. Nothing else shows that it
is over. On Chat and Gemini, thinking resumes after text, after a call and after a full stop.
"""

from lmwire.guards.state import repeats_thinking, signs
from lmwire.vocabulary.events import Delta, ThinkingDelta

# What comes after held thinking waits in the wire's order, as that keeps the thinking in one block
# for a writer's client. But text must stream, so it goes ahead once there is this much of it.
_PATIENCE = 32


class ThinkingWatch:
    """Follows the deltas that reach one stage. Unless `is_live`, nobody waits for the text."""

    def __init__(self, is_live: bool) -> None:
        self.is_open = False  # there is thinking, and it may go on
        self._is_live = is_live
        self._slot: int | None = None
        self._is_signed = False
        self._text_since = 0

    @property
    def text_may_overtake(self) -> bool:
        return self._is_live and self._text_since > _PATIENCE and self.is_open

    def ends_before(self, delta: Delta) -> bool:
        """Take the next delta, and say whether the thinking is whole as of now.

        Signed thinking is whole when content of another kind follows it. If more thinking follows
        instead, the two are guarded as one at no cost.
        """
        if type(delta) is ThinkingDelta:
            if delta.text:
                self.is_open, self._slot, self._is_signed = True, delta.part_index, False
            self._text_since = 0
        elif not self.is_open:
            return False
        elif belongs_to_thinking(delta, self._slot):
            self._is_signed |= signs(delta, self._slot)
            self._text_since = 0
        elif self._is_signed and delta.type != "continuation":
            self.is_open = False
            return True
        elif delta.type == "text":
            self._text_since += len(delta.text)
        return False


def belongs_to_thinking(delta: Delta, slot: int | None) -> bool:
    """Whether the delta must stay behind the thinking in that slot: it signs it, or repeats it."""
    return signs(delta, slot) or (delta.type == "continuation" and repeats_thinking(delta))
