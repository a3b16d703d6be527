"""One statement with an index or a shape that is found to be bad only when the program runs."""

from .support import Argument


def plant_fault(b):
    dtype, size = b.choice(b.dtypes), max(2, b.dimension())
    x = b.operand(dtype, [size, min(b.dimension(), 8)])
    # In a loop, only the last step is out of range.
    counter, trips = b.counters[-1] if b.counters else (0, 1)
    beyond = f"({b.hidden(size - trips + 1)} + {counter})" if trips <= size else b.hidden(size)
    outside = b.choice([beyond, beyond, b.hidden(-size - 1), b.hidden(2**31 - 1)])
    longer = f"tf.concat([{x}, {x}], 0)[:{b.hidden(size + 1)}]"
    array = f"tf.TensorArray(tf.{dtype}, {size}).unstack({x})"
    text = b.choice(
        [
            f"{x}[{outside}]",
            f"tf.gather({x}, {outside})",
            f"tf.gather({x}, [0, {b.hidden(-1)}])",
            f"tf.gather_nd({x}, [[{outside}, 0]])",
            f"tf.slice({x}, [{beyond}, 0], [1, -1])",
            f"tf.tensor_scatter_nd_update({x}, [[{outside}]], {x}[:1])",
            f"{array}.read({outside})",
            f"{array}.read({b.hidden(-1)})",
            f"{array}.gather([0, {outside}])",
            f"{array}.write({outside}, {x}[0]).stack()",
            f"tf.TensorArray(tf.{dtype}, 2, infer_shape=False).write(0, {x}).write(1, {longer}).stack()",
            f"tf.TensorArray(tf.{dtype}, 1, element_shape={list(x.shape)}).write(0, {longer}).stack()",
            f"tf.TensorArray(tf.{dtype}, {b.hidden(-2)}, element_shape=[]).stack()",
            f"{x} + {longer}",
            f"tf.where({longer} > 0, {x}, -{x})",
            f"tf.stack([{x}, {longer}])",
            f"tf.concat([{x}, {longer}], 1)",
            f"tf.matmul({x}, {longer}, transpose_a=True)",
            f"tf.reshape({longer}, {list(x.shape)})",
            f"tf.ensure_shape({longer}, {list(x.shape)})",
            f"tf.broadcast_to({longer}, {list(x.shape)})",
            f"tf.range({size}) // {b.hidden(0)}",
        ]
    )
    # An op whose result is unused need not run, so this one's goes to a variable.
    b.add(f"{b.declare(Argument('float32', [], signature='variable'))}.assign(digest({text}))")
