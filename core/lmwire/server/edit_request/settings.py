"""Carries a change of settings, or of model, into a client's body as just that change.

`prepare` already knows what each model takes. So it is asked to write the settings with no
conversation, and those that have to change are copied from its body into the client's.
"""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest
from lmwire.dialects.write_request.draft import RefittedRequest
from lmwire.server.edit_request.editor import RequestEditor
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import FunctionTool, Request
from lmwire.vocabulary.response import Adaptation

Write = Callable[[Request], PreparedRequest]

NO_NAME = "unnamed"  # a model of which nothing is known
STAND_IN = Message.user("(the client's own body is sent)")
# These depend on the conversation or the tools. Unless they were changed, the upstream judges.
_LEFT_TO_UPSTREAM = ("response_format", "cache")


def fit_settings(editor: RequestEditor, own: Config, request: Request, write: Write) -> None:
    """`own` is what the client's body says, and `request` has the model and settings to send."""
    changed = [
        name
        for name in Config.__struct_fields__
        if getattr(own, name) != getattr(request.config, name)
    ]
    sketch = _sketch(request, changed)
    try:
        prepared = write(sketch)
        binding = _binding(editor, prepared, sketch, write)
    except UnsupportedFeatureError:
        if changed:
            raise
        return  # the body is in the upstream's own words, so the upstream may yet take it
    written: Json = msgspec.json.decode(prepared.body)
    adaptations = [each for each in binding if not editor.already_meets(each, written)]
    for setting in dict.fromkeys([*changed, *map(_setting, adaptations)]):
        editor.take_setting(setting, written)
    for adaptation in prepared.adaptations:
        if adaptation in adaptations or _setting(adaptation) in changed:
            editor.draft.adaptations.setdefault(adaptation.field, adaptation)
    if "extensions" in changed:
        _put_extensions(editor, request.config.extensions or {})
    editor.fit(written)


def _sketch(request: Request, changed: list[str]) -> Request:
    """The request with only its settings, and the names of its tools for a choice to refer to."""
    left_out = {name: None for name in _LEFT_TO_UPSTREAM if name not in changed}
    if isinstance(request, RefittedRequest):  # the upstream may have rejected a cache's setting
        left_out.pop("cache", None)
    return replace(
        request,
        messages=(STAND_IN,),
        system=None,
        tools=[FunctionTool(tool.name) for tool in request.tools],
        config=replace(request.config, **left_out),
    )


def _binding(
    editor: RequestEditor, prepared: PreparedRequest, sketch: Request, write: Write
) -> list[Adaptation]:
    """The adaptations without which the upstream would reject the request.

    A row such as `openai_chat` also stands for any compatible server, and a client of that dialect
    may know better than lmwire what such a server takes. There, only the model's own rules bind.
    """
    found = [
        each for each in prepared.adaptations if _setting(each) in editor.places and _can_copy(each)
    ]
    is_known_host = editor.model.family == "gpt" or editor.on_cloud or not editor.quirks.takes_state
    of_the_row: tuple[Adaptation, ...] = ()
    if found and not is_known_host:
        of_the_row = write(
            Request(NO_NAME, (STAND_IN,), None, sketch.tools, sketch.config)
        ).adaptations
    return [each for each in found if each not in of_the_row]


def _can_copy(adaptation: Adaptation) -> bool:
    """A default is the upstream's to choose. A choice met by leaving tools out needs the tools."""
    is_by_tools = (_setting(adaptation), adaptation.action) == ("tool_choice", "client_side")
    return adaptation.action != "defaulted" and not is_by_tools


def _setting(adaptation: Adaptation) -> str:
    """The field of Config that was adapted, such as "reasoning" for "config.reasoning.effort"."""
    return adaptation.field.removeprefix("config.").partition(".")[0]


def _put_extensions(editor: RequestEditor, extensions: Json, within: str = "") -> None:
    """As in `prepare`, objects are merged, save one that names its `type`."""
    for key, value in extensions.items():
        if value and isinstance(value, dict) and "type" not in value:
            _put_extensions(editor, value, f"{within}{key}.")
        else:
            editor.body.put(within + key, value)
