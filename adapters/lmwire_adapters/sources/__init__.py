"""Sources send a request and yield the bytes of its response."""
