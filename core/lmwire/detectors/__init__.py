"""Ready-made detectors of private values. Each goes wherever a pattern does."""

from lmwire.detectors.accounts import CARD, IBAN, US_SSN
from lmwire.detectors.contacts import EMAIL, PHONE
from lmwire.detectors.credentials import SECRET
from lmwire.guards.patterns.detector import Detector

__all__ = ["CARD", "EMAIL", "IBAN", "PHONE", "SECRET", "US_SSN", "Detector"]
