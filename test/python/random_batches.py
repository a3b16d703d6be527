"""Random loops over a batch, some of which mix the rows in one hidden place.

`python -m random_batches FIRST COUNT` checks that many, and prints each one that fails. A program must give
TensorFlow's results and errors, the same bits on any number of threads, and the same bits split or whole
unless it has a sum over rows or a product.
"""

import collections
import gc
import linecache
import os
import random
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np
import tensorflow as tf
from comparing import assert_same, compiled

import tensorspool


class Value(NamedTuple):
    name: str
    #: With "n" for the rows.
    shape: tuple

    @property
    def axis(self):
        return self.shape.index("n")

    @property
    def others(self):
        return [axis for axis in range(len(self.shape)) if axis != self.axis]

    def without(self, axis):
        return self.shape[:axis] + self.shape[axis + 1 :]

    def dims(self):
        return f"[{', '.join(map(str, self.shape))}]"


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.rows = rng.choice([33, 64, 100, 256, 257, 515, 1024])
        self.steps = rng.choice([0, 1, 7, 7, 20, 20, 40])
        self.dtype = rng.choice(["float32"] * 4 + ["float64"])
        self.is_static = rng.random() < 0.65
        self.has_gradient = rng.random() < 0.3
        self.reorders, self.mixes = self.has_gradient, False
        self.lines, self.depth, self.inputs, self.count = [], 1, {}, 0
        self.write_function()
        self.source = "\n".join([f"def program({', '.join(self.inputs)}):", *self.lines]) + "\n"

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def let(self, expression, shape):
        self.count += 1
        self.emit(f"v{self.count} = {expression}")
        return Value(f"v{self.count}", tuple(shape))

    def given(self, *shape, limit=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = shape, limit
        return Value(name, shape)

    def new_shape(self):
        shape = list(self.rng.choice([[], [], [2], [3], [4], [5], [16], [24], [2, 2], [3, 4], [4, 1]]))
        shape.insert(self.rng.choice([0, 0, len(shape), self.rng.randint(0, len(shape))]), "n")
        return shape

    def fitted(self, value, shape):
        """Something of that shape, from each row of the value."""
        if value.shape == shape:
            return value
        row = self.let(f"tf.reduce_{self.rng.choice(['max', 'mean'])}({value.name}, {value.others})", ["n"])
        index = ", ".join(":" if size == "n" else "None" for size in shape)
        shared = self.given(*[1 if size == "n" else size for size in shape])
        return self.let(f"{row.name}[{index}] * {shared.name}", shape)

    def elementwise(self, v):
        forms = [
            "tf.tanh({0})",
            "tf.sin({0})",
            "0.5 * {0} + 0.25",
            "{0} / (1 + {0} * {0})",
            "tf.sigmoid({0})",
        ]
        forms += ["tf.zeros_like({0}) - {0}", "{0} + tf.fill(tf.shape({0}), tf.constant(0.5, dtype))"]
        return self.let(self.rng.choice(forms).format(v.name), v.shape)

    def combine(self, v):
        other = self.fitted(self.rng.choice(self.live), v.shape)
        return self.let(f"{v.name} {self.rng.choice('+-*')} {other.name}", v.shape)

    def read_input(self, v):
        kind = self.rng.randrange(3)
        if kind == 0:
            return self.let(f"{v.name} + {self.given('steps', *v.shape).name}[t]", v.shape)
        if kind == 1:
            return self.let(f"{v.name} + {self.given(*v.shape, 'steps').name}[..., t]", v.shape)
        return self.let(f"{v.name} * {self.given().name}", v.shape)

    def rearrange(self, v):
        rank = len(v.shape)
        order, axis = self.rng.sample(range(rank), rank), self.rng.randint(0, rank)
        if rank > 2 or self.rng.random() < 0.4:
            return self.let(f"tf.transpose({v.name}, {order})", [v.shape[each] for each in order])
        if self.rng.random() < 0.5:
            return self.let(f"tf.stack([{v.name}, -{v.name}], {axis})", (*v.shape[:axis], 2, *v.shape[axis:]))
        wider = Value("", (*v.shape[:axis], 1, *v.shape[axis:]))
        return self.let(
            f"tf.reshape({v.name}, {wider.dims().replace('n', self.rng.choice(['n', '-1']))})", wider.shape
        )

    def within_row(self, v):
        if not v.others:
            return self.elementwise(v)
        axis = self.rng.choice(v.others)
        size, front = v.shape[axis], ":, " * axis
        forms = [
            (f"{v.name}[{front}{size - 1}]", v.without(axis)),
            (f"{v.name}[{front}t % {size}]", v.without(axis)),
            (f"tf.reduce_sum({v.name}, {axis})", v.without(axis)),
            (f"tf.unstack({v.name}, axis={axis})[0]", v.without(axis)),
            (f"tf.cumsum({v.name}, {axis})", v.shape),
            (f"tf.roll({v.name}, 1, {axis})", v.shape),
            (f"tf.nn.softmax({v.name}, {axis})", v.shape),
            (f"tf.concat([{v.name}[{front}1:], {v.name}[{front}:1]], {axis})", v.shape),
            (f"{v.name} - tf.reduce_min({v.name}, {axis}, keepdims=True)", v.shape),
        ]
        return self.let(*self.rng.choice(forms))

    def product(self, v):
        if not v.others:
            return self.combine(v)
        self.reorders = True
        axis, size = self.rng.choice(v.others), self.rng.choice([2, 3, 32])
        weights, letters = self.given(v.shape[axis], size), "abcd"[: len(v.shape)]
        shape = (*v.shape[:axis], size, *v.shape[axis + 1 :])
        if axis == len(v.shape) - 1:
            return self.let(f"{v.name} @ {weights.name} / {v.shape[axis]}", shape)
        equation = f"{letters},{letters[axis]}z->{letters.replace(letters[axis], 'z')}"
        return self.let(f"tf.einsum('{equation}', {v.name}, {weights.name}) / {v.shape[axis]}", shape)

    def solve(self, v):
        self.reorders = True
        m = self.let(f"tf.tanh({self.fitted(v, ('n', 2, 2)).name})", ("n", 2, 2))
        square = f"{m.name} @ tf.transpose({m.name}, [0, 2, 1]) + tf.eye(2, dtype=dtype)"
        form = self.rng.choice(["tf.linalg.solve({}, {})", "tf.linalg.cholesky({})", "tf.linalg.inv({})"])
        return self.let(form.format(square, m.name), m.shape)

    def draw(self, v):
        kind = self.rng.choice(["uniform", "normal"])
        # The kernel takes the C library's logarithm and sine for doubles.
        self.reorders |= (kind, self.dtype) == ("normal", "float64")
        return self.let(
            f"{v.name} + tf.random.stateless_{kind}({v.dims()}, [{self.count}, t], dtype=dtype)", v.shape
        )

    def look_up(self, v):
        """Some of these fail, in a few rows and at different steps."""
        places = self.given("steps", *v.shape, limit=6 if self.rng.random() < 0.7 else -6)
        return self.let(f"{v.name} + tf.gather({self.given(6).name}, {places.name}[t])", v.shape)

    def nested(self, v):
        result, outer = self.let(v.name, v.shape), list(self.live)
        self.emit(self.rng.choice(["if t % 3 == 1:", "for _ in tf.range(3):", "for _ in tf.range(t % 3):"]))
        self.depth += 1
        self.assign(result, self.compute(result, 2))
        self.depth, self.live = self.depth - 1, outer
        return result

    def settle(self, v):
        """Each row halves its value for its own number of steps. Some still change when finished."""
        result, left = self.let(v.name, v.shape), self.let(f"{self.given(*v.shape, limit=5).name}", v.shape)
        self.emit(f"while tf.reduce_any({left.name} > 0):")
        masked = f"tf.where({left.name} > 0, 0.5 * {result.name}, {result.name})"
        self.emit(f"    {result.name} = {self.rng.choice([masked, masked, f'0.5 * {result.name}'])}")
        self.emit(f"    {left.name} = tf.where({left.name} > 0, {left.name} - 1, {left.name})")
        return result

    def mix(self, v):
        self.mixes = self.reorders = True
        front = ":, " * v.axis
        forms = [
            "tf.roll({0}, 1, {1})",
            "{0} - tf.reduce_mean({0}, {1}, keepdims=True)",
            "{0} - tf.reduce_max({0})",
            "tf.cumsum({0}, {1}) / 300",
            "tf.reverse({0}, [{1}])",
            f"{{0}} + {{0}}[{front}:1]",
            "tf.gather({0}, tf.range(n) // 2, axis={1})",
            "tf.reshape(tf.reverse(tf.reshape({0}, [-1]), [0]), {2})",
        ]
        return self.let(self.rng.choice(forms).format(v.name, v.axis, v.dims()), v.shape)

    def compute(self, v, length):
        kinds = [self.elementwise, self.combine, self.read_input, self.rearrange, self.within_row] * 3
        kinds += [self.product, self.product, self.draw, self.look_up, self.solve]
        kinds += [self.nested] * (self.depth < 4) + [self.settle] * (not self.has_gradient)
        for _ in range(length):
            kind = self.mix if not self.mixes and self.rng.random() < 0.02 else self.rng.choice(kinds)
            self.live.append(v := kind(v))
        return v

    def assign(self, variable, value):
        self.emit(f"{variable.name} = tf.tanh({self.fitted(value, variable.shape).name})")
        self.emit(f"{variable.name}.set_shape({self.static(variable.shape)})")

    def size_of(self, size):
        return {"n": self.rows, "steps": max(self.steps, 1)}.get(size, size)

    def static(self, shape):
        return [self.size_of(size) if self.is_static or isinstance(size, int) else None for size in shape]

    def write_gradient(self, watch):
        """Ends the tape, which starts at that line."""
        watched = ", ".join(name for name, (_, limit) in self.inputs.items() if limit is None)
        self.lines.insert(watch, "    " * self.depth + f"tape.watch([{watched}])")
        self.emit("loss = tf.add_n([tf.reduce_sum(tf.sin(each)) for each in results])")
        self.depth -= 1
        self.emit(f"results += tape.gradient(loss, [{watched}], unconnected_gradients='zero')")

    def write_function(self):
        rng = self.rng
        starts = [self.given(*self.new_shape()) for _ in range(rng.randint(1, 3))]
        self.inputs["steps"] = (), "steps"
        first = f"{starts[0].name}.shape" if self.is_static else f"tf.shape({starts[0].name})"
        self.emit(f"dtype, n = tf.{self.dtype}, {first}[{starts[0].axis}]")
        if self.is_static and rng.random() < 0.7:
            self.emit(f"steps = {self.steps}")
        if self.has_gradient:
            self.emit("with tf.GradientTape() as tape:")
            self.depth += 1
            watch = len(self.lines)
        self.live = list(state := [self.let(start.name, start.shape) for start in starts])
        kept, kind = (
            rng.choice(state),
            rng.choice(["forwards", "forwards", "backwards", "gaps", "grows", "none"]),
        )
        size = {"gaps": "size=2 * steps", "grows": "size=0, dynamic_size=True"}.get(kind, "size=steps")
        declared = f", element_shape={self.static(kept.shape)}" * (rng.random() < 0.5)
        self.emit(f"kept = tf.TensorArray(dtype, {size}{declared})")
        self.emit("total, losses = tf.ones([], dtype), tf.TensorArray(dtype, size=steps)")
        self.emit("for t in tf.range(steps):")
        self.depth += 1
        for variable in state:
            self.assign(variable, self.compute(variable, rng.randint(1, 4)))
        results = [variable.name for variable in state]
        if kind != "none":
            index = {"backwards": "steps - 1 - t", "gaps": "2 * t"}.get(kind, "t")
            self.emit(f"kept = kept.write({index}, {kept.name})")
            results.append("kept.stack()")
        if kind == "forwards" and rng.random() < 0.4:
            self.assign(kept, self.let(f"{kept.name} + kept.read(t // 2)", kept.shape))
        if rng.random() < 0.25:
            self.reorders = True
            self.emit(
                f"total += 0.5 * tf.reduce_{rng.choice(['sum', 'mean'])}({state[0].name} * {state[0].name})"
            )
            self.emit(f"losses = losses.write(t, tf.reduce_mean(tf.square({state[-1].name})))")
            results += ["total", "losses.stack()"][: rng.randint(1, 2)]
        self.depth -= 1
        self.emit(f"results = [{', '.join(results)}]")
        if self.has_gradient:
            self.write_gradient(watch)
        self.emit("return [tf.convert_to_tensor(each) for each in results]")

    def arguments(self):
        rng, values = np.random.default_rng(self.count), []
        for shape, limit in self.inputs.values():
            shape = [self.size_of(size) for size in shape]
            if limit is None:
                values.append(rng.uniform(-1, 1, shape).astype(self.dtype))
            elif limit == "steps":
                values.append(np.int32(self.steps))
            else:
                values.append(places := rng.integers(0, abs(limit), shape, np.int32))
                places.flat[rng.integers(0, places.size, 3 * (limit < 0))] = [-7, 99, 70][: 3 * (limit < 0)]
        return [tf.constant(value) for value in values]

    def function(self, decorator):
        # AutoGraph needs the source of what it converts.
        name, scope = f"<batch {hash(self.source)}>", {"tf": tf, "__name__": "batch"}
        linecache.cache[name] = len(self.source), None, self.source.splitlines(keepends=True), name
        exec(compile(self.source, name, "exec"), scope)
        dtypes = [self.dtype if limit is None else tf.int32 for _, limit in self.inputs.values()]
        shapes = [self.static(shape) for shape, _ in self.inputs.values()]
        return decorator(scope["program"], input_signature=list(map(tf.TensorSpec, shapes, dtypes)))


def outcome(function, arguments):
    try:
        return function(*arguments)
    except tf.errors.InvalidArgumentError as error:
        return error.message


def assert_alike(got, want, tolerance):
    if isinstance(got, str) or isinstance(want, str):
        assert got == want
    else:
        assert_same(got, want, tolerance)


def check(seed):
    """Returns what became of the program's loop."""
    program = Program(seed)
    arguments, tolerance = program.arguments(), 3e-3 if program.dtype == "float32" else 1e-9
    try:
        reference = outcome(program.function(tf.function), arguments)
    except (ValueError, TypeError):
        return "not traced"
    with mock.patch.dict(os.environ, TENSORSPOOL_SPLIT_ROWS="0"):
        function = program.function(compiled)
        whole = outcome(function, arguments)
        assert "split along" not in str(function.explain(*arguments))
    # Equal functions share their code for as long as one of them lives.
    del function
    gc.collect()
    function = program.function(compiled)
    outcomes = []
    try:
        for threads in (1, 2, 7):
            tensorspool.set_thread_count(threads)
            outcomes.append(outcome(function, arguments))
    finally:
        tensorspool.set_thread_count(0)
    for other in outcomes[1:]:
        assert_alike(other, outcomes[0], 0)
    assert_alike(outcomes[0], whole, tolerance if program.reorders else 0)
    assert isinstance(whole, str) == isinstance(reference, str)
    if not isinstance(whole, str):
        assert_same(outcomes[0], reference, tolerance)
    report = str(function.explain(*arguments))
    assert "switched off" not in report
    how = "lanes" if "SIMD lanes," in report else "tiles" if "split along" in report else "whole"
    return how + ", failing" * isinstance(whole, str) + ", mixed" * program.mixes


def main(check, kind=Program):
    counts = collections.Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        try:
            counts[check(seed)] += 1
        except Exception as error:
            counts["WRONG"] += 1
            print(f"seed {seed}: {error!r:.1500}\n{kind(seed).source}", flush=True)
    print(dict(counts))
    sys.exit(counts["WRONG"] > 0)


if __name__ == "__main__":
    main(check)
