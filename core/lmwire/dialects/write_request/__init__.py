"""From a Request to an HTTP request: what all dialects share."""
