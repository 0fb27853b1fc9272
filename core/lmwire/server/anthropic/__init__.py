"""The server's end of Anthropic's Messages API."""
