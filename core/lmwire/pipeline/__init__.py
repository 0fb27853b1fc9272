"""The stages that a response passes through, from bytes to a Response."""
