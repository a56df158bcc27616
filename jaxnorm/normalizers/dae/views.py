"""Map points to an autoencoder's channels and back, hiding each point from its own reconstruction."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnorm.core.arrays import Array, Arrays, Block
from jaxnorm.normalizers.dae.network import Examples, reconstruct
from jaxnorm.numerics.factors import OUTLYING, robust_scores

# Up to this many points each have a channel and a view of their own. More go in as principal scores.
CHANNELS = 16
PUBLISHED_CHANNELS = 64
SHARED_VIEWS = 8
MOST_SCORED = 32  # points in each view
# The penalty on a network's drift, as a multiple of the noise's share of the variance. It holds the trend
# where the data cannot tell it from a slow effect.
STIFFNESS = 3.0
LEAST_STIFFNESS = 0.1


class Front(NamedTuple):
    """The linear model of the sampled points that stands before the networks."""

    steady: Array  # (2, points) level and slope
    mean_time: Array
    noise: Array  # (points,)
    loadings: Array  # (points, rank), which fill in hidden points
    encoder: Array  # (points, channels)
    decoder: Array  # (channels, points)


def front_for(linear: Arrays, time: np.ndarray, reference: Block, leave_out: bool) -> Front:
    """Make the linear front from the shared state of a `PCA`."""
    (points, rank), noise = linear["loadings"].shape, linear["noise"][:, None]
    # On small records compiling takes longer than computing, so there every rank gets the same shapes.
    widest = min(CHANNELS, points // 2) if reference.y.size < 2**16 else 4 * -(-rank // 4)
    loadings = np.pad(linear["loadings"], ((0, 0), (0, max(widest, rank, 1) - rank)))
    front = Front(linear["steady"], linear["mean_time"], linear["noise"], loadings, None, None)
    if points <= (CHANNELS if leave_out else PUBLISHED_CHANNELS):
        spread = np.sqrt(np.mean(np.asarray(_detrended(front, time, reference)) ** 2, 0) + 1e-20)
        if not leave_out:
            spread *= 3  # to about ±1, where tanh is straight enough to copy unseen extremes too
        return front._replace(encoder=np.diag(1 / spread), decoder=np.diag(spread))
    lengths = np.linalg.norm(loadings / noise, axis=0)
    axes = loadings / noise / np.maximum(lengths, 1e-20) * np.where(loadings[0] < 0, -1, 1)
    spread = np.sqrt((lengths**2).sum() / max(rank, 4) + 1e-20)
    return front._replace(encoder=axes / noise / spread, decoder=(axes * noise * spread).T)


def examples_for(front: Front, time: np.ndarray, reference: Block, leave_out: bool, drift: bool) -> Examples:
    """Return what the networks are trained and validated on; with `drift` they may correct the trend."""
    inputs = np.asarray(views(front, time, reference, leave_out))
    y = np.asarray(_detrended(front, time, reference))
    (count, epochs, channels), points = inputs.shape, y.shape[1]
    mask = np.broadcast_to(reference.mask, y.shape)
    targets, weights = (
        (y @ front.encoder, mask) if channels == points else (inputs.mean(0), inputs[0] * 0 + 1)
    )
    elapsed = np.outer((time - front.mean_time) / time.std(), inputs.any((0, 1))) if drift else None
    noise = np.sum((front.noise[:, None] * front.encoder) ** 2) / (np.sum(targets**2) / epochs + 1e-9)
    # Points count equally, except that the published error is in the data's own units.
    scale = np.ones(points) if leave_out else np.asarray(reference.scale)
    scale = scale / np.sqrt(np.mean(scale**2))
    scored = (
        np.arange(count * min(points // count, MOST_SCORED if leave_out else points)).reshape(-1, count).T
    )
    values, observed = (array[:, scored].transpose(1, 0, 2) for array in (y * scale, mask))
    readers = (front.decoder * scale).T[scored]
    examples = Examples(
        inputs, elapsed, max(STIFFNESS * noise, LEAST_STIFFNESS), targets, weights, readers, values, observed
    )
    return jax.device_put(jax.tree.map(np.float32, examples))


@jax.jit
def _detrended(front: Front, time: Array, reference: Block) -> Array:
    level, slope = front.steady
    return (reference.y - level - slope * (time - front.mean_time)[:, None]) * reference.mask


@partial(jax.jit, static_argnames="leave_out")
def views(front: Front, time: Array, reference: Block, leave_out: bool) -> Array:
    """Return the (views, epochs, channels) inputs.

    With `leave_out`, view v knows nothing of points v, v + views, ...

    Hidden points and gaps are filled in from the others, and so is a point that disagrees with them, or its
    damage would spread.
    """
    noise, points = front.noise, len(front.noise)
    y, loadings = _detrended(front, time, reference) / noise, front.loadings / noise[:, None]
    count = 1 if not leave_out else points if points <= CHANNELS else SHARED_VIEWS

    def view(number: Array) -> Array:
        shown = (jnp.arange(points) % count != number) | (not leave_out)
        mask = jnp.broadcast_to(reference.mask * shown, y.shape)
        common = robust_scores(y * mask, mask, loadings)[0] @ loadings.T
        trust = jnp.clip(3 - jnp.abs(y - common) / (0.7 * OUTLYING), 0, 1) if leave_out else 1
        return ((common + mask * trust * (y - common)) * noise) @ front.encoder

    return jax.lax.map(view, jnp.arange(count))


@jax.jit
def outputs(networks: Arrays, decoder: Array, inputs: Array, shares: Array) -> Arrays:
    """Return the networks' mean output for the points and for the channels.

    The shares are (networks, epochs or 1).
    """
    count, epochs, channels = inputs.shape
    owner = jnp.arange(decoder.shape[1]) % count

    def add(total: Arrays, view: tuple[Array, Array]) -> tuple[Arrays, None]:
        number, x = view
        output = (jax.vmap(reconstruct, (0, None))(networks, x.T) * shares[:, None]).sum(0).T
        points = jnp.where(owner == number, output @ decoder, total["points"])
        return {"points": points, "channels": total["channels"] + output[:, :CHANNELS] / count}, None

    sizes = {"points": len(owner), "channels": min(channels, CHANNELS)}
    start = {name: jnp.zeros((epochs, size)) for name, size in sizes.items()}
    return jax.lax.scan(add, start, (jnp.arange(count), inputs))[0]
