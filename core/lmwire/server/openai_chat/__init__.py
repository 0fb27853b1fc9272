"""The server's end of Chat Completions."""
