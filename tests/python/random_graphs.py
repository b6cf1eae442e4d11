"""Seeded random graphs on which every engine must give the same results."""

import numpy as np

SIDE = 4
# Each takes and gives [4, 4, 4, 4], so that a mistaken axis goes unnoticed by shape checks. All are exact
# on the values that they meet here. {a} and {b} are earlier values, and {y} is the result.
STEPS = [
    "{y} = Relu({a})",
    "{y} = Neg({a})",
    "{y} = Clip({a}, s4, s1)",
    "{y} = LeakyRelu<alpha=0.5>({a})",
    "{y} = Identity({a})",
    "{y} = Add({a}, {b})",
    "{y} = Sub({a}, {b})",
    "{y} = Max({a}, {b})",
    "{y} = Add({vector}, {a})",
    "{y} = Mul({a}, {vector})",
    "{y} = Sub({vector}, {a})",
    "{y} = Div({a}, s2)",
    "{y} = Transpose<perm=[0,2,3,1]>({a})",
    "{y} = Transpose<perm=[0,3,1,2]>({a})",
    "{y} = MaxPool<kernel_shape=[2,2], pads=[0,1,1,0]>({a})",
    "{y}f = Flatten({a}) {y}s = Shape({b}) {y} = Reshape({y}f, {y}s)",
    "{y}c = Concat<axis=1>({a}, {b}) {y} = Slice({y}c, two, six, one)",
    "{y}l, {y}r = Split<axis=3, num_outputs=2>({a}) {y} = Concat<axis=3>({y}r, {y}l)",
    "{y}g = GlobalMaxPool({b}) {y} = Add({a}, {y}g)",
]
# These would run out of float32's digits on anything but freshly rounded values.
PRODUCTS = [
    "{y} = Mul({a}, {b})",
    "{y} = MatMul({a}, {b})",
    "{y} = Conv<pads=[1,1,0,0]>({a}, float_kernel)",
    "{y}w = DQ<axis=0>(kernel, channel_scales) {y} = Conv<pads=[1,0,0,1]>({a}, {y}w, row)",
    "{y}w = DQ(kernel, s8, i5) {y}p = Pad({a}, pads) {y} = Conv({y}p, {y}w)",
    "{y}w = DQ<axis={axis}>(matrix, channel_scales) {y} = MatMul({a}, {y}w)",
]
QUANTIZATIONS = ["s4, u128", "s4, u128", "s2, u7", "s8, i5"]
VECTORS = {"row": (SIDE,), "channel": (SIDE, 1, 1), "single": (1,)}


def random_body(rng, length, steps):
    lines, values, rounded = ["v = DQ(x, s8, u128)"], ["v"], ["v"]

    def recent(names):
        return names[-min(rng.geometric(0.6), len(names))]

    for index in range(length):
        y, kind = f"v{index}", rng.random()
        if kind < 0.35:
            parameters = rng.choice(QUANTIZATIONS)
            lines.append(f"{y}q = Q({recent(values)}, {parameters}) {y} = DQ({y}q, {parameters})")
            rounded.append(y)
        else:
            forms, names = (PRODUCTS, rounded) if kind < 0.55 else (steps, values)
            choices = {"vector": rng.choice(list(VECTORS)), "axis": rng.integers(2)}
            lines.append(rng.choice(forms).format(y=y, a=recent(names), b=rng.choice(names), **choices))
        values.append(y)
    return " ".join(lines), dict.fromkeys([values[-1], *rng.choice(values[1:], 2)])


def random_graph(seed, more_steps=()):
    """Returns the body, feeds, outputs and constants, as `graphs.build` takes them."""
    rng = np.random.default_rng(seed)
    body, outputs = random_body(rng, 14, [*STEPS, *more_steps])
    feeds = {"x": rng.integers(96, 160, (SIDE,) * 4, np.uint8)}
    constants = {name: rng.choice(np.float32([-1, 0.5, 1, 2]), shape) for name, shape in VECTORS.items()} | {
        "kernel": rng.integers(-8, 8, (SIDE, SIDE, 2, 2), np.int8),
        "float_kernel": rng.integers(-2, 3, (SIDE, SIDE, 2, 2)).astype(np.float32) / 4,
        "matrix": rng.integers(-8, 8, (SIDE, SIDE), np.int8),
        "channel_scales": np.float32([1, 2, 4, 2]) / 32,
        "pads": [0, 0, 1, 0, 0, 0, 0, 1],
        "one": [1],
        "two": [2],
        "six": [6],
    }
    return body, feeds, ", ".join(f"float {name}" for name in outputs), constants
