"""Ready-made detectors of private values. Each goes wherever a pattern does."""

from lmwire.guards.patterns.detector import Detector

__all__ = ["EMAIL", "Detector"]

EMAIL = Detector("EMAIL", r"[A-Za-z0-9._%+-]+@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}")
