"""Compiled code inside a graph of TensorFlow's.

The graph calls a function, as it would for a nested `tf.function`, so that gradients and the order of effects
work as they do there. That function's body is the op that runs the compiled code. A saved model or a
frozen graph gets the traced body under the same name, and so needs no tensorspool.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, graph_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import auto_control_deps, c_api_util, convert_to_constants, func_graph, ops
from tensorflow.python.framework import auto_control_deps_utils as effects
from tensorflow.python.ops import handle_data_util
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.saved_model import save_context

from . import _call_op
from ._export import Source

Emit = Callable[[list[tf.Tensor]], list[tf.Tensor]]
#: Warns that TensorFlow runs the function, for this reason, or raises if it may not.
GiveUp = Callable[[str], object]


class Embedded(atomic_function.AtomicFunction):
    def __init__(
        self,
        body: atomic_function.AtomicFunction,
        plain: atomic_function.AtomicFunction,
        source: Source,
        gradient: Callable[[], Any],
        give_up: GiveUp,
    ) -> None:
        children = [*body.children, *plain.children]
        super().__init__(
            body.name, body._bound_context, plain.function_type, children, plain.call_options, body.graph
        )
        self.plain, self.source, self.gradient, self.give_up = plain, source, gradient, give_up

    @property
    def graph(self) -> func_graph.FuncGraph:
        return self.plain.graph if save_context.in_save_context() else self._cached_graph

    @property
    def cached_definition(self) -> function_pb2.FunctionDef:
        return self.traced_definition() if save_context.in_save_context() else super().cached_definition

    def traced_definition(self) -> function_pb2.FunctionDef:
        definition = self.plain.definition
        definition.signature.name = self.name
        return definition

    @property
    def _c_func(self) -> c_api_util.ScopedTFFunction:
        if not save_context.in_save_context():
            return super()._c_func
        function = pywrap_tf_session.TF_FunctionImportFunctionDef(self.cached_definition.SerializeToString())
        return c_api_util.ScopedTFFunction(function, self.name)


#: By the graph of its body, for vectorization, which is handed an op of that graph.
_embedded: weakref.WeakValueDictionary[int, Embedded] = weakref.WeakValueDictionary()


def embed(
    plain: atomic_function.AtomicFunction,
    source: Source,
    emit: Emit,
    gradient: Callable[[], Any],
    give_up: GiveUp,
) -> Embedded:
    with ops.init_scope(), tf.device(None), ops.colocate_with(None, ignore_existing=True):
        graph = func_graph.FuncGraph(f"__compiled_{source.name}_{ops.uid()}")
        with graph.as_default(), auto_control_deps.AutomaticControlDependencies() as order:
            graph.inputs = [_placeholder_like(tensor) for tensor in plain.graph.inputs[: len(source.feeds)]]
            outputs = list(emit(graph.inputs))
            for output, passed in source.passed_through.items():
                outputs.insert(output, graph.inputs[passed])
            for output in outputs:
                # A token that is copied to another device no longer keeps its value alive.
                with tf.device("/device:CPU:0" if output.dtype == tf.variant else ""):
                    graph.outputs.append(order.mark_as_return(output))
        graph.control_outputs.extend(order.ops_which_must_run)
        read_only = effects.get_read_only_resource_input_indices_graph(plain.graph)
        for operation in graph.get_operations():
            if operation.type in _call_op.NAMES:
                ops.set_int_list_attr(operation, effects.READ_ONLY_RESOURCE_INPUTS_ATTR, read_only)
        body = atomic_function.from_func_graph(graph.name, graph, {}, plain.function_type)
    _let_callers_be_frozen()
    _embedded[id(graph)] = embedded = Embedded(body, plain, source, gradient, give_up)
    return embedded


@functools.cache
def _let_callers_be_frozen() -> None:
    """Freezing, which TFLiteConverter does too, begins by inlining the functions that a graph calls."""
    inline = convert_to_constants._run_inline_graph_optimization

    @functools.wraps(inline)
    def inline_traces(func: Any, *args: Any, **kwargs: Any) -> graph_pb2.GraphDef:
        graph = func.graph
        embedded = {name: each for name, each in graph._functions.items() if isinstance(each, Embedded)}
        if not embedded:
            return inline(func, *args, **kwargs)
        traced = graph.as_graph_def()
        for definition in traced.library.function:
            if definition.signature.name in embedded:
                definition.CopyFrom(embedded[definition.signature.name].traced_definition())
        graph.as_graph_def = lambda: traced
        try:
            return inline(func, *args, **kwargs)
        finally:
            del graph.as_graph_def

    convert_to_constants._run_inline_graph_optimization = inline_traces


def _placeholder_like(tensor: tf.Tensor) -> tf.Tensor:
    placeholder = tf.compat.v1.placeholder(tensor.dtype, tensor.shape)
    handle_data_util.copy_handle_data(tensor, placeholder)
    return placeholder


def _vectorize(call: pfor._PforInput) -> list[pfor.WrappedTensor]:
    """For `tf.vectorized_map` and `tape.jacobian`: a loop over the compiled function."""
    function = _embedded[id(call.op.graph)]
    specs, gradient = function.source.fetch_specs, function.gradient()
    varying = [*specs, *(each.t for each in call.inputs if each.is_stacked)]
    if gradient is None or any(value.dtype in (tf.variant, tf.resource) for value in varying):
        function.give_up("under tf.vectorized_map its arrays differ for each example. Use tf.map_fn")
        return _fetched(function, _vectorize_trace(function.plain, call))

    def step(index: tf.Tensor) -> list[tf.Tensor]:
        inputs = [each.t[index] if each.is_stacked else each.t for each in call.inputs]
        gradients = {"PartitionedCall": gradient, "StatefulPartitionedCall": gradient}
        with ops.get_default_graph()._override_gradient_function(gradients):
            return _fetched(function, function.call_flat(*inputs))

    results = tf.map_fn(step, tf.range(call.pfor.loop_len_vector[0]), fn_output_signature=specs)
    return [pfor.wrap(result, is_stacked=True) for result in results]


def _vectorize_trace(
    plain: atomic_function.AtomicFunction, call: pfor._PforInput
) -> list[pfor.WrappedTensor]:
    """Vectorized lists have a layout of TensorFlow's own, so only it can run a function that has them."""
    outer = call.pfor
    converter = pfor.PFor(
        loop_var=outer.loop_var,
        loop_len=outer.loop_len_vector[0],
        pfor_ops=plain.graph.get_operations(),
        fallback_to_while_loop=outer.fallback_to_while_loop,
        all_indices=outer.all_indices,
        all_indices_partitioned=outer.all_indices_partitioned,
        pfor_config=outer.pfor_config,
    )
    return pfor._convert_function_call(plain, converter, call.inputs)


def _fetched(function: Embedded, outputs: list[Any]) -> list[Any]:
    return [output for index, output in enumerate(outputs) if index not in function.source.passed_through]


for _op in _call_op.NAMES:
    pfor.RegisterPFor(_op)(_vectorize)
