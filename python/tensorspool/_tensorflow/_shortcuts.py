"""The short path of an eager call: from arguments like those of an earlier call straight to compiled code."""

import functools
import inspect
import types
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.function.polymorphism.function_type import FunctionType, sanitize_arg_name
from tensorflow.core.function.trace_type import default_types
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import eager_function_run, function_type_utils
from tensorflow.python.framework import composite_tensor, ops
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.profiler import trace

from .. import _core
from .._settings import Settings
from . import _arrays
from ._concrete import ConcreteFunction
from ._export import dimensions

Tensors = list[tf.Tensor]
#: What tells traces apart in a value, and a structure of its tensors.
Expansion = tuple[Hashable, Any]

_LITERALS = int | float | str | bytes | None
_no_tape = pywrap_tfe.TFE_Py_TapeSetIsEmpty
# TensorFlow 2.19 has a flag in place of the function.
_is_profiling = trace.enabled if callable(trace.enabled) else lambda: trace.enabled


def is_plain_eager_call() -> bool:
    """Whether nothing but its arguments bears on what a call does."""
    return (
        context.executing_eagerly()
        and _no_tape()
        and not _is_profiling()  # The long way shows in tf.profiler.
        and not eager_function_run.RUN_FUNCTIONS_EAGERLY
        and not ops.get_default_graph()._distribution_strategy_stack
    )


def expand(settings: Settings, value: Any) -> Expansion | None:
    """Tells `_core.call_key` about a value that is not a tensor, a literal or a built-in container."""
    kind = value.__class__  # What `TensorArray.write` returns only pretends to be an array.
    if kind is tf.TensorArray:
        value = _arrays.pack_one(value, settings)
        kind = _arrays.Packed
    expander = _expander(kind)
    return expander(value) if expander else None


@functools.lru_cache(256)
def _expander(kind: Any) -> Callable[[Any], Expansion | None] | None:
    if kind is np.ndarray or issubclass(kind, np.number | np.bool_):
        return lambda array: (None, _from_numpy(array)) if array.dtype.kind in "biufc" else None
    if kind is _arrays.Packed:
        return lambda packed: (packed._type_spec._serialize(), packed.flow)
    if kind is resource_variable_ops.ResourceVariable:
        return lambda variable: ((variable.dtype, variable.shape, variable.trainable), variable.handle)
    if kind in (tf.RaggedTensor, tf.SparseTensor):
        return lambda value: (value._type_spec, tf.nest.flatten(value, expand_composites=True))
    if kind is OrderedDict:
        return lambda mapping: (None, dict(mapping))
    protocols = "__tf_tracing_type__", "__tf_flatten__", "__attrs_attrs__", "__array__", "__dlpack__"
    if any(hasattr(kind, name) for name in protocols):
        return None
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda fields: (kind, tuple(fields))
    is_container = issubclass(kind, list | tuple | Mapping | composite_tensor.CompositeTensor)
    if (
        kind.__eq__ is object.__eq__
        and kind.__hash__ is object.__hash__
        and kind.__weakrefoffset__
        and not is_container
    ):
        return lambda value: None if hasattr(value, "__wrapped__") else (weakref.ref(value), None)
    return None


def _from_numpy(array: np.ndarray | np.generic) -> tf.Tensor:
    context.ensure_initialized()  # This may be the first tensor of the process.
    return ops.EagerTensor(np.array(array, order="C"), "", None)


