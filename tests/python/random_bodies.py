"""Seeded random graphs with If, Loop and Scan nested around quantized and float layers."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from graphs import build

WIDTH = 16
TYPES = {"f": "float[]", "q": "uint8[]", "h": "float16[]"}


@dataclass(frozen=True)
class Value:
    """A matrix of WIDTH columns. Those with the same `rows` have the same shape."""

    name: str
    kind: str
    rows: str


def constants(rng):
    """Small multiples of powers of two, so that most sums are exact and no rounding meets a near tie."""

    def small(*shape):
        return (rng.integers(-2, 3, shape) / 4).astype(np.float32)

    signed = rng.integers(-60, 60, (WIDTH, WIDTH)).astype(np.int8)
    return {
        "qw": signed,
        "twin": signed.copy(),
        "uw": signed.view(np.uint8),
        "kernel": signed.reshape(WIDTH, WIDTH, 1, 1),
        "ws": (2.0 ** -rng.integers(6, 9, WIDTH)).astype(np.float32),
        "fw": small(WIDTH, WIDTH),
        "hw": np.eye(WIDTH, dtype=np.float16)[rng.permutation(WIDTH)],
        "nibbles": rng.integers(-8, 8, (WIDTH, WIDTH)).astype(ml_dtypes.int4),
        "codes": rng.integers(0, 256, (WIDTH, 1, WIDTH // 2)).astype(np.uint8),
        "blocks": np.full((1, WIDTH), 1 / 16, np.float32),
        "steps": np.full(WIDTH, 1 / 16, np.float32),
        "gates": small(1, 4 * WIDTH, WIDTH),
        "bias": small(WIDTH),
        "row": small(1, WIDTH),
        "image": np.int64([1, WIDTH, -1, 1]),
        "flat": np.int64([WIDTH, -1]),
        "matrix": np.int64([-1, WIDTH]),
        "first": np.int64([0]),
        "second": np.int64([1]),
        "zero": np.int64(0),
        "one": np.int64(1),
        "two": np.int64(2),
        "yes": np.bool_(True),
        "no": np.bool_(False),
    }


class Generator:
    """With `direct`, a body yields values as they are. ONNX Runtime wants an Identity for each."""

    def __init__(self, seed, direct):
        self.rng, self.direct, self.count = np.random.default_rng(seed), direct, 0
        self.lines, self.flags, self.depth = [], ["flag", "other", "other", "yes", "no"], 0
        self.values = [Value("row", "f", "1"), Value("x", "f", "x"), Value("bytes", "q", "x")]
        self.weights = ["fw"]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def emit(self, call, outputs=1):
        names = [self.name() for _ in range(outputs)]
        self.lines.append(f"[n{self.count}] {', '.join(names)} = {call}")
        return names[0] if outputs == 1 else names

    def keep(self, name, kind, rows):
        self.values.append(Value(name, kind, rows))
        return self.values[-1]

    def value(self, kind=None, rows=None):
        fitting = [value for value in self.values if rows in (None, value.rows)]
        value = self.pick(fitting[-2:] if self.rng.random() < 0.6 else fitting)
        return self.convert(value, kind or value.kind)

    def convert(self, value, kind):
        if value.kind == kind:
            return value
        if value.kind != "f":
            call = "DQ({}, s16, u128)" if value.kind == "q" else "Cast<to = 1>({})"
            return self.convert(self.keep(self.emit(call.format(value.name)), "f", value.rows), kind)
        if kind == "q":
            return self.keep(self.emit(f"Q({value.name}, s16, u128)"), kind, value.rows)
        # Every dequantized value is a float16, so it does not matter whether an engine rounds to that type.
        exact = self.convert(self.convert(value, "q"), "f")
        return self.keep(self.emit(f"Cast<to = 10>({exact.name})"), kind, value.rows)

    def weight(self):
        calls = ["DQ<axis = 1>(qw, ws)", "DQ<axis = 1>(twin, ws)", "DQ(uw, s64, u128)", "Transpose(fw)"]
        calls += ["DQ<axis = 0, block_size = 16>(nibbles, blocks)"]
        if self.rng.random() < 0.5:
            self.weights.append(self.emit(self.pick(calls)))
        return self.pick(self.weights[-2:])

    def dense(self):
        x = self.convert(self.value("q"), "f") if self.rng.random() < 0.5 else self.value("f")
        call = self.pick(["MatMul({}, {})", "Gemm({}, {}, bias)", "Gemm<transB = 1>({}, {})"])
        self.keep(self.emit(call.format(x.name, self.weight())), "f", x.rows)

    def conv(self):
        x = self.value("q")
        image = self.emit(f"Reshape({self.emit(f'Transpose({x.name})')}, image)")
        data, kernel = self.emit(f"DQ({image}, s16, u128)"), self.emit("DQ<axis = 0>(kernel, ws)")
        columns = self.emit(f"Reshape({self.emit(f'Conv({data}, {kernel})')}, flat)")
        self.keep(self.emit(f"Transpose({columns})"), "f", x.rows)

    def dynamic(self):
        x = self.value("f")
        codes, scale, point = self.emit(f"DynamicQuantizeLinear({x.name})", 3)

        def product():
            sums = self.emit(f"MatMulInteger({codes}, uw, {point}, u128)")
            wide, both = self.emit(f"Cast<to = 1>({sums})"), self.emit(f"Mul({scale}, s64)")
            self.keep(self.emit(f"Mul({wide}, {both})"), "f", x.rows)

        self.branch(product) if self.rng.random() < 0.5 else product()

    def other_layer(self):
        choice = self.rng.integers(3)
        x = self.value("h" if choice == 0 else "f")
        if choice == 0:
            name = self.emit(f"MatMul({x.name}, hw)")
        elif choice == 1:
            name = self.emit(
                f"com.microsoft.MatMulNBits<K = 16, N = 16, block_size = 16>({x.name}, codes, steps)"
            )
        else:
            states = self.emit(
                f"LSTM<hidden_size = 16>({self.emit(f'Unsqueeze({x.name}, second)')}, gates, gates)"
            )
            name = self.emit(f"Reshape({states}, matrix)")
        self.keep(name, x.kind, x.rows)

    def pointwise(self):
        x = self.value("f")
        call = self.pick(["Relu({})", "Add({}, bias)", "Mul({}, s2)", "Add({}, {})", "Max({}, {})"])
        self.keep(self.emit(call.format(x.name, self.value("f", x.rows).name)), "f", x.rows)

    def requantize(self):
        self.convert(self.value(self.pick("qh")), "f")

    def change_rows(self):
        x = self.value()
        if self.rng.random() < 0.5:
            name = self.emit(f"Concat<axis = 0>({x.name}, {self.value(x.kind, '1').name})")
        else:
            name = self.emit(f"Slice({x.name}, first, limit, first)")
        self.keep(name, x.kind, name)

    def sequence(self):
        x = self.value()
        items = self.emit(f"SequenceConstruct({x.name}, {self.value(x.kind).name})")
        if self.rng.random() < 0.5:
            counter, go, carried, on, grown = (self.name() for _ in range(5))
            kind = f"seq({TYPES[x.kind]})"
            items = self.emit(
                f"""Loop(trips, yes, {items}) <body = b (int64 {counter}, bool {go}, {kind} {carried}) =>
                (bool {on}, {kind} {grown}) {{ {on} = Identity({go})
                {grown} = SequenceInsert({carried}, {x.name}) }}>"""
            )
        name = self.emit(self.pick(["SequenceAt({}, one)", "ConcatFromSequence<axis = 0>({})"]).format(items))
        self.keep(name, x.kind, name)

    def grow(self, steps):
        plain = [self.dense, self.dense, self.conv, self.dynamic, self.other_layer, self.pointwise]
        plain += [self.requantize, self.change_rows, self.sequence]
        for _ in range(steps):
            nests = self.rng.random() < 0.4 - 0.15 * self.depth
            self.pick([self.branch, self.loop, self.scan] if nests else plain)()

    def body(self, header, inputs, wanted, condition=None, start=None):
        """`wanted` has each output's kind, and its rows if those matter."""
        outer = self.lines, self.values, self.weights, self.flags
        self.lines, self.values, self.weights = [], self.values + inputs, list(self.weights)
        self.depth += 1
        results = [f"bool {condition()}"] if condition else []
        if start:
            start()
        self.grow(self.rng.integers(4))
        for kind, rows in wanted:
            name = self.value(kind, rows).name
            copy = self.emit(f"Identity({name})")
            results.append(f"{TYPES[kind].replace('[]', '[?, ?]')} {name if self.direct else copy}")
        arguments = header + [f"{TYPES[value.kind]} {value.name}" for value in inputs]
        text = f"b ({', '.join(arguments)}) => ({', '.join(results)}) {{\n" + "\n".join(self.lines) + " }"
        self.lines, self.values, self.weights, self.flags = outer
        self.depth -= 1
        return text

    def finish(self, call, wanted):
        names = self.emit(call, len(wanted))
        names = [names] if len(wanted) == 1 else names
        return [self.keep(name, kind, rows or name) for name, (kind, rows) in zip(names, wanted, strict=True)]

    def stacked(self, scans):
        self.values = [value for value in self.values if value not in scans]
        for value in scans:
            rows = self.emit(f"Reshape({value.name}, matrix)")
            # The row keeps the matrix from being empty, which ends the process in ONNX Runtime's LSTM.
            name = self.emit(f"Concat<axis = 0>({rows}, {self.value(value.kind, '1').name})")
            self.keep(name, value.kind, name)

    def some(self):
        return [self.value(self.pick("ffqh")) for _ in range(self.rng.integers(1, 4))]

    def branch(self, start=None):
        wanted = [(value.kind, self.pick([value.rows, None])) for value in self.some()]
        then, otherwise = self.body([], [], wanted, start=start), self.body([], [], wanted)
        self.finish(f"If({self.pick(self.flags)}) <then_branch = {then}, else_branch = {otherwise}>", wanted)

    def loop(self):
        initial, counter, go = self.some(), self.name(), self.name()
        wanted = [(value.kind, self.pick([value.rows, None])) for value in initial]
        inputs = [Value(name := self.name(), kind, rows or name) for kind, rows in wanted]
        scans = [(self.pick("fq"), self.pick(["x", "1"]))] * self.rng.integers(3)

        limits = self.pick(["trips, yes", "two, yes", "trips, flag", "zero, yes", 'trips, ""', 'two, ""'])
        # Without a first condition ONNX ignores the body's, and ONNX Runtime does not.
        conditions = [f"Identity({go})", "Not(no)"] + ([] if '""' in limits else [f"Less({counter}, one)"])

        def condition():
            self.flags = [*self.flags, *[self.emit(f"Less({counter}, one)")] * 3]
            return self.emit(self.pick(conditions))

        body = self.body([f"int64 {counter}", f"bool {go}"], inputs, wanted + scans, condition)
        call = f"Loop({limits}, {', '.join(value.name for value in initial)}) <body = {body}>"
        self.stacked(self.finish(call, wanted + scans)[len(wanted) :])

    def scan(self):
        initial, scanned = self.some()[1:], self.value()
        wanted = [(value.kind, value.rows) for value in initial]
        inputs = [Value(self.name(), *each) for each in [*wanted, (scanned.kind, "1")]]
        kind = self.pick("fq")
        body = self.body([], inputs, [*wanted, (kind, "1")])
        names = [*(value.name for value in initial), self.emit(f"Unsqueeze({scanned.name}, second)")]
        call = f"""Scan({", ".join(names)}) <num_scan_inputs = 1,
            scan_input_directions = [{self.rng.integers(2)}], body = {body}>"""
        self.stacked(self.finish(call, [*wanted, (kind, None)])[-1:])


def random_feeds(rng):
    rows = rng.integers(1, 5)
    return {
        "x": (rng.integers(-32, 32, (rows, WIDTH)) / 8).astype(np.float32),
        "bytes": rng.integers(0, 256, (rows, WIDTH)).astype(np.uint8),
        "flag": np.array(rng.random() < 0.5),
        "other": np.array(rng.random() < 0.5),
        "trips": np.array(rng.integers(4)),
        "limit": rng.integers(1, 4, 1),
    }


def random_model(seed, direct=False):
    generator = Generator(seed, direct)
    generator.grow(generator.rng.integers(3))
    generator.pick([generator.branch, generator.loop, generator.scan])()
    chosen = [generator.values[-1]]
    generator.grow(generator.rng.integers(3))
    chosen = dict.fromkeys([*chosen, generator.values[-1], generator.pick(generator.values[3:])])
    outputs = ", ".join(f"{TYPES[value.kind][:-2]} {value.name}" for value in chosen)
    rng = np.random.default_rng(seed)
    return build("\n".join(generator.lines), random_feeds(rng), outputs, **constants(rng))
