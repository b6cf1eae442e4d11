"""Split and Slice in a region, where they name rows of their input and are copied only for a reader."""

import numpy as np
import pytest
from graphs import Checked, build, integers

import blocq

IMAGE = {"x": integers(np.uint8, 2, 4, 6, 4)}
CONV = "d = DQ(x, s64, u128) k = DQ(w, s64) c = Conv(d, k) q = Q(c, s16, u128) "
W = integers(np.int8, 40, 4, 1, 1)


def copies(body, feeds, outputs, **constants):
    session = blocq.Session(build(body, feeds, outputs, **constants))
    return [step["kernel"] for step in session.profile(feeds)].count("blocq:copy")


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("join", [1, 3])
def test_halves_of_a_conv_are_views_along_any_axis(axis, join):
    body = CONV + f"a, b = Split<axis={axis}, num_outputs=2>(q) y = Concat<axis={join}>(b, a, b)"
    checked = Checked(body, IMAGE, "uint8 y, uint8 a", w=W)
    assert (checked.node("Split")["kernel"], checked.node("Split")["placement"]) == ("view", "offloaded")


def test_a_concat_copies_straight_from_what_was_split():
    body = CONV + "a, b = Split<axis=1, num_outputs=2>(q) y = Concat<axis=1>(b, a)"
    assert copies(body, IMAGE, "uint8 y", w=W) == 2


def test_a_slice_without_gaps_is_never_copied():
    body = "a = Slice(x, one, two) d = DQ(a, s64, u128) k = DQ(w, s64) y = MatMul(d, k)"
    constants = {"w": integers(np.int8, 4, 8), "one": [1], "two": [2]}
    assert Checked(body, IMAGE, **constants).node("Slice")["kernel"] == "view"
    assert copies(body, IMAGE, "float y", **constants) == 0


@pytest.mark.parametrize("seed", range(30))
def test_slices_of_slices_hold_what_the_reference_says(seed):
    rng = np.random.default_rng(seed)
    body, constants, shape = CONV.replace("q =", "v0 ="), {"w": W}, [2, 40, 6, 4]
    for i in range(3):
        axes = rng.choice(4, rng.choice([1, 1, 2]), replace=False)
        starts = [rng.integers(shape[axis]) for axis in axes]
        ends = [rng.integers(start, shape[axis]) + 1 for start, axis in zip(starts, axes, strict=True)]
        steps = rng.choice([1, 1, 1, 2], len(axes))
        for axis, *taken in zip(axes, starts, ends, steps, strict=True):
            shape[axis] = len(range(*taken))
        lists = {f"starts{i}": starts, f"ends{i}": ends, f"axes{i}": axes, f"steps{i}": steps}
        constants |= {name: np.int64(values) for name, values in lists.items()}
        body += f"v{i + 1} = Slice(v{i}, {', '.join(lists)}) "
    body += f"j = Concat<axis={rng.integers(4)}>(v3, v3) e = DQ(v2, s16, u128) y = Relu(e)"
    Checked(body, IMAGE, "float y, uint8 j, uint8 v1", **constants)
