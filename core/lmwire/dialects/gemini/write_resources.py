"""The names of models and stored caches, which Gemini and Vertex spell differently."""

import re

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.settings import path_segment

_LOCATION = re.compile("projects/[^/]+/locations/[^/]+")
_VERTEX_COLLECTIONS = ("publishers", "endpoints")


def model_path(draft: Draft) -> str:
    """The model's path under the base URL."""
    name = draft.request.model.removeprefix("models/")
    if publisher := draft.quirks.publisher:
        return _path(draft, _vertex_model(draft, name, publisher))
    if "/" in name:  # it names its own collection, as "tunedModels/x" does
        return "/v1beta" + _path(draft, name)
    return f"/v1beta/models/{path_segment(draft, name)}"


def cache_name(draft: Draft, resource: str) -> str:
    """A stored cache's whole name. On Vertex that starts with the base URL's project."""
    if "/" not in resource:
        resource = f"cachedContents/{resource}"
    if not draft.quirks.publisher or resource.startswith("projects/"):
        return resource
    if (location := _location(draft)) is None:
        draft.refuse("config.cache.resource", "give its whole name, from projects/ on")
    name = f"{location}/{resource}"
    if "{" in location:  # the sources fill these in first, but `prepare` reads no variable
        reason = "fill in its variables as you do the base URL's, or give its whole name"
        draft.adapt("config.cache.resource", "client_side", reason, resource, name)
    return name


def _path(draft: Draft, name: str) -> str:
    return "".join([f"/{path_segment(draft, segment)}" for segment in name.split("/")])


def _vertex_model(draft: Draft, name: str, publisher: str) -> str:
    if given := _LOCATION.match(name):
        name, location = name[given.end() + 1 :], _location(draft)
        if location != given[0]:
            reason = "the project and the location are those of the base URL"
            draft.adapt("model", "substituted", reason, draft.request.model, name)
    first, slash, rest = name.partition("/")
    if not slash:
        return f"publishers/{publisher}/models/{name}"
    return name if first in _VERTEX_COLLECTIONS else f"publishers/{first}/models/{rest}"


def _location(draft: Draft) -> str | None:
    found = _LOCATION.search(draft.provider.base_url or "")
    return found[0] if found else None
