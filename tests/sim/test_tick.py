import math

import numpy as np
import pytest

from upright.sim.tick import push_window, start_window


@pytest.mark.parametrize("spin", [0.9, -0.9])
def test_the_window_is_continuous_and_ends_within_half_a_turn(spin):
    window = np.zeros(12)
    start_window(window, 0.5, 3 * math.pi - 0.1, 0.25)
    assert window.reshape(4, 3) == pytest.approx(np.tile([0.5, math.pi - 0.1, 0.25], (4, 1)))
    for k in range(30):
        push_window(window, k, k * spin, -k)
        rows = window.reshape(4, 3)
        assert abs(rows[-1, 1]) <= math.pi
        assert math.cos(rows[-1, 1]) == pytest.approx(math.cos(k * spin))
        if k >= 3:
            assert np.diff(rows, axis=0) == pytest.approx(np.tile([1, spin, -1], (3, 1)))
