"""Support vector regression on the drivers."""

from jaxnorm.normalizers.svr.model import PAPER_SETTINGS, SVR

__all__ = ["PAPER_SETTINGS", "SVR"]
