"""Cases that need no knowledge of the wire, so that a third party's dialect gets them too."""

from lmwire_conformance.cases.case import Case, Json, request
from lmwire_conformance.cases.catalogue.making import CALL_PART, FAILED, SIX, TOOL, Cases, history
from lmwire_conformance.cases.compare import holding


def no_answer(dialect: str) -> Cases:
    """Bodies that no model wrote."""
    bodies = {"html": b"<html><h1>Sign in</h1></html>\n", "empty": b"", "empty-object": b"{}"}
    for name, body in bodies.items():
        yield Case("LW-3", dialect, f"{name}.stream", "stream", FAILED, body)
        yield Case("LW-3", dialect, f"{name}.complete", "complete", FAILED, body)


def requests(dialect: str) -> Cases:
    """A plain question must be sent. Anything more must be sent or refused, and never dropped."""

    def sends(name: str, text: str, asked: Json, **expect: str) -> Case:
        wanted = {**expect, "body": holding(text)}
        return Case("MAP-10", dialect, name, "request", wanted, request=asked)

    image = {"type": "image", "media_type": "image/png", "data": "iVBORw0KGgo="}
    showing = [{"role": "user", "parts": [SIX, image]}]
    yield sends("question", "When is low tide?", request(), outcome="done")
    yield sends("system", "Be brief.", request(system="Be brief."))
    yield sends("setting", "4321", request(config={"max_tokens": 4321}))
    yield sends("image", image["data"], request(messages=showing))
    yield sends("tool", "almanac", request(tools=[{**TOOL, "name": "almanac"}]))
    yield sends("tool-result", SIX["text"], request(messages=history([CALL_PART]), tools=[TOOL]))
