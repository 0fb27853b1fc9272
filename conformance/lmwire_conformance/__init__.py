"""The conformance suite (docs/conformance.md).

Nothing is imported here, because pytest loads this package's plugin in every run.
"""
