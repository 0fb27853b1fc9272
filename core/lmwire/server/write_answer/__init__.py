"""From canonical events to a provider's bytes: what all dialects share."""
