"""A small decoder with random weights, in the forms that exporters write."""

import functools

import numpy as np
from helpers import parse_model

FORMS = ("genai", "optimum", "standard")
VOCABULARY, LAYERS, HEADS, CACHE_HEADS, FEATURES, POSITIONS = 80, 2, 6, 2, 16, 400
WIDTH, HIDDEN, BLOCK = HEADS * FEATURES, 160, 32
PRESENTS = [f"present.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
PASTS = [name.replace("present", "past_key_values") for name in PRESENTS]


def packed(codes, bits):
    """The last axis's codes side by side, the first in a byte's lowest bits."""
    per_byte = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    groups = codes.reshape(*codes.shape[:-1], -1, per_byte)
    return (groups << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


class _Writer:
    """Nodes in ONNX's text syntax. All forms draw the same weights."""

    def __init__(self, form, accuracy_level, dtype):
        self.form, self.accuracy_level, self.dtype = form, accuracy_level, dtype
        self.rng, self.lines, self.constants = np.random.default_rng(0), [], {}

    def constant(self, value):
        value = np.asarray(value)
        self.constants[name := f"c{len(self.constants)}"] = (
            value.astype(self.dtype) if value.dtype.kind == "f" else value
        )
        return name

    def add(self, op, *inputs, outputs=None):
        """An input that is no name is a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        outputs = outputs or [f"v{len(self.lines)}"]
        self.lines.append(f"{', '.join(outputs)} = {op}({', '.join(names)})")
        return outputs[0]

    def weight(self, outputs, inputs):
        codes = packed(self.rng.integers(0, 16, (outputs, inputs // BLOCK, BLOCK)), 4)
        scales = self.rng.uniform(-0.3, 0.3, codes.shape[:2]) / np.sqrt(inputs)
        return self.constant(codes), self.constant(scales.astype(np.float16))

    def dense(self, x, outputs, inputs, weight=None, name=None):
        sizes = f"K = {inputs}, N = {outputs}, block_size = {BLOCK}, accuracy_level = {self.accuracy_level}"
        weight = weight or self.weight(outputs, inputs)
        return self.add(f"com.microsoft.MatMulNBits<{sizes}>", x, *weight, outputs=name and [name])

    def norm(self, x, skip=None):
        """Returns the norm of x + skip, and that sum."""
        gain = self.rng.uniform(0.5, 1.5, WIDTH)
        if self.form == "genai" and skip:
            outputs = [f"v{len(self.lines)}", '""', '""', f"sum{len(self.lines)}"]
            op = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.00001>"
            return self.add(op, x, skip, gain, outputs=outputs), outputs[3]
        x = self.add("Add", x, skip) if skip else x
        if self.form != "optimum":
            return self.add(
                "SimplifiedLayerNormalization" if self.form == "genai" else "RMSNormalization", x, gain
            ), x
        mean = self.add("ReduceMean", self.add("Pow", x, 2.0), [-1])
        factor = self.add("Div", 1.0, self.add("Sqrt", self.add("Add", mean, 1e-5)))
        return self.add("Mul", gain, self.add("Mul", x, factor)), x

    def size(self, x, axis, op=None, number=None):
        size = self.add("Gather", self.add("Shape", x), axis)
        return self.add("Unsqueeze", self.add(op, size, number) if op else size, [0])

    def join(self, *parts, axis=0, name=None):
        return self.add(f"Concat<axis = {axis}>", *parts, outputs=name and [name])

    def split_heads(self, x):
        shape = self.join(self.size(x, 0), self.size(x, 1), [-1], [FEATURES])
        return self.add("Transpose<perm = [0, 2, 1, 3]>", self.add("Reshape", x, shape))

    def rotate(self, x, cosines, sines):
        half = self.size(x, 3, "Div", 2)
        front, back = (
            self.add("Slice", x, [0], half, [3], [1]),
            self.add("Slice", x, half, [2**63 - 1], [3], [1]),
        )
        turned = self.join(self.add("Neg", back), front, axis=-1)
        return self.add("Add", self.add("Mul", x, cosines), self.add("Mul", turned, sines))

    def repeat(self, x):
        batch, heads, keys, features = (self.size(x, axis) for axis in range(4))
        wanted = self.add("Reshape", self.join(batch, heads, [HEADS // CACHE_HEADS], keys, features), [-1])
        ones = self.add("ConstantOfShape<value = int64[1] {1}>", self.add("Shape", wanted))
        wanted = self.add("Where", self.add("Equal", wanted, self.add("Mul", ones, -1)), ones, wanted)
        expanded = self.add("Expand", self.add("Unsqueeze", x, [2]), wanted)
        return self.add(
            "Reshape",
            expanded,
            self.join(batch, self.size(x, 1, "Mul", HEADS // CACHE_HEADS), keys, features),
        )

    def prepare(self):
        """What all layers share: the rotary tables, and the mask or the lengths."""
        angles = np.arange(POSITIONS)[:, None] * 0.5 ** np.arange(FEATURES // 2)
        self.tables = [self.constant(np.cos(angles)), self.constant(np.sin(angles))]
        if self.form == "genai":
            last = self.add("Sub", self.add("ReduceSum<keepdims = 0>", "attention_mask", [1]), [1])
            total = self.add("Gather", self.add("Shape", "attention_mask"), 1)
            self.lengths = [self.add("Cast<to = 6>", last), self.add("Cast<to = 6>", total)]
            return
        past = self.add("Gather", self.add("Shape", PASTS[0]), 2)
        total = self.add("Add", past, self.add("Gather", self.add("Shape", "input_ids"), 1))
        own = self.add("Unsqueeze", self.add("Range", past, total, 1), [1])
        kept = self.add("Unsqueeze", self.add("Cast<to = 9>", "attention_mask"), [1, 2])
        self.mask = self.add("And", self.add("LessOrEqual", self.add("Range", 0, total, 1), own), kept)
        if self.form == "optimum":
            rows = [self.add("Gather", table, "position_ids") for table in self.tables]
            self.tables = [self.add("Unsqueeze", self.join(row, row, axis=-1), [1]) for row in rows]

    def attend(self, q, k, v, pasts, presents):
        outputs = [f"attended{len(self.lines)}", *presents]
        if self.form == "genai":
            heads = f"num_heads = {HEADS}, kv_num_heads = {CACHE_HEADS}"
            op = f"com.microsoft.GroupQueryAttention<{heads}, do_rotary = 1>"
            return self.add(op, q, k, v, *pasts, *self.lengths, *self.tables, outputs=outputs)
        if self.form == "standard":
            q, k = (
                self.add(f"RotaryEmbedding<num_heads = {heads}>", x, *self.tables, "position_ids")
                for x, heads in ((q, HEADS), (k, CACHE_HEADS))
            )
            op = f"Attention<q_num_heads = {HEADS}, kv_num_heads = {CACHE_HEADS}>"
            return self.add(op, q, k, v, self.mask, *pasts, outputs=outputs)
        q, k, v = map(self.split_heads, (q, k, v))
        q, k = (self.rotate(x, *self.tables) for x in (q, k))
        k, v = (self.repeat(self.join(pasts[i], x, axis=-2, name=presents[i])) for i, x in enumerate((k, v)))
        mask = self.add(
            "Where", self.add("Slice", self.mask, [0], self.size(k, 2), [3], [1]), [0.0], [-np.inf]
        )
        k = self.add("Mul", self.add("Transpose<perm = [0, 1, 3, 2]>", k), FEATURES**-0.25)
        weights = self.add(
            "Softmax", self.add("Add", self.add("MatMul", self.add("Mul", q, FEATURES**-0.25), k), mask)
        )
        result = self.add("MatMul", self.add("Where", self.add("IsNaN", weights), [0.0], weights), v)
        return self.add("Reshape", self.add("Transpose<perm = [0, 2, 1, 3]>", result), [0, 0, -1])

    def write(self):
        self.prepare()
        head = self.weight(VOCABULARY, WIDTH)
        table = self.add("Reshape", head[0], [VOCABULARY, -1])
        x, skip = (
            self.add(
                f"com.microsoft.GatherBlockQuantized<block_size = {BLOCK}>", table, "input_ids", head[1]
            ),
            None,
        )
        for first in range(0, 2 * LAYERS, 2):
            normal, x = self.norm(x, skip)
            q, k, v = (
                self.dense(normal, heads * FEATURES, WIDTH) for heads in (HEADS, CACHE_HEADS, CACHE_HEADS)
            )
            attended = self.attend(q, k, v, PASTS[first : first + 2], PRESENTS[first : first + 2])
            normal, x = self.norm(x, self.dense(attended, WIDTH, WIDTH))
            gate, up = self.dense(normal, HIDDEN, WIDTH), self.dense(normal, HIDDEN, WIDTH)
            gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
            skip = self.dense(gated, WIDTH, HIDDEN)
        self.dense(self.norm(x, skip)[0], VOCABULARY, WIDTH, head, "logits")


@functools.cache
def model(form, accuracy_level=0, dtype="float32"):
    writer = _Writer(form, accuracy_level, dtype)
    writer.write()
    real = {"float32": "float"}.get(dtype, dtype)
    # genai's builder declares no size for a head.
    features = "head" if form == "genai" else FEATURES
    inputs = ["int64[batch, tokens] input_ids", "int64[batch, total] attention_mask"]
    inputs += [] if form == "genai" else ["int64[batch, tokens] position_ids"]
    inputs += [f'{real}[batch, {CACHE_HEADS}, past, {features}] "{name}"' for name in PASTS]
    outputs = [f"{real}[batch, tokens, {VOCABULARY}] logits"]
    outputs += [f'{real}[batch, {CACHE_HEADS}, total, {features}] "{name}"' for name in PRESENTS]
    body = "\n".join(writer.lines)
    for name in PASTS + PRESENTS:
        body = body.replace(name, f'"{name}"')
    return parse_model(
        f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}", 23, **writer.constants
    )


def text(batch, length):
    return np.random.default_rng(1).integers(0, VOCABULARY, (batch, POSITIONS))[:, :length]


def feeds(form, start, end, batch=1, mask=None):
    """For the tokens from `start` up to `end`, without the cache."""
    mask = np.ones((batch, end), np.int64) if mask is None else mask[:, :end]
    given = {"input_ids": text(batch, end)[:, start:], "attention_mask": mask}
    return given | ({} if form == "genai" else {"position_ids": np.maximum(mask.cumsum(1) - 1, 0)[:, start:]})


def cache(batch=1, length=0, dtype="float32"):
    rng = np.random.default_rng(2)
    return {name: rng.normal(size=(batch, CACHE_HEADS, length, FEATURES)).astype(dtype) for name in PASTS}


def same_bits_cases():
    """Models and feeds that reach each kernel for one row, a few and many."""
    return {
        f"decoder_{form}_{tokens}": (model(form, 4), feeds(form, 140, 140 + tokens) | cache(length=140))
        for form, tokens in (("genai", 1), ("optimum", 3), ("standard", 17))
    }
