"""Views of an answer that is still arriving."""
