"""What is in force between `enable()` and `disable()`: which request goes with each call of a function."""

import dataclasses
import functools
import itertools
import json
import threading
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import _core, _profile, _threads
from .._settings import Options
from . import _export, _hooks, _inlinable, _library, _xla_replacement
from ._hooks import AtomicFunction, Tensors
from ._inlined_places import InlinedPlaces

_markers = itertools.count(1)


def adopt(options: Options) -> Callable[[], None]:
    """Returns what undoes it."""
    uninstall = _hooks.install(_adoption_for(options).begin())

    def undo() -> None:
        uninstall()
        _core.set_policies(None, None)

    return undo


def _policy(options: Options, calls: int) -> _core.Policy:
    policy = _core.Policy()
    policy.calls = _core.Policy.ENDLESS if options.wait else calls
    # The cost model is of a CPU.
    policy.forces, policy.fallback = options.wait or options.gpu is not None, options.fallback
    policy.options = json.dumps(options.for_compiler())
    policy.host = _hooks.host() or policy.host
    return policy


@dataclasses.dataclass(frozen=True)
class _Part:
    name: str
    graph: bytes
    places: InlinedPlaces


class _Version:
    """One of the ways in which TensorFlow has prepared a function. Without a policy it is the usual one."""

    def __init__(self, function: AtomicFunction, policy: _core.Policy | None, reasons: list[str]) -> None:
        signature = function.cached_definition.signature
        names = [argument.name for argument in signature.input_arg]
        self._request = _core.Request(policy, (names, len(signature.output_arg)))
        number = next(_markers)
        self._mark, suffix = _hooks.marker(number) if policy else b"", f"_inlinable_{number}"
        definitions = _hooks.definitions_of(function) if policy and _hooks.prefers_cpu() else []
        self._copies = _inlinable.copy_without_choices(function, definitions, suffix)
        self._suffix = suffix if self._copies else ""
        self._name = function.graph.name
        self._known_reasons = self._reasons = reasons
        self._parts: list[_Part] | None = None
        #: After so many calls, compiling is worth its time.
        self.calls_to_pay = 0

    def call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        try:
            return _hooks.call_marked(function, args, self._suffix, self._mark, self._request)
        finally:
            if self._parts is None:
                self._hear_outcome(function)
            _profile.note_left(self._name, self._reasons)

    def _hear_outcome(self, function: AtomicFunction) -> None:
        if (outcome := self._request.outcome) is None:
            self._reasons = self._known_reasons or ["it is too small to optimise, or Grappler is turned off"]
            self._parts = []
            return
        self.calls_to_pay, self._reasons = outcome.calls_to_pay, self._known_reasons or outcome.reasons
        if self.calls_to_pay:
            later = f"it has no loop, so it is compiled after {self.calls_to_pay:,} calls"
            self._reasons = self._reasons or [f"{later}. wait=True does it at once"]
        places = InlinedPlaces([_export.trace_of(each) for each in _hooks.family_of(function)])
        self._parts = [_Part(self._name, graph, places) for graph in outcome.parts]
        for part in self._parts:
            _profile.remember(part)


