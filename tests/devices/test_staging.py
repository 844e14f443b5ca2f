import numpy as np
import pytest


def test_a_large_copy_of_an_awkward_length_arrives_whole_and_in_place(device):
    values = np.random.default_rng(0).integers(1, 2**31, 5_000_011, np.int32)
    array = device.zeros(len(values) + 5, np.int32)
    device.write(array, values, 3)
    np.testing.assert_array_equal(device.download(array, 3, len(values)), values)
    whole = np.empty(array.shape, np.int32)
    device.read(array, whole)
    np.testing.assert_array_equal(whole, np.pad(values, (3, 2)))
    with pytest.raises(ValueError, match="C-ordered int32"):
        device.read(array, whole[1:])
