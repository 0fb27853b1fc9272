"""Saving responses to files, and playing them back."""
