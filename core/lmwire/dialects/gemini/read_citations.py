"""Gemini's two kinds of citation: grounding in a search, and passages that the model recited.

"groundingMetadata": {
    "groundingChunks": [{"web": {"uri": "...", "title": "..."}}],
    "groundingSupports": [{"segment": {"text": "..."}, "groundingChunkIndices": [0]}]}
"citationMetadata": {"citationSources": [{"startIndex": 6, "endIndex": 11, "uri": "..."}]}
"""

from lmwire.dialects.gemini import wire
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.read_answer.spans import Spans

_GROUNDING = "candidates[0].groundingMetadata"


class Citations:
    """The citations of one answer. Chunks may repeat them, and each is passed on once."""

    def __init__(self, reader: Reader[wire.Chunk], text: list[str]) -> None:
        self._reader = reader
        self._spans = Spans(text, "bytes")
        self._sources: list[wire.GroundingChunk] = []
        self._cited: set[tuple[str | None, ...]] = set()
        self._early: list[wire.Source] = []  # recitations that came before their text

    def read(self, candidate: wire.Candidate, slot: int) -> None:
        """Read a chunk's metadata, for the text in `slot`."""
        if recited := candidate.citation_metadata:
            # The list is `citations` on Vertex, and `citationSources` on the Gemini API.
            for source in recited.citations or recited.citation_sources or ():
                if self._spans.has_reached(source.end_index):
                    self._cite_recited(slot, source)
                else:
                    self._reader.reserve(len(self._early) + 1)
                    self._early.append(source)
        if grounding := candidate.grounding_metadata:
            self._list_unmapped(grounding)
            self._read_grounding(grounding, candidate.content or wire.Content(), slot)

    def close(self, slot: int) -> None:
        """All of the text has come."""
        for source in self._early:
            self._cite_recited(slot, source)

    def _list_unmapped(self, grounding: wire.Grounding) -> None:
        if grounding.web_search_queries:
            self._reader.skip(_GROUNDING, "webSearchQueries")
        if grounding.search_entry_point:
            self._reader.skip(_GROUNDING, "searchEntryPoint")
        if any(_source_of(chunk).text for chunk in grounding.grounding_chunks or ()):
            self._reader.skip(f"{_GROUNDING}.groundingChunks", "retrievedContext")

    def _read_grounding(self, grounding: wire.Grounding, content: wire.Content, slot: int) -> None:
        listed = grounding.grounding_chunks or []
        self._add_sources(listed)
        if not grounding.grounding_supports:  # then the sources stand for the whole text
            for chunk in listed:
                self._cite(slot, None, _source_of(chunk))
            return
        parts = [Spans([part.text or ""], "bytes") for part in content.parts or ()]
        for support in grounding.grounding_supports:
            passage = self._passage(support.segment or wire.Segment(), parts)
            for index in support.grounding_chunk_indices or ():
                if 0 <= index < len(self._sources):
                    self._cite(slot, passage, _source_of(self._sources[index]))

    def _add_sources(self, listed: list[wire.GroundingChunk]) -> None:
        """Indices count across the stream, and a chunk may or may not repeat earlier sources."""
        known = len(self._sources)
        if listed[:known] == self._sources:
            listed = listed[known:]
        self._sources += listed
        self._reader.reserve(len(self._sources))

    def _passage(self, segment: wire.Segment, parts: list[Spans]) -> str | None:
        if segment.text:
            return segment.text
        if not segment.part_index:  # in a stream, the first part goes on from chunk to chunk
            return self._spans.passage(segment.start_index, segment.end_index)
        if 0 < segment.part_index < len(parts):
            return parts[segment.part_index].passage(segment.start_index, segment.end_index)
        return None

    def _cite_recited(self, slot: int, source: wire.Source) -> None:
        self._cite(slot, self._spans.passage(source.start_index, source.end_index), source)

    def _cite(self, slot: int, passage: str | None, source: wire.Source) -> None:
        citation = (passage, source.uri, source.title)
        if citation not in self._cited:
            self._cited.add(citation)
            self._reader.cite(slot, *citation)


def _source_of(chunk: wire.GroundingChunk) -> wire.Source:
    return chunk.web or chunk.retrieved_context or chunk.maps or wire.Source()
