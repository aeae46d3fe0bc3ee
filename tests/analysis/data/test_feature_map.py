import numpy as np
import pytest

from brainlesslab import DataError
from brainlesslab.analysis import Dataset
from brainlesslab.analysis.data.feature_map import plot_map


def dataset(**options):
    return Dataset(np.eye(2, 4), [0, 1], **options)


def test_unit_types_are_marked_and_infinity_stays_visible():
    ax = plot_map([1, 2, np.inf, -3], dataset(unit_types=list("EEEI")), "F")
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose([*drawn["E"], *drawn["I"]], [1, 2, 3.3, -3])


def test_on_a_grid_the_strongest_of_hidden_features_shows():
    places = [[0, 0, 0], [0, 0, 1], [2, 0, 0], [0, 2, 0]]
    image = plot_map([1, -5, 2, 3], dataset(coordinates=places), "weight").images[0].get_array()
    assert (image[0, 0], image[0, 2], image[2, 0], image.count()) == (-5, 2, 3, 3)


def test_off_a_grid_each_value_is_drawn_at_its_place():
    places = np.array([[0.5, 0], [1, 3], [2, 1], [4, 2]])
    points = plot_map(places[:, 0], dataset(coordinates=places), "F").collections[0]
    np.testing.assert_array_equal(points.get_offsets()[:, 0], points.get_array())


def test_a_map_of_the_wrong_length_is_refused():
    with pytest.raises(DataError, match="each of 4 features"):
        plot_map([1, 2], dataset(), "F")
