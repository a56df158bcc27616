import itertools

import jax
import numpy as np
import pytest

from jaxnorm.normalizers.search import minimize

GRID = np.array(list(itertools.product(np.linspace(-1.5, 1.5, 16), repeat=2)))
CENTRES = np.random.default_rng(0).uniform(-1.5, 1.5, (40, 2))
LOSSES = np.log(0.3 + ((GRID[:, None] - CENTRES) ** 2 * [1, 3]).sum(-1))


def search(losses, trials=20):
    with jax.enable_x64(True):
        return minimize(lambda choice: losses[choice, range(len(choice))], GRID, losses.shape[1], trials)


def test_finds_each_points_own_minimum_with_few_trials():
    found = search(LOSSES)
    assert (np.isfinite(found.losses).sum(0) == 20).all()
    # Twenty of 256 candidates at random would find it 8% of the time.
    assert (found.best == LOSSES.argmin(0)).mean() > 0.9


def test_units_of_the_loss_and_other_points_do_not_matter():
    found = search(1e3 * LOSSES[:, ::-1] + 7)
    np.testing.assert_array_equal(np.isfinite(found.losses[:, ::-1]), np.isfinite(search(LOSSES).losses))


@pytest.mark.parametrize("failure", [np.nan, np.inf])
def test_failed_candidates_are_passed_over(failure):
    usable = GRID[:, :1] > -1
    found = search(np.where(usable, LOSSES, failure))
    assert usable[found.best].all()
    assert (found.best == np.where(usable, LOSSES, np.inf).argmin(0)).mean() > 0.6


def test_a_small_set_is_searched_in_full():
    losses = np.array([[3.0, 1.0], [1.0, 1.0], [2.0, 0.0]])
    with jax.enable_x64(True):
        found = minimize(lambda choice: losses[choice, [0, 1]], np.eye(3), 2)
    np.testing.assert_array_equal(found.losses, losses)
    assert list(found.best) == [1, 2]
