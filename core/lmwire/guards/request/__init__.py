"""Guards on the request: what is searched before it is sent, and how masked values come back."""
