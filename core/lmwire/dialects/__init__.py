"""The client's end of each wire: writes a provider's request, and reads its answer."""
