"""The six dialects, their registry, the provider rows and the model tables."""
