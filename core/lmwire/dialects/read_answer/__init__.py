"""From frames to canonical events: what all dialects share."""
