"""A quantized table of embeddings is never held in float."""

import numpy as np
import pytest
from graphs import Checked, integers, scales


@pytest.mark.parametrize("ids", [np.array(3), np.int32([-1, 0]), np.int64([[1, 2, 1]])], ids=np.ndim)
@pytest.mark.parametrize("zero_point", ["", ", z"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_rows_are_gathered_before_they_are_dequantized(dtype, zero_point, ids):
    body = f"real = DQ<axis=0>(table, s{zero_point})  y = Gather(real, ids)"
    checked = Checked(body, {"ids": ids}, table=integers(dtype, 5, 5), s=scales(5), z=integers(dtype, 5))
    assert (checked.ops[0], checked.layers[0]["output_type"]) == ("Gather", np.dtype(dtype).name)


@pytest.mark.parametrize(("scaled", "gathered"), [(0, 1), (1, 0), (1, 1)])
def test_other_axes_are_not_taken_for_rows(scaled, gathered):
    body = f"real = DQ<axis={scaled}>(table, s)  y = Gather<axis={gathered}>(real, ids)"
    Checked(body, {"ids": np.int64([4, 0])}, table=integers(np.int8, 5, 5), s=scales(5))
