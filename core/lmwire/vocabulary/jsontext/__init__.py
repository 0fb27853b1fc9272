"""JSON as text, whole or still arriving."""
