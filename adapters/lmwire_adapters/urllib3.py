"""What works through urllib3. It has its own module so that only its users import urllib3."""

from lmwire_adapters.sources.credentials import ApiKey, Auth
from lmwire_adapters.sources.urllib3 import Urllib3Source

__all__ = ["ApiKey", "Auth", "Urllib3Source"]
