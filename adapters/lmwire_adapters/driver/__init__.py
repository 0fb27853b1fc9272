"""Joins a supervisor to sources: `stream`, `stream_sync` and what they share."""
