"""MIC against minepy, which scripts/install_minepy.sh installs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxnorm as jn

minepy = pytest.importorskip("minepy")


def assert_matches_minepy(x, values):
    expected = []
    for y in values.T:
        mine = minepy.MINE(alpha=0.6, c=15)
        mine.compute_score(x[np.isfinite(y)], y[np.isfinite(y)])
        expected.append(mine.mic())
    np.testing.assert_allclose(jn.mic(x, values), expected, rtol=0, atol=1e-9)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5)), min_size=2, max_size=32))
def test_short_records_with_heavy_ties(samples):
    x, y = np.array(samples, float).T
    assert_matches_minepy(x, np.column_stack([y, -y, x + y, x * y, x % 3]))


@pytest.mark.parametrize("epochs", [53, 243, 600])
@given(seed=st.integers(0, 2**32), step=st.sampled_from([1e-9, 0.05, 0.5]))
def test_curved_responses_with_ties_and_gaps(epochs, seed, step):
    random = np.random.default_rng(seed)
    x = random.normal(size=epochs)
    values = np.sin(np.outer(x, random.uniform(0, 6, 6))) + random.normal(size=(epochs, 6)) * random.random(6)
    values[random.random(values.shape) < random.choice([0, 0.1, 0.6], 6)] = np.nan
    assert_matches_minepy(np.round(x / step), np.round(values / random.choice([1e-9, 0.1, 1], 6)))


def test_a_long_record():
    random = np.random.default_rng(0)
    x = random.normal(size=3000).round(2)
    assert_matches_minepy(x, np.sin(3 * x)[:, None] + random.normal(size=(3000, 1)))
