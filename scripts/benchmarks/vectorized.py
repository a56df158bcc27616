"""Linear and PCA against code that is already vectorized across points."""

from collections.abc import Iterator

import numpy as np
from sklearn.decomposition import PCA

import jaxnorm as jn
from benchmarks.timing import Row, timed


def least_squares(y: np.ndarray, x: np.ndarray, scores: bool) -> np.ndarray:
    """One multi-column `lstsq`; with `scores`, also what the standard errors and held-out R² take."""
    design = np.column_stack([np.ones(len(x)), x, np.arange(len(x)) - (len(x) - 1) / 2])
    solution = np.linalg.lstsq(design, y)[0]
    if scores:
        residuals = y - design @ solution
        square = np.einsum("ep,ep->p", residuals, residuals)
        kept = [square, np.einsum("ep,ep->p", residuals[1:], residuals[:-1]) / square, y.var(0)]
        for fold in np.array_split(np.arange(len(x)), 5):
            rest = np.setdiff1d(np.arange(len(x)), fold)
            kept.append(((y[fold] - design[fold] @ (np.linalg.pinv(design[rest]) @ y[rest])) ** 2).sum(0))
    return y - design[:, :2] @ solution[:2]


def projection(y: np.ndarray, components: int) -> np.ndarray:
    model = PCA(components, random_state=0).fit(y)
    return y - model.inverse_transform(model.transform(y))


def run(quick: bool) -> Iterator[Row]:
    points = 100_000
    for epochs in (53, 300):
        scene = jn.simulate.structure(points, epochs, shared_effects=2, seed=7)
        y, x = (
            scene.displacement.to_numpy().copy(),
            scene.environment.loc[scene.displacement.index].to_numpy(),
        )
        noise, size = scene.noise.to_numpy(), f"{points:,} x {epochs}"
        del scene
        ours = timed(lambda y=y, x=x: jn.Linear().fit(y, x).normalize(y, x))
        for scores, name in ((True, "`lstsq`, same outputs"), (False, "`lstsq`, residuals only")):
            peer = timed(lambda y=y, x=x, scores=scores: least_squares(y, x, scores))
            yield Row(
                f"Linear, {size}",
                name,
                ours,
                peer.warm,
                f"differs by {abs(ours.outcome - peer.outcome).max():.0e} mm",
            )
        peer = timed(lambda y=y: projection(y, 3))
        for name, model in (
            ("PCA, default", jn.PCA(trend=False)),
            ("PCA, projection", jn.PCA(components=3, leave_out=False, trend=False)),
        ):
            ours = timed(lambda y=y, model=model: model.fit(y).normalize(y))
            errors = (np.std(left - noise + noise.mean(0)) for left in (ours.outcome, peer.outcome))
            yield Row(
                f"{name}, {size}",
                "scikit-learn",
                ours,
                peer.warm,
                "error {:.3f} mm, peer {:.3f}".format(*errors),
            )
