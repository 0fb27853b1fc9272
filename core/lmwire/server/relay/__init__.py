"""The server's side of a connection: from a client's request through to its reply."""
