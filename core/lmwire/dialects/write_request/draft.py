"""The HTTP request that a dialect is writing."""

from collections.abc import Mapping
from typing import Any, NoReturn

from msgspec import Struct

from lmwire.dialects.provider import Provider, Quirks
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Action, Adaptation

ONE_ANSWER = "a Response holds one answer; send several requests"


class Draft:
    """A dialect's `write_request` sets `path`, fills `body`, and takes the settings it can send.

    A setting is named by its place in Config: "seed", "reasoning.effort". What is left untaken
    `prepare` records as dropped, or refuses, so no dialect can lose a setting unseen.
    """

    def __init__(self, provider: Provider, request: Request, stream: bool) -> None:
        self.provider, self.request, self.stream = provider, request, stream
        self.quirks = _quirks(provider, request.model)
        self.path = ""
        self.headers = {"content-type": "application/json"}
        self.body: Json = {}
        self.adaptations: dict[str, Adaptation] = {}
        self.untaken = _settings(request.config)

    @property
    def forces_a_call(self) -> bool:
        """Whether the caller requires a tool to be called."""
        choice = self.request.config.tool_choice
        return choice is not None and choice.mode == "required"

    def take(self, setting: str) -> Any:
        """A setting's value, now the dialect's to send. None if unset or the server lacks it."""
        if setting not in self.untaken or self.quirks.fields.get(setting, setting) is None:
            return None
        return self.untaken.pop(setting)

    def put(self, place: str, value: object) -> None:
        """Set a place in the body, such as "options.seed", unless `value` is None."""
        if value is None:
            return
        holder = self.body
        while "." in place:
            name, _, place = place.partition(".")
            holder = holder.setdefault(name, {})
        holder[place] = value

    def copy(self, places: Mapping[str, str]) -> None:
        """Take settings and put each, as it is, in its place or in the one that the row gives."""
        if not self.untaken:
            return
        for setting, place in {**places, **self.quirks.fields}.items():
            if setting in self.untaken and place is not None:
                self.put(place, self.take(setting))

    def adapt(
        self, field: str, action: Action, reason: str, asked: object = None, applied: object = None
    ) -> None:
        """Record that `field`, such as "config.seed", does not go as asked. Once for each field."""
        if field not in self.adaptations:
            self.adaptations[field] = Adaptation(field, action, reason, asked, applied)

    def refuse(self, field: str, reason: str) -> NoReturn:
        """Raise UnsupportedFeatureError for `field`, which the answer depends on."""
        message = f"{self.provider.name} cannot take {field}: {reason}"
        raise UnsupportedFeatureError(message, feature=field)


def _quirks(provider: Provider, model: str) -> Quirks:
    for start in provider.model_quirks:
        if model.startswith(start):
            return provider.model_quirks[start]
    return provider.quirks


def _settings(config: Struct, prefix: str = "") -> Json:
    """The settings that were given, by their dotted names."""
    found: Json = {}
    for name in config.__struct_fields__:
        value = getattr(config, name)
        if value is None or value == ():
            continue
        if isinstance(value, Struct):
            found |= _settings(value, f"{name}.")
        else:
            found[prefix + name] = list(value) if type(value) is tuple else value
    return found
