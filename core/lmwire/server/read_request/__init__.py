"""From a client's HTTP request to a Request: what all dialects share (MAP-12)."""
