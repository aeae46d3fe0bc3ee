import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from brainlesslab import DataError
from brainlesslab._core import packing
from brainlesslab._core.packing import Packed, pack

TYPES = st.one_of(
    hnp.boolean_dtypes(),
    hnp.integer_dtypes(),
    hnp.unsigned_integer_dtypes(),
    hnp.floating_dtypes(),
    hnp.unicode_string_dtypes(),
)


def assert_survives(array):
    back = Packed(**msgpack.unpackb(msgpack.packb(pack(array)), use_list=False)).unpacked()
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert not back.flags.writeable


@settings(max_examples=100)
@given(hnp.arrays(TYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=5)))
def test_any_plain_array_comes_back_byte_for_byte(array):
    assert_survives(array)
    assert_survives(array.T)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("spread", [1, 2, 100, 127])
def test_integers_at_the_ends_of_their_type_come_back(dtype, spread):
    limits = np.iinfo(dtype)
    for low in (limits.min, limits.max - spread, max(limits.min, -1)):
        assert_survives(np.array([low, low + spread, low + 1], dtype))


def test_the_signs_of_zeros_and_nans_are_not_taken_for_a_constant():
    assert_survives(np.array([0.0, -0.0]))
    assert_survives(np.array([np.nan, -np.nan]))


@pytest.mark.parametrize(("array", "size"), [
    (np.arange(8000, dtype=np.int8).reshape(40, 200) % 2, 1000),
    (np.arange(8000) % 9 + 10**12, 4000),
    (np.full(8000, np.nan), 8),
])  # fmt: skip
def test_values_take_only_the_bits_that_they_need(array, size):
    assert sum(map(len, pack(array)["data"])) == size


def test_an_array_too_long_for_one_byte_string_is_cut_into_pieces(monkeypatch):
    monkeypatch.setattr(packing, "PIECE_BYTES", 20)
    array = np.linspace(0, 1, 11)
    assert [len(piece) for piece in pack(array)["data"]] == [20, 20, 20, 20, 8]
    assert_survives(array)


def test_objects_are_neither_written_nor_read():
    with pytest.raises(DataError, match="object"):
        pack(np.array([{}]))
    with pytest.raises(ValueError, match="invalid type"):
        Packed("|O8", (1,), "raw", (bytes(8),))
