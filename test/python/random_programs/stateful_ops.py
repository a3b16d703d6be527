"""Statements on arrays and variables. Old versions of an array stay in scope, to be used again."""

import math
from dataclasses import replace

from .builder import LARGEST
from .program import Array
from .support import Argument


def promised(b, x):
    """A type for the values that a slot or a loop's state holds, of which x is one."""
    return replace(x, bound=LARGEST, exact=x.exact and (not x.is_float or b.chance(0.3)))


def new_version(b, text, like, **changes):
    array = replace(like, name=b.name("a"), **changes)
    b.add(f"{array} = {text}")
    b.arrays.append(array)
    return array


def create_array(b):
    x = b.value()
    # TensorFlow's gradients of growing arrays often fail.
    grows, size = b.chance(0.1 if b.tapes else 0.4), b.randint(1, 5)
    start = f"tf.TensorArray(tf.{x.dtype}, dynamic_size={grows}, size="
    if x.rank and x.shape[0] <= 40 and b.chance(0.4):
        like = Array("", promised(b, replace(x, shape=x.shape[1:])), x.shape[0], grows)
        return new_version(b, f"{start}{b.number(x.shape[0])}).unstack({x})", like)
    if math.prod(x.shape) > 2000 or x.rank > 3:
        return None
    like = Array("", promised(b, x), size, grows)
    if b.chance(0.5):
        return new_version(b, f"{start}{b.number(size)}, element_shape={list(x.shape)})", like)
    like.borrows_shape = True
    return new_version(b, f"{start}{b.number(0 if grows else size)}).write({size - 1}, {x})", like)


def update_array(b, a):
    kind = b.randrange(8)
    if kind == 0:
        count = b.randint(1, min(a.size, 3))
        rows = b.like(replace(a.element, shape=(count, *a.element.shape)))
        return new_version(b, f"{a}.scatter({b.indices(a.size, count, distinct=True)}, {rows})", a)
    x = b.like(a.element)
    if a.grows and kind < 5:
        return new_version(b, f"{a}.write({a}.size(){b.choice(['', '', '', ' + 1'])}, {x})", a)
    return new_version(b, f"{a}.write({b.index(a.size)}, {x})", a)


def read_array(b, a):
    x, kind = a.element, b.randrange(9)
    if kind == 0 and not a.borrows_shape:
        count = b.randint(1, min(a.size, 4))
        # TensorFlow's gradient is wrong for repeated indices.
        places = b.indices(a.size, count, distinct=b.tapes > 0)
        return b.define(f"{a}.gather({places})", x, shape=[count, *x.shape])
    if kind == 1:
        return b.define(f"tf.convert_to_tensor({a}.size())", x, dtype="int32", shape=[], bound=100)
    if kind == 2 and x.rank and not a.grows and not a.borrows_shape:
        return b.define(f"{a}.concat()", x, shape=[a.size * x.shape[0], *x.shape[1:]])
    if kind < 5:
        part = b.choice([f"[:{a.size}]", f"[-{a.size}:]"]) if a.grows else ""
        return b.define(f"{a}.stack(){part}", x, shape=[a.size, *x.shape])
    return b.define(f"{a}.read({f'{a}.size() - 1' if kind == 5 else b.index(a.size)})", x)


def array_statement(b):
    if not b.arrays or b.chance(0.15):
        return create_array(b)
    return b.choice([update_array, read_array])(b, b.pick(b.arrays))


def uneven_array(b):
    """Pieces of different lengths, joined again."""
    x = b.value()
    if x.rank:
        a, cut = b.name("u"), b.index(x.shape[0] + 1)
        b.add(f"{a} = tf.TensorArray(tf.{x.dtype}, 2, infer_shape=False)")
        if b.chance(0.5):
            b.add(f"{a} = {a}.write(1, {x}[:{cut}]).write(0, {x}[{cut}:])")
        else:
            b.add(f"{a} = {a}.split({x}, tf.stack([{cut}, {x.shape[0]} - ({cut})]))")
        joined = b.choice([f"{a}.concat()", f"tf.concat([{a}.read(1), {a}.read(0)], 0)"])
        b.define(f"tf.reshape({joined}, {list(x.shape)})", x)


def variable_statement(b):
    if not b.variables or b.chance(0.15):
        x = b.value()
        b.variables.append(promised(b, b.declare(Argument(x.dtype, list(x.shape), 1, signature="variable"))))
    w, kind = b.choice(b.variables), b.randrange(6)
    if b.calls_back and b.chance(0.4):
        b.define(f"exchange_in_callback({w}, {b.like(w)})", w)
    elif kind == 0:
        b.add(f"{w}.assign({b.like(w)})")
    elif kind == 1 and w.is_float and not w.exact:
        b.add(f"{w}.assign_add(tf.sin({b.like(w)}))")
    elif kind == 2 and w.rank:
        b.add(
            f"{w}.scatter_nd_update([[{b.index(w.shape[0])}]], {b.like(replace(w, shape=(1, *w.shape[1:])))})"
        )
    elif kind == 3 and w.rank:
        b.define(f"tf.gather({w}, {b.index(w.shape[0])})", w, shape=w.shape[1:])
    else:
        b.define(f"{w}.read_value()", w)


def tally_statement(b):
    """Adds to a variable that other threads add to as well."""
    if not b.variables:
        b.variables.append(b.declare(Argument("int32", [b.dimension()], signature="variable")))
    (w,) = b.variables
    if b.chance(0.5):
        b.add(f"{w}.assign_add(tf.fill({list(w.shape)}, tally({b.index(5)})))")
    else:
        b.add(f"{w}.scatter_add(tf.IndexedSlices([tally({b.index(5)})], [{b.index(w.shape[0])}]))")
