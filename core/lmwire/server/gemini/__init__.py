"""The server's end of Google's generateContent."""
