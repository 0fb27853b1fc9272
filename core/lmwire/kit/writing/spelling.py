"""The former home of `Loss`."""

from lmwire.kit.loss import Loss

__all__ = ["Loss"]
