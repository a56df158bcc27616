"""The default method: a response to the drivers and the season that picks its own terms."""

from jaxnorm.normalizers.auto.model import Auto

__all__ = ["Auto"]
