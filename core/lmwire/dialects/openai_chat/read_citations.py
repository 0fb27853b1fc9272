"""Chat's citations: annotations on the message, or lists of sources beside the choices.

    "annotations": [{"url_citation": {"url": "...", "start_index": 6, "end_index": 11}}]
    "citations": ["https://..."], "search_results": [{"url": "...", "title": "..."}]

The first form is OpenAI's and OpenRouter's, and the second is Perplexity's.
"""

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.spans import Spans


class Citations:
    """The citations of one answer. They all go to slot 0, where its text is."""

    def __init__(self, reader: Reader[wire.Chunk], text: list[str]) -> None:
        self._reader = reader
        self._spans = Spans(text, "characters")
        self._early: list[wire.Source] = []  # annotations that came before their text
        self._cited: list[str | wire.Source] = []
        self._search_results: list[wire.Source] = []

    def read_annotations(self, annotations: list[wire.Annotation]) -> None:
        for annotation in annotations:
            if annotation.url_citation:
                self._cite_when_due(annotation.url_citation)
            elif annotation.type != "file":  # OpenRouter's parse of a file that the caller sent
                self._reader.skip("choices[0].annotations", annotation.type)

    def read_sources(self, chunk: wire.Chunk) -> None:
        """Perplexity restates its sources in every frame, so only the latest lists count."""
        venice = chunk.venice_parameters or wire.Venice()
        self._cited = chunk.citations or self._cited
        found = chunk.search_results or venice.web_search_citations
        self._search_results = found or self._search_results

    def close(self) -> None:
        """All of the text has come, and the lists are final."""
        for early in self._early:
            self._cite(early)
        # The text refers to `citations` by number, so their order stands.
        uncited = {source.url: source for source in self._search_results}
        for source in self._cited:
            if isinstance(source, str):
                self._cite(uncited.pop(source, wire.Source(source)))
            else:
                self._cite(source)
        for source in uncited.values():
            self._cite(source)

    def _cite_when_due(self, source: wire.Source) -> None:
        """An annotation waits for the text that it points at, and later ones keep their order."""
        is_quoted = source.content or source.snippet
        is_ready = is_quoted or self._spans.has_reached(source.end_index)
        if is_ready and not self._early:
            self._cite(source)
        else:
            self._reader.reserve(len(self._early) + 1)
            self._early.append(source)

    def _cite(self, source: wire.Source) -> None:
        """OpenRouter and Perplexity quote the source. OpenAI gives offsets into the answer."""
        passage = source.content or source.snippet
        if not passage:
            passage = self._spans.passage(source.start_index, source.end_index)
        self._reader.cite(0, passage, source.url, source.title)
