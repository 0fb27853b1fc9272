"""Framers: bytes, sliced anyhow, in; whole frames out. They know no dialect."""