class Parameters(NamedTuple):
    """Those of the decorated function."""

    function_type: FunctionType
    defaults: dict[str, Any]
    #: Then one trace serves all the shapes that it admits.
    have_signature: bool

    def bind(self, args: Any, kwargs: Any) -> inspect.BoundArguments:
        """Adds the defaults, and converts to the signature."""
        return function_type_utils.canonicalize_function_inputs(
            args, kwargs, self.function_type, self.defaults
        )

    def omitted(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """The defaults that a call leaves in force."""
        given = self.function_type.bind(*args, **{sanitize_arg_name(name): None for name in kwargs}).arguments
        return {name: value for name, value in self.defaults.items() if name not in given}


class Shortcut:
    """Calls one concrete function, given the tensors that `_core.call_key` found."""

    def __init__(
        self, function: ConcreteFunction, tensors: Tensors, inputs: Tensors, checks_shapes: bool
    ) -> None:
        positions = {id(tensor): index for index, tensor in enumerate(tensors)}
        # The rest are defaults, or Python values that a signature has converted, and the same at each call.
        self._fixed = [tensor for tensor in inputs if id(tensor) not in positions]
        positions |= {id(tensor): len(tensors) + index for index, tensor in enumerate(self._fixed)}
        order = [positions[id(tensor)] for tensor in inputs]
        self._order = None if order == list(range(len(positions))) else order

        self.shapes = None
        if checks_shapes:
            shapes = [tf.TensorShape(None)] * len(positions)
            for position, placeholder in zip(order, function.inputs, strict=False):
                shapes[position] = shapes[position].merge_with(placeholder.shape)
            self.shapes = _core.Shapes([dimensions(shape) for shape in shapes[: len(tensors)]])

        self._function = function
        deferred = any(callable(capture) for capture in function._captured_inputs)
        self._captures = None if deferred else function.captured_inputs
        self.program = function._inference_function
        self.pack = _packer(function.function_type.output)

    def __call__(self, tensors: Tensors) -> Any:
        return self.pack(iter(self.program.run(self.inputs(tensors))))

    def inputs(self, tensors: Tensors) -> Tensors:
        """Those of the program. Takes over the list."""
        tensors += self._fixed
        if self._order is not None:
            tensors = [tensors[position] for position in self._order]
        tensors += self._function.captured_inputs if self._captures is None else self._captures
        return tensors


def learn(
    function: ConcreteFunction, arguments: Any, parameters: Parameters, settings: Settings
) -> Shortcut | None:
    """Sees where TensorFlow puts each tensor of the packed arguments.

    None if it passes anything that a later call with the same key could change.
    """
    args, kwargs = _arrays.replace(arguments, (np.ndarray, np.number, np.bool_), _from_numpy)
    _, tensors = _core.call_key(args, kwargs, functools.partial(expand, settings), False)
    omitted = parameters.omitted(args, kwargs)
    if tensors is None or not all(map(_never_changes, omitted.values())):
        return None
    # A default must not be taken for an argument that happens to be the same tensor.
    defaults = _arrays.replace(omitted, (ops.EagerTensor,), tf.identity)
    try:
        bound = parameters._replace(defaults=defaults).bind(args, kwargs)
        inputs = function.function_type.unpack_inputs(
            function_type_utils.canonicalize_function_inputs(bound.args, bound.kwargs, function.function_type)
        )
    except TypeError:  # A signature converts a NumPy array of another dtype, but no tensor.
        return None
    if parameters.have_signature:  # It makes new tensors of lists, variables and objects.
        leaves = tf.nest.flatten((args, kwargs), expand_composites=True)
        tensors_or_objects = [leaf for leaf in leaves if not isinstance(leaf, _LITERALS)]
    else:
        tensors_or_objects = tensors
    if not Counter(map(id, tensors_or_objects)) <= Counter(map(id, inputs)):
        return None
    return Shortcut(function, tensors, inputs, parameters.have_signature)


def _never_changes(default: Any) -> bool:
    if type(default) is tuple:
        return all(map(_never_changes, default))
    return isinstance(default, _LITERALS | ops.EagerTensor | tf.DType | types.FunctionType)


def _packer(kind: tf.types.experimental.TraceType) -> Callable[[Iterator[tf.Tensor]], Any]:
    """`kind.from_tensors`, but quick for tensors and sequences of them."""
    if type(kind) is tf.TensorSpec and kind.dtype not in (tf.resource, tf.variant):
        return next
    if type(kind) is default_types.List:
        pack_tuple = _packer(kind.components_tuple)
        return lambda tensors: list(pack_tuple(tensors))
    if type(kind) is default_types.Tuple:
        parts = [_packer(component) for component in kind.components]
        return lambda tensors: tuple([part(tensors) for part in parts])
    return kind.from_tensors
