"""Autoencoders with mapping, code and de-mapping layers, trained side by side.

Networks of different widths are padded to the widest. A padding unit starts with zero weights in and out,
so it gets no gradient and stays out of the network. Samples are the last axis, along which arithmetic runs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen

from jaxnorm.core.arrays import Array, Arrays

LAYERS = ("mapping", "code", "demapping", "output")
LEARNING_RATE = 0.035
# Networks are validated this many times, and stop after PATIENCE validations without a better one.
VALIDATIONS = 20
PATIENCE = 6


@jax.custom_vjp
def _training_product(weights: Array, x: Array) -> Array:
    return weights @ x


# XLA's fast CPU kernel takes no transposed left factor, so the gradient gets a copy.
_training_product.defvjp(
    lambda weights, x: (weights @ x, (weights, x)),
    lambda saved, slope: (slope @ saved[1].T, jax.lax.optimization_barrier(saved[0].T) @ slope),
)


class Autoencoder(linen.Module):
    """W₄ tanh(W₃ (W₂ tanh(W₁ x + b₁) + b₂) + b₃) + b₄, for (channels, samples) inputs x."""

    mapping: int
    code: int
    product: Callable[[Array, Array], Array]

    @linen.compact
    def __call__(self, x: Array) -> Array:
        for name, width in zip(LAYERS, (self.mapping, self.code, self.mapping, len(x)), strict=True):
            weights = self.param(f"{name}_weights", linen.initializers.lecun_normal(1, 0), (width, len(x)))
            x = self.product(weights, x) + self.param(f"{name}_bias", linen.initializers.zeros, (width, 1))
            x = jnp.tanh(x) if name.endswith("mapping") else x
        return x


class Examples(NamedTuple):
    """What networks learn from. Each view of the epochs hides some points, and is scored on those."""

    inputs: Array  # (views, epochs, channels)
    time: Array  # (epochs, channels) standardized, zero for channels that may not drift; None without trends
    stiffness: Array  # the penalty on the squared drift
    targets: Array  # (epochs, channels) for training
    weights: Array  # (epochs, channels)
    readers: Array  # (views, scored, channels) from a network's output to the scored points
    values: Array  # (views, epochs, scored) of those points
    observed: Array  # (views, epochs, scored)


def initial(widths: np.ndarray, widest: tuple[int, int], channels: int, random: Any) -> Arrays:
    """Draw random parameters for (networks, 2) mapping and code widths, padded to the `widest`."""
    mapping, code = (np.arange(most) < used[:, None] for most, used in zip(widest, widths.T, strict=True))
    ends = np.ones((len(widths), channels), bool)
    parameters = {"drift": np.zeros((*ends.shape, 1), np.float32)}
    for name, before, after in zip(
        LAYERS, (ends, mapping, code, mapping), (mapping, code, mapping, ends), strict=True
    ):
        used = after[:, :, None] * before[:, None] / np.sqrt(before.sum(1))[:, None, None]
        parameters[f"{name}_weights"] = (0.7 * used * random.standard_normal(used.shape)).astype(np.float32)
        parameters[f"{name}_bias"] = np.zeros((*after.shape, 1), np.float32)
    return parameters


def reconstruct(parameters: Arrays, x: Array, product: Callable[..., Array] = jnp.matmul) -> Array:
    """Return one network's output for (channels, samples) inputs."""
    code, mapping = parameters["code_weights"].shape
    return Autoencoder(mapping, code, product).apply({"params": parameters}, x)


def _with_drift(parameters: Arrays, x: Array, time: Array | None, epochs: Array) -> Array:
    """Return the output when a steady drift of each channel goes round the network rather than through it."""
    drift = 0 if time is None else parameters["drift"] * time[epochs].T
    return reconstruct(parameters, x - drift, _training_product) + drift


@jax.jit
def errors(parameters: Arrays, examples: Examples, epochs: Array) -> Array:
    """Return each network's mean squared error on the scored points at some epochs. The epoch -1 is none."""
    inputs = examples.inputs[:, epochs]
    values, observed = examples.values[:, epochs], examples.observed[:, epochs] * (epochs >= 0)[:, None]
    x, at = inputs.reshape(-1, inputs.shape[-1]).T, jnp.tile(epochs, len(inputs))
    outputs = jax.vmap(_with_drift, (0, None, None, None))(parameters, x, examples.time, at)
    found = jnp.einsum(
        "ncve,vsc->nves", outputs.reshape(*outputs.shape[:2], *inputs.shape[:2]), examples.readers
    )
    return ((found - values) ** 2 * observed).sum((1, 2, 3)) / jnp.maximum(observed.sum(), 1)


@jax.jit
def train(
    parameters: Arrays, examples: Examples, batches: Array, validation: Array, steps: Array
) -> tuple[Arrays, Array]:
    """Run Adam with early stopping.

    Return each network as it was at its least validation error, and that error.

    Args:
        parameters: Of (splits, networks) networks.
        examples: In float32.
        batches: (batches, splits, size) training samples, numbered view * epochs + epoch; used in rotation.
        validation: (splits, size) epochs.
        steps: The most that are taken.
    """
    epochs, channels = examples.targets.shape
    between = -(-steps // VALIDATIONS)
    decay = optax.cosine_decay_schedule(LEARNING_RATE, 1, alpha=0.02)
    optimizer = optax.adam(lambda step: decay(step / (between * VALIDATIONS)).astype(jnp.float32), b2=0.99)

    def loss(network: Arrays, rows: Array) -> Array:
        x, at = examples.inputs.reshape(-1, channels)[rows].T, rows % epochs
        misfit = (_with_drift(network, x, examples.time, at) - examples.targets[at].T) ** 2
        return (misfit * examples.weights[at].T).mean() + examples.stiffness * (network["drift"] ** 2).mean()

    def descend(step: Array, carry: tuple[Arrays, Any]) -> tuple[Arrays, Any]:
        gradients = jax.vmap(jax.vmap(jax.grad(loss), (0, None)))(carry[0], batches[step % len(batches)])
        updates, moments = optimizer.update(gradients, carry[1])
        return optax.apply_updates(carry[0], updates), moments

    def period(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        done, current, best, least, waited = carry
        current = jax.lax.fori_loop(done * between, (done + 1) * between, descend, current)
        error = jax.vmap(errors, (0, None, 0))(current[0], examples, validation)
        better = (error < least) & (waited < PATIENCE)
        best = jax.tree.map(lambda new, old: jnp.where(better[..., None, None], new, old), current[0], best)
        return done + 1, current, best, jnp.where(better, error, least), jnp.where(better, 0, waited + 1)

    shape = parameters["code_bias"].shape[:2]
    start = (
        0,
        (parameters, optimizer.init(parameters)),
        parameters,
        jnp.full(shape, jnp.inf, jnp.float32),
        jnp.zeros(shape, int),
    )
    end = jax.lax.while_loop(
        lambda carry: (carry[0] < VALIDATIONS) & (carry[4] < PATIENCE).any(), period, start
    )
    return end[2], end[3]
