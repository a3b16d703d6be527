"""Whole programs: sequences of statements, with loops, branches and tapes around more of them."""

import math
from dataclasses import replace

from . import other_types, stateful_ops
from .builder import MOST_ELEMENTS, Builder
from .faults import plant_fault
from .program import Array, Program, Value
from .tensor_ops import MOVES, OPS


class Generator(Builder):
    def __init__(self, seed, with_fault, callbacks):
        super().__init__(seed)
        self.fault_in = self.randint(1, 12) if with_fault else -1
        self.array_share, self.variable_share = self.choice([0.05, 0.2, 0.5]), self.choice([0, 0, 0.1, 0.15])
        sharing = self.choice(["none", "callbacks", "threads"])
        self.calls_back = callbacks and sharing == "callbacks"
        self.has_threads = sharing == "threads" and not with_fault

    def sequence(self, length):
        """Adds statements, and returns the values that they define and nothing uses."""
        known = set(self.values)
        for _ in range(length):
            self.statement()
        return [x for x in self.values if x not in known and x.name not in self.used]

    def statement(self):
        self.fault_in -= 1
        if self.fault_in == 0:
            plant_fault(self)
        elif self.depth < 3 - self.differentiate and self.chance([0.2, 0.12, 0.05][self.depth]):
            self.choice([self.loop] * 5 + [self.branch] * 3 + [self.tape])()
        elif self.chance(self.variable_share):
            (stateful_ops.tally_statement if self.has_threads else stateful_ops.variable_statement)(self)
        elif self.chance(self.array_share):
            (stateful_ops.uneven_array if self.chance(0.06) else stateful_ops.array_statement)(self)
        else:
            self.tensor_statement(self.value())

    def tensor_statement(self, x):
        if x.is_other:
            ops = MOVES + [other_types.statement] * 2 * len(MOVES)
        else:
            ops = OPS + [other_types.enter] * (len(OPS) // 2 if self.other_type else 0)
        while self.choice(ops)(self, x) is None:
            pass

    def state(self):
        """Some tensors and arrays for a loop or a branch to replace."""
        tensors = [self.value() for _ in range(self.randint(1, 2))]
        arrays = [a for a in self.arrays[-3:] if self.chance(0.7)]
        # Values of one type can change places, and an array's element can outlive the version it came from.
        models = [*tensors, *tensors[:1], *(a.element for a in arrays)]
        twins = [self.operand(x.dtype, x.shape) for x in models if self.chance(0.3)]
        return tensors + twins + arrays + [a for a in arrays if self.chance(0.15)]

    def enter(self, item):
        """Brings a new name for a value like `item` into scope."""
        self.used.add(item.name)
        item = replace(item, name=self.name("s"))
        (self.arrays if isinstance(item, Array) else self.values).append(item)
        return item

    def successor(self, item):
        """What a block hands on in place of `item`."""
        if isinstance(item, Value):
            return self.like(item)
        versions = [a for a in self.arrays if a.element is item.element]
        array = self.choice(versions) if self.chance(0.25) else versions[-1]
        return stateful_ops.update_array(self, array) if self.chance(0.7) else array

    def promises(self, state):
        return [stateful_ops.promised(self, x) if isinstance(x, Value) else x for x in state]

    def loop(self):
        trips, counter, body = self.choice([0, 1, 2, 3, 3, 4, 5, 9]), self.name("i"), self.name("body")
        uneven = self.counters and self.chance(0.3)
        count = (
            f"tf.minimum({self.counters[-1][0]}, {trips})"
            if uneven
            else self.choice([str, self.hidden])(trips)
        )
        jumps = self.chance(0.3 if self.tapes else 0.06)
        state = self.state()
        promises = self.promises(state)
        with self.block(""):
            inner = [self.enter(item) for item in promises]
            self.counters.append((counter, trips))
            unused = self.sequence(self.randint(2, 9))
            results = [self.successor(item) for item in inner]
            results[:0] = [f"tf.equal({self.index(4)}, 2)"] * jumps
            self.counters.pop()
            # What the state does not depend on is recorded at every step.
            records = {self.name("r"): x for x in unused if x.name not in self.used and x.rank < 4}
            self.add(
                f"return {listed([*results, *(f'{r}.write({counter}, {x})' for r, x in records.items())])}"
            )
        self.statements[-1].text = f"def {body}({counter}, {listed([*inner, *records])}):"
        arrays = [
            self.record(x, trips, count if not uneven else trips, uneven or jumps) for x in records.values()
        ]
        outer = [self.enter(item) for item in promises]
        start = f"jumping_loop({count}, {self.number(self.randint(2, 4))}" if jumps else f"loop({count}"
        self.add(f"{listed([*outer, *records])} = {start}, {body}, {listed([*state, *arrays])})")
        for name, x in records.items():
            if trips:
                self.define(f"{name}.stack()", x, shape=[trips, *x.shape])

    def record(self, x, trips, size, may_skip):
        shape = list(x.shape) if may_skip or self.chance(0.3) else None
        grows = not may_skip and not self.tapes and self.chance(0.3)
        return f"tf.TensorArray(tf.{x.dtype}, {0 if grows else size}, {grows}, element_shape={shape})"

    def branch(self):
        count = self.choice([2, 2, 2, 3])
        selector, names = self.index(count), [self.name("branch") for _ in range(count)]
        promises = self.promises(self.state())
        for name in names:
            with self.block(f"def {name}():"):
                unused = self.sequence(self.randint(0, 4))
                results = [self.successor(item) for item in promises]
                digests = [f"digest({x})" for x in unused if x.name not in self.used]
                self.add(f"return {listed(results)} {' + '.join(['tf.constant(0.0)', *digests])}")
        if count == 2:
            text = f"tf.cond(tf.equal({selector}, 0), {listed(names)})"
        else:
            text = f"tf.switch_case(tf.convert_to_tensor({selector}), [{listed(names)}])"
        outer = [self.enter(item) for item in [*promises, Value("", "float32", (), 40, False)]]
        self.add(f"{listed(outer)} = {text}")

    def tape(self):
        x = self.value()
        if not x.is_float:
            return
        tape, loss = self.name("tape"), self.name("loss")
        self.tapes += 1
        with self.block(f"with tf.GradientTape() as {tape}:"):
            self.add(f"{tape}.watch({x})")
            self.values = [x]
            # Arrays made outside may grow, and the tape has not seen them made.
            self.arrays = []
            digests = [f"digest({y})" for y in self.sequence(self.randint(1, 5))]
            self.add(f"{loss} = {' + '.join([f'digest(tf.sin({x}))', *digests])}")
        self.tapes -= 1
        self.define(f"as_dense({tape}.gradient({loss}, {x}), {x})", x, bound=100, exact=False)

    def program(self):
        results = [x.name for x in self.sequence(self.randint(4, 9 if self.differentiate else 16))]
        results += [x.name for x in self.values if self.chance(0.1)] or [self.value().name]
        arrays = [a for a in self.arrays if a.name not in self.used or self.chance(0.1)]
        results += [f"{a}.stack()" for a in arrays if math.prod(a.element.shape) <= MOST_ELEMENTS]
        results += [
            f"serialized(sparse(tf.cast(tf.stop_gradient({x}), tf.float32), {list(x.shape)}))"
            for x in self.values
            if x.exact and x.rank and not x.is_other and self.chance(0.03)
        ]
        return Program(self.arguments, self.statements, results, self.differentiate)


def listed(items):
    return " ".join(f"{item}," for item in items)


def generate(seed, with_fault=False, callbacks=True):
    return Generator(seed, with_fault, callbacks).program()
