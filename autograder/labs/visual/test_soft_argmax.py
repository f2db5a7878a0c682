import itertools

import numpy as np
import pytest

from autograder.checks import close, diagnose, rounded, softmax

EXERCISE = "spatial_soft_argmax"

pytestmark = pytest.mark.task(EXERCISE)


def create_coordinates(count):
    return np.linspace(-1, 1, count)


# These four tables are keyed by diagnostic message. The empty key holds the correct option.
GRIDS = {
    "": create_coordinates,
    "The positions run from 0 to 1, not from -1 to 1.": lambda n: np.linspace(0, 1, n),
    "The positions are indices, where they should run from -1 to 1.": np.arange,
    "The positions stop short of -1 and 1.": lambda n: create_coordinates(n) * (n - 1) / n,
    "The last position stops short of 1.": lambda n: np.linspace(-1, 1, n, endpoint=False),
}
SIGNS = {"": [1, 1], "y runs up the image, not down.": [1, -1], "x runs to the left.": [-1, 1]}
ORDERS = {"": [0, 1], "x and y are swapped. x goes with the columns, and comes first.": [1, 0]}
LAYOUTS = {"": (0, 1, 2), "Each channel's x and y must lie together, on the last axis.": (0, 2, 1)}


def compute_mean_positions(weights, create_grid=create_coordinates):
    """Return the (x, y) positions, (batch, channels, 2), weighted by `weights` and summed.

    `weights` is (batch, rows, columns, channels). `create_grid` gives the positions on one axis.
    """
    _, row_count, column_count, _ = weights.shape
    x = weights.sum(1).swapaxes(1, 2) @ create_grid(column_count)
    y = weights.sum(2).swapaxes(1, 2) @ create_grid(row_count)
    return np.stack([x, y], axis=2)


def compute_keypoints(maps, create_grid=create_coordinates):
    return compute_mean_positions(softmax(maps, (1, 2)), create_grid)


def compute_coordinate_mistakes(maps):
    """Return the keypoints of `maps` in each wrong coordinate convention, keyed by diagnosis."""
    mistakes = {}
    for grid, sign, order, layout in itertools.product(GRIDS, SIGNS, ORDERS, LAYOUTS):
        if message := " ".join(filter(None, [grid, sign, order, layout])):
            keypoints = compute_keypoints(maps, GRIDS[grid]) * SIGNS[sign]
            mistakes[message] = np.transpose(keypoints[..., ORDERS[order]], LAYOUTS[layout])
    return mistakes


def diagnose_keypoints(actual, maps):
    if not np.isfinite(actual).all():
        return "An exponential overflows or vanishes. Take each map's own maximum off first."
    batch_size, row_count, column_count, channel_count = maps.shape
    wrong_weights = {
        "The softmax is over the channels, not over the map.": softmax(maps, 3),
        "The softmax is over one row at a time, not over the whole map.": softmax(maps, 2),
        "The softmax is over one column at a time, not over the whole map.": softmax(maps, 1),
        "One softmax takes in all channels. Each needs its own.": softmax(maps, (1, 2, 3)),
        "That is the hard argmax, which has no gradient.": softmax(1e6 * maps, (1, 2)),
        "There is no softmax: the values weigh the positions as they are.": maps,
        "The values are divided by their sum, with no exponential.": (
            maps / maps.sum((1, 2), keepdims=True)
        ),
        "The weights add up to 1 already, so the positions are summed, not averaged.": (
            softmax(maps, (1, 2)) / (row_count * column_count)
        ),
    }
    wrong_maps = {
        "A reshape mixes up the channels. Move that axis first.": (
            maps.reshape(batch_size, channel_count, row_count, column_count).transpose(0, 2, 3, 1)
        ),
        "The grid of positions is transposed.": (
            maps.reshape(batch_size, column_count, row_count, channel_count).swapaxes(1, 2)
        ),
    }
    mistakes = compute_coordinate_mistakes(maps)
    for message, weights in wrong_weights.items():
        mistakes[message] = compute_mean_positions(weights)
    for message, reshaped_maps in wrong_maps.items():
        mistakes[message] = compute_keypoints(reshaped_maps)
    return diagnose(actual, mistakes, "That is not the mean position under each map's softmax.")


def assert_keypoints(student, maps, limits):
    actual = student.call(EXERCISE, maps)
    expected = compute_keypoints(maps)
    assert close(actual, expected, limits["tolerance"]), diagnose_keypoints(actual, maps)
    assert actual.shape == expected.shape, "The result must have shape (batch, channels, 2)."


def sample_maps(rng, shape, bound=4):
    return rounded(rng.uniform(-bound, bound, shape))


@pytest.fixture
def maps(random):
    """Square feature maps, as in the lab, so that swapped axes give a diagnosis and not a crash."""
    return sample_maps(random, (3, 6, 6, 4))


@pytest.mark.weight(3)
def test_keypoints_match_reference(student, maps, limits):
    assert_keypoints(student, maps, limits)


@pytest.mark.weight(3)
def test_softmax_is_correct_and_differentiable_in_any_coordinates(student, maps, limits):
    actual = student.call(EXERCISE, maps)
    accepted_results = [compute_keypoints(maps), *compute_coordinate_mistakes(maps).values()]
    is_correct = any(close(actual, expected, limits["tolerance"]) for expected in accepted_results)
    assert is_correct, diagnose_keypoints(actual, maps)
    gradient = student.gradient(EXERCISE, maps, of=0)
    assert gradient.any(), "The result gives no gradient. Does it pass through NumPy?"
    assert np.isfinite(gradient).all(), "The gradient is NaN or infinite."


@pytest.mark.weight(1)
def test_soft_argmax_accepts_any_shape_and_extreme_values(student, maps, random, limits):
    batches = [
        maps,
        sample_maps(random, (2, 5, 7, 3)),
        sample_maps(random, (1, 10, 10, 1)),
        sample_maps(random, maps.shape, bound=1000),
        maps - 900,
    ]
    for batch in batches:
        assert_keypoints(student, batch, limits)


@pytest.mark.weight(0)
def test_soft_argmax_works_as_keras_layer(student, earned, remark):
    if earned(EXERCISE) == 1:
        (is_layer,) = student.ask(EXERCISE, "visual.is_layer", 1, inputs=[10, 10, 8], result=[8, 2])
        if not is_layer:
            remark(
                "It is right, but cannot be a part of a model, so your own run stops in it. That "
                "needs `keras.ops` throughout, and -1 for the size of the batch."
            )
