"""Checks a dialect, or any library that has lmwire's vocabulary, through the vet protocol."""
