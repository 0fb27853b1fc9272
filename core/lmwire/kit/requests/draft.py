"""The HTTP request that a dialect is writing."""

from collections.abc import Mapping
from typing import Any, Literal, NoReturn

from msgspec import Struct

from lmwire.errors import UnsupportedFeatureError
from lmwire.jsontext.text import Json
from lmwire.kit.provider import Provider
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation

Action = Literal["dropped", "clamped", "substituted", "client_side", "satisfied", "defaulted"]


class Draft:
    """A dialect's `write_request` sets `path`, fills `body`, and takes the settings it can send.

    A setting is named by its place in Config: "seed", "reasoning.effort". What is left untaken
    `prepare` records as dropped, or refuses, so no dialect can lose a setting unseen.
    """

    def __init__(self, provider: Provider, request: Request, stream: bool) -> None:
        self.provider, self.request, self.stream = provider, request, stream
        by_model = provider.model_quirks.items()
        matching = (quirks for start, quirks in by_model if request.model.startswith(start))
        self.quirks = next(matching, provider.quirks)
        self.path = ""
        self.headers = {"content-type": "application/json"}
        self.body: Json = {}
        self.adaptations: dict[str, Adaptation] = {}
        self.untaken = _settings(request.config)

    def take(self, setting: str) -> Any:
        """A setting's value, now the dialect's to send. None if unset or the server lacks it."""
        if self.quirks.fields.get(setting, setting) is None:
            return None
        return self.untaken.pop(setting, None)

    def put(self, place: str, value: Any) -> None:
        """Set a place in the body, such as "options.seed", unless `value` is None."""
        if value is not None:
            *outer, key = place.split(".")
            holder = self.body
            for name in outer:
                holder = holder.setdefault(name, {})
            holder[key] = value

    def copy(self, places: Mapping[str, str]) -> None:
        """Take settings and put each, as it is, in its place or in the one that the row gives."""
        for setting, place in {**places, **self.quirks.fields}.items():
            if place is not None and setting in self.untaken:
                self.put(place, self.take(setting))

    def adapt(
        self, field: str, action: Action, reason: str, asked: Any = None, applied: Any = None
    ) -> None:
        """Record that `field`, such as "config.seed", does not go as asked. Once for each field."""
        if field not in self.adaptations:
            self.adaptations[field] = Adaptation(field, action, reason, asked, applied)

    def refuse(self, field: str, reason: str) -> NoReturn:
        """Raise UnsupportedFeatureError for `field`, which the answer depends on."""
        message = f"{self.provider.name} cannot take {field}: {reason}"
        raise UnsupportedFeatureError(message, feature=field)


def _settings(config: Struct, prefix: str = "") -> Json:
    found: Json = {}
    for name in config.__struct_fields__:
        value = getattr(config, name)
        if isinstance(value, Struct):
            found |= _settings(value, f"{name}.")
        elif value is not None and value != ():
            found[prefix + name] = list(value) if type(value) is tuple else value
    return found
