"""What works through aiohttp. It has its own module because aiohttp is optional."""

from lmwire_adapters.sources.aiohttp import AiohttpSource
from lmwire_adapters.sources.credentials import ApiKey, Auth

__all__ = ["AiohttpSource", "ApiKey", "Auth"]
