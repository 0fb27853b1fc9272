"""The HTTP request that a dialect is writing."""

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import asdict, replace

from lmwire.dialects.provider import Provider, Quirks
from lmwire.dialects.write_request.models import get_model
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Action, Adaptation

ONE_ANSWER = "a Response holds one answer; send several requests"
_NO_SETTINGS = Config()
_GROUPS = frozenset(("tool_choice", "reasoning", "cache"))  # which hold settings of their own


Matcher = Callable[[str], object]


@lru_cache
def matcher(pattern: str) -> Matcher:
    """Whether a whole name fits a wire's rule. The cache of `re` costs several times as much."""
    return re.compile(pattern).fullmatch


class Refit(Struct, frozen=True):
    """What a host has shown about one `setting`: the `value` of a `trait` in the model table.

    One that is `lasting` holds for later requests to the same model, and may be remembered.
    """

    setting: str
    trait: str
    value: Hashable
    lasting: bool = True
    recalled: bool = False  # an earlier request learned it, so this one has not spent its refit


class RefittedRequest(Request, frozen=True):
    """A request that carries its refits, so that they reach `prepare` through any source."""

    refits: tuple[Refit, ...] = ()
    adaptations: tuple[Adaptation, ...] = ()  # what was changed before `prepare` saw it


class Draft:
    """A dialect's `write_request` sets `path`, fills `body`, and takes the settings it can send.

    A setting is named by its place in Config: "seed", "reasoning.effort". What is left untaken
    `prepare` records as dropped, or refuses, so no dialect can lose a setting unseen.
    """

    def __init__(self, provider: Provider, request: Request, stream: bool) -> None:
        self.provider, self.request, self.stream = provider, request, stream
        name = provider.models.get(request.model, request.model)
        self.quirks = _quirks(provider, name)
        self.model = get_model(name, provider.dialect)
        if self.model.family is None and self.quirks.family:
            self.model = get_model(self.quirks.family)
        self.tool_names: dict[str, str] = {}  # of the tools that are respelled: how each is sent
        self.path = ""
        self.headers = {"content-type": "application/json"}
        self.body: Json = {}
        self.adaptations: dict[str, Adaptation] = {}
        self.untaken = _settings(request.config)
        if name != request.model and not get_model(name).known:
            self.refuse("model", f"its row treats it as {name!r}, which lmwire does not know")
        if isinstance(request, RefittedRequest):
            self.adaptations = {each.field: each for each in request.adaptations}
            for refit in request.refits:
                self._learn(refit)

    def _learn(self, refit: Refit) -> None:
        value = refit.value
        if refit.trait in ("rejects", "ranges"):  # each of these lists several settings
            value = getattr(self.model, refit.trait) + value
        self.model = replace(self.model, **{refit.trait: value})
        if refit.trait == "efforts":  # the host's own word is newer than its row
            self.quirks = replace(self.quirks, efforts=None)

    @property
    def has_openai_limits(self) -> bool:
        """Whether OpenAI's own service answers, here or behind a router."""
        family = self.model.family
        return family == "gpt" or (family is None and self.quirks.openai_limits)

    @property
    def forces_a_call(self) -> bool:
        """Whether the caller requires a tool to be called."""
        choice = self.request.config.tool_choice
        return choice is not None and choice.mode == "required"

    def take(self, setting: str) -> Any:
        """A setting's value, now the dialect's to send. None if unset or the server lacks it."""
        if setting not in self.untaken or self.quirks.fields.get(setting, setting) is None:
            return None
        if setting in self.model.rejects:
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
        own = self.quirks.fields
        every = {**places, **own} if own else places
        for setting in filter(self.untaken.__contains__, every):
            if (place := every[setting]) is not None:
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
    if config == _NO_SETTINGS:
        return found
    for name, value in asdict(config).items():
        if value is None:
            continue
        if name in _GROUPS:
            found |= _settings(value, f"{name}.")
        elif type(value) is not tuple:
            found[prefix + name] = value
        elif value:
            found[prefix + name] = list(value)
    return found