class _Adopted:
    """Does not keep the function alive, so each call brings it along."""

    def __init__(self, function: AtomicFunction, options: Options, seeding: object) -> None:
        self._options = options
        #: The seeding under which it may have run while `enable()` was off.
        self.has_run_under = [seeding] if _hooks.may_have_run(function) else []
        definitions = _hooks.definitions_of(function)
        nodes = [node for definition in definitions for node in definition.node_def]
        self._has_state = any(map(_keeps_state, nodes))
        self._is_placed = any(node.device for node in nodes)
        self._replacement, self._reasons = _xla_replacement.find(function, definitions, options)
        self._lock = threading.Lock()
        self._main: _Version | None = None
        self._shared: _Version | None = None
        self._calls = 0

    def call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        if self._replacement is not None:
            return self._replacement.call_flat(*args)
        if self._has_state:
            return self._pin(function, args)
        # Only the main thread's calls are counted: the order of the others' may differ from run to run.
        if threading.current_thread() is not threading.main_thread():
            with self._lock:
                self._shared = self._shared or self._version(function, None, _core.Policy.USUAL_CALLS)
            return self._shared.call(function, args)
        if self._main is None or 0 < self._main.calls_to_pay <= self._calls:
            self._main = self._version(function, args, _core.Policy.ENDLESS if self._main else 0)
        self._calls += 1
        return self._main.call(function, args)

    def _version(self, function: AtomicFunction, args: Tensors | None, calls: int) -> _Version:
        policy = _policy(self._options, calls)
        policy.is_eager = True
        policy.moves_loops = not (self._is_placed or _hooks.is_placed())
        for index, traced in enumerate(function.graph.inputs):
            shape = getattr(args[index], "shape", None) if args and index < len(args) else None
            is_numbers = traced.dtype not in (tf.resource, tf.variant) and isinstance(shape, tf.TensorShape)
            elements = [(each["dtype"], each["shape"]) for each in _export.elements_of(traced)]
            policy.add_argument(_export.dimensions(shape) if is_numbers else None, elements)
        return _Version(function, policy, self._reasons)

    def _pin(self, function: AtomicFunction, args: Tensors) -> Tensors:
        """Another version would begin its random numbers again. So the first to run keeps the function, even
        past `disable()`, until the next `tf.random.set_seed`."""
        with self._lock:
            if "call_flat" not in vars(function):
                if self.has_run_under and self.has_run_under[0] is _hooks.seeding():
                    reason = "it drew seeded random numbers before enable(). Call enable() first"
                    version = _Version(function, None, [reason])
                else:
                    is_main = threading.current_thread() is threading.main_thread()
                    version = self._version(function, args if is_main else None, _core.Policy.USUAL_CALLS)
                function.call_flat = functools.partial(
                    _call_pinned, weakref.ref(function), version, _hooks.seeding()
                )
        return function.call_flat(*args)


def _call_pinned(
    reference: Callable[[], Any], version: _Version, seeding: object, *args: tf.Tensor
) -> Tensors:
    function = reference()
    if seeding is not _hooks.seeding():
        vars(function).pop("call_flat", None)
    elif tf.executing_eagerly():
        return version.call(function, args)
    return type(function).call_flat(function, *args)


def _keeps_state(node: Any) -> bool:
    """Whether its kernel has a place in a sequence of random numbers, or owns a resource."""
    attributes = node.attr
    return "shared_name" in attributes or any(
        seed in attributes and attributes[seed].i for seed in ("seed", "seed2")
    )


class _Adoption:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._functions: weakref.WeakKeyDictionary[AtomicFunction, _Adopted] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        self._first_seeding: object = None

    def begin(self) -> Callable[[AtomicFunction, Tensors], Tensors]:
        _threads.follow_settings()
        self._set_policies()
        with self._lock:
            self._first_seeding = _hooks.seeding()
            for adopted in list(self._functions.values()):
                adopted.has_run_under = [self._first_seeding]
        return self._call

    def _set_policies(self) -> None:
        datasets = _policy(self._options, 0) if self._options.datasets else None
        _core.set_policies(_policy(self._options, _core.Policy.USUAL_CALLS), datasets)

    def _call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        if (adopted := self._functions.get(function)) is None:
            with self._lock:
                if (adopted := self._functions.get(function)) is None:
                    _library.follow_tensorflow()
                    self._set_policies()  # The process may have joined a cluster.
                    adopted = self._functions[function] = _Adopted(
                        function, self._options, self._first_seeding
                    )
        return adopted.call(function, args)


#: TensorFlow keeps each version of a function, so another `enable()` with the same options finds them again.
_adoption_for = functools.cache(_Adoption)
