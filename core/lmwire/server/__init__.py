"""The other end of the wire: reads a client's request, and writes the answer to it."""
