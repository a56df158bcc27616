"""A deep autoencoder of the displacement, which needs no drivers."""

from jaxnorm.normalizers.dae.model import DAE, PAPER_SETTINGS

__all__ = ["DAE", "PAPER_SETTINGS"]
