"""The reasoning effort to send, given what is known of the model and of its host."""

from collections.abc import Sequence

from lmwire.dialects.models import Model
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.settings import EFFORTS, take_effort
from lmwire.vocabulary.response import Action


def take_model_effort(draft: Draft, model: Model, efforts: Sequence[str] = EFFORTS) -> str | None:
    """The nearest effort among `efforts` that the model has. None if it is to be sent none."""
    if "reasoning.effort" not in draft.untaken:
        return None
    if model.can_think:
        shared = [effort for effort in model.efforts or efforts if effort in efforts]
        return take_effort(draft, shared)
    asked = draft.take("reasoning.effort")
    if asked is not None:
        action: Action = "satisfied" if asked == "off" else "dropped"
        draft.adapt("config.reasoning.effort", action, "the model does not reason", asked)
    return None
