"""Drives the machine from a source: `stream`, `stream_sync` and what they share."""
