"""Checks of a driver (docs/checking-drivers.md): that it does what its supervisor asks."""

from lmwire_conformance.drivers.rig import Trial

__all__ = ["Trial"]
