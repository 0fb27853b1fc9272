"""The server's end of OpenAI's Responses API."""
