"""Random loops whose tensors have several independent axes, with `device="cuda"`.

`python -m random_grids FIRST COUNT` checks that many against `tf.function`. A value has any of the axes, in
any order. Some loops end by a test of their values, so their arrays and tapes have no bound.
"""

import random

import random_batches
import random_batches_on_gpu
import tensorflow as tf
from random_batches import Value


class Program(random_batches.Program):
    """In a shape, "a", "b" and "c" are the axes."""

    def __init__(self, seed):
        rng = random.Random(-seed)
        self.sizes = {
            axis: rng.choice([2, 3, 4, 5, 8, 16, 17, 20]) for axis in "abc"[: rng.choice([2, 2, 3])]
        }
        super().__init__(seed)

    def size_of(self, size):
        return self.sizes.get(size) or super().size_of(size)

    def some_axes(self, least=0):
        return tuple(self.rng.sample(list(self.sizes), self.rng.randint(least, len(self.sizes))))

    def fitted(self, value, shape):
        """Averages over the axes that `shape` lacks, and leaves a unit axis for each that the value lacks."""
        if extra := [position for position, axis in enumerate(value.shape) if axis not in shape]:
            kept = [axis for axis in value.shape if axis in shape]
            value = self.let(f"tf.reduce_mean({value.name}, {extra})", kept)
        order = [value.shape.index(axis) for axis in shape if axis in value.shape]
        name = value.name if order == sorted(order) else f"tf.transpose({value.name}, {order})"
        if not order or len(order) == len(shape):
            return name
        if self.rng.random() < 0.5:
            return f"{name}[{', '.join(':' if axis in value.shape else 'None' for axis in shape)}]"
        return f"tf.reshape({name}, [{', '.join(axis if axis in value.shape else '1' for axis in shape)}])"

    def term(self, shape):
        """Something new, with some of those axes."""
        own = Value("", tuple(axis for axis in self.some_axes() if axis in shape))
        draws = self.rng.choice(["uniform", "normal"])
        forms = [
            lambda: self.given(*own.shape).name,
            lambda: f"tf.sigmoid({self.given(*own.shape).name})",
            lambda: f"{self.given('steps', *own.shape).name}[t % max_steps]",
            lambda: f"tf.random.stateless_{draws}({own.dims()}, [{self.count}, t], dtype=dtype)",
            lambda: f"tf.fill({own.dims()}, tf.cast(t, dtype) / 9)",
            lambda: f"tf.gather({self.given(6).name}, {self.given(*own.shape, limit=6).name} * t % 6)",
        ]
        if len(own.shape) == 1:
            forms.append(lambda: f"tf.cast(tf.range({own.shape[0]}) + t, dtype) / 30")
        return self.let(self.rng.choice(forms)(), own.shape)

    def step(self, state):
        value = state
        for _ in range(self.rng.randint(1, 4)):
            inside = [other for other in self.live if set(other.shape) <= set(state.shape)]
            other = self.rng.choice(self.live if self.rng.random() < 0.08 else inside)
            other = other if self.rng.random() < 0.4 else self.term(state.shape)
            formula = self.rng.choice(["{} + 0.5 * {}", "{} * tf.cos({})", "tf.sin({} + {})"])
            value = self.let(formula.format(value.name, self.fitted(other, state.shape)), state.shape)
            self.live.append(value)
        if not self.has_gradient and self.rng.random() < 0.15:
            self.emit(f"while tf.reduce_any({value.name} > 0.2):")
            self.emit(f"    {value.name} = tf.where({value.name} > 0.2, {value.name} / 2, {value.name})")
        self.emit(f"{state.name} = tf.tanh({value.name})")
        self.emit(f"{state.name}.set_shape({self.static(state.shape)})")

    def write_function(self):
        rng = self.rng
        starts = [self.given(*self.some_axes(least)) for least in [len(self.sizes), 1][: rng.randint(1, 2)]]
        self.inputs["steps"] = (), "steps"
        for position, axis in enumerate(starts[0].shape):
            self.emit(f"{axis} = {self.sizes[axis] if self.is_static else f'tf.shape(x0)[{position}]'}")
        self.emit(f"dtype, max_steps = tf.{self.dtype}, {max(self.steps, 1)}")
        self.emit("with tf.GradientTape() as tape:" if self.has_gradient else "if True:")
        self.depth += 1
        watch = len(self.lines)
        self.live = list(states := [self.let(start.name, start.shape) for start in starts])
        kept, summed, is_open = self.some_axes(), self.some_axes(), rng.random() < 0.4
        size = "0, dynamic_size=True" if is_open or rng.random() < 0.2 else "steps"
        self.emit(f"kept = tf.TensorArray(dtype, {size}, element_shape={self.static(kept)})")
        self.emit(f"total = tf.ones({Value('', summed).dims()}, dtype)")
        self.emit("t, clock = 0, tf.zeros([], dtype)")
        self.emit("while clock < tf.cast(steps, dtype):" if is_open else "for t in tf.range(steps):")
        self.depth += 1
        for state in states:
            self.step(state)
        squares = self.let(f"tf.square({states[0].name})", states[0].shape)
        self.emit(f"kept = kept.write(t, {self.fitted(squares, kept)})")
        self.emit(f"total += {self.fitted(squares, summed)}")
        self.emit("t, clock = t + 1, clock + 0.75" * is_open)
        self.depth -= 1
        others = rng.sample(["kept.stack()", "total", "tf.exp(-kept.stack())"], rng.randint(0, 2))
        self.emit(f"results = [{', '.join([state.name for state in states] + others)}]")
        if self.has_gradient:
            self.write_gradient(watch)
        else:
            self.depth -= 1
        self.emit("return [tf.convert_to_tensor(each) for each in results]")


def check(seed):
    # With this pass, TensorFlow 2.21 returns empty tensors for one of these programs in a hundred.
    tf.config.optimizer.set_experimental_options({"dependency_optimization": False})
    try:
        return random_batches_on_gpu.check(seed, Program)
    finally:
        tf.config.optimizer.set_experimental_options({"dependency_optimization": True})


if __name__ == "__main__":
    random_batches.main(check, Program)
