"""Checks servers: `lmwire lint` for a saved body, and `lmwire conform --server` for a live one."""
