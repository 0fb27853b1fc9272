"""aiohttp's connector on aiofastnet's transports, which read TLS far more cheaply than asyncio's.

aiofastnet's own switch patches the event loop, and with it every connection of the program.
Importing this module raises ImportError if aiofastnet is absent, or cannot find Python's OpenSSL.
"""

import asyncio
import ssl
from typing import Any

import aiofastnet
import aiohappyeyeballs
import aiohttp

_HAPPY_EYEBALLS_DELAY = 0.25  # aiohttp's default


class FastConnector(aiohttp.TCPConnector):
    """For a source's own session, with no proxy. Its `connect` timeout covers all of this."""

    async def _wrap_create_connection(
        self,
        *args: Any,
        addr_infos: list[Any],
        req: aiohttp.ClientRequest,
        timeout: aiohttp.ClientTimeout,
        client_error: type[Exception] = aiohttp.ClientConnectorError,
        **options: Any,
    ) -> Any:
        loop = asyncio.get_running_loop()
        if not options.get("ssl") and type(loop).__module__ == "uvloop":  # its own are cheaper
            return await super()._wrap_create_connection(
                *args,
                addr_infos=addr_infos,
                req=req,
                timeout=timeout,
                client_error=client_error,
                **options,
            )
        try:
            sock = await aiohappyeyeballs.start_connection(
                addr_infos, happy_eyeballs_delay=_HAPPY_EYEBALLS_DELAY
            )
            return await aiofastnet.create_connection(loop, *args, **options, sock=sock)
        except ssl.CertificateError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from error
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(req.connection_key, error) from error
        except OSError as error:
            raise client_error(req.connection_key, error) from error
