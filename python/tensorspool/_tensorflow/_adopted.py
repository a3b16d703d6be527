"""One graph function of somebody else's, whose calls go to compiled code where that is right and faster."""

import collections
import threading
import time
from collections.abc import Hashable
from typing import Any

import tensorflow as tf

from .. import _core, _profile
from .._core import Race
from .._enable import Options
from .._settings import Settings
from . import _hooks, _portable
from ._export import dimensions
from ._hooks import AtomicFunction, Tensors
from ._program import Program
from ._survey import Survey, survey

#: An op left to TensorFlow costs about as much as this many cost in its own executor.
_HOST_OP_COST = 10
#: Without a loop, a function must take this many calls and seconds before it is worth compiling.
_HOT_CALLS, _HOT_SECONDS = 20, 0.5
#: If its ops take longer than this on average, the time is in large kernels, which we would not speed up.
_LARGE_OP_SECONDS = 50e-6
_KEPT_CODES = 16
_BEING_TIMED, _NO_FASTER = _profile.RACE_REASONS
_BEGUN = "TensorFlow has begun its sequence of seeded random numbers"

_compiling = threading.Lock()


class Quiet(Settings):
    """Nobody asked for this function to be compiled, so nobody is warned of how that went."""

    def is_news(self, subject: Hashable) -> bool:
        return False


def refusal_of(found: Survey, options: Options) -> str | None:
    if found.asks_for_xla and not options.replace_xla:
        return "it has jit_compile=True"
    if found.asks_for_xla and found.draws:
        return "it has jit_compile=True, and XLA draws other random numbers"
    return found.obstacle


def reason_for(error: Exception) -> str:
    return " ".join(str(getattr(error, "message", error)).split()) or type(error).__name__


def _is_fetching(op: str) -> bool:
    return "Dataset" in op or "Iterator" in op


def _preparation_seconds(found: Survey) -> float:
    """More than TensorFlow spends on optimising the graph, in its first call."""
    return 0.2 + 0.002 * found.op_count


class Code:
    """What the traces of one program share. Libraries trace the same function anew for each use."""

    def __init__(self) -> None:
        self.is_ready = False
        self.refusal: str | None = None
        #: By the order of magnitude of the arguments.
        self.races: dict[int, Race] = collections.defaultdict(Race)
        #: With seeded draws there is one for all sizes, as its winner keeps the sequence.
        self.race_in_step = Race()
        self._machine_code: object = None

    def compile(self, program: Program, found: Survey) -> None:
        try:
            executable: Any = program.executable()
        except Exception as error:  # TensorFlow can run it, whatever kept us from compiling it.
            self.refusal = reason_for(error)
            return
        left = [op for op, _, _ in executable.facts.host_ops]
        if seeded := found.seeded_ops.intersection(left):
            self.refusal = f"its seeded {min(seeded)} op is not compiled"
        elif sum(not _is_fetching(op) for op in left) * _HOST_OP_COST > found.op_count:
            self.refusal = f"too many of its ops are not compiled: {', '.join(sorted(set(left)))}"
        else:
            # The executable would keep the trace alive, and with it the variables.
            self._machine_code = executable._function
            self.is_ready = True


class Codes:
    def __init__(self) -> None:
        self._recent: dict[str, Code] = {}
        self._lock = threading.Lock()

    def find(self, program: Program) -> tuple[Code, bool]:
        """Also says whether it is new, and so still to be compiled."""
        key = _portable.key_of(program.source)
        with self._lock:
            known = self._recent.pop(key, None)
            self._recent[key] = code = known or Code()
            if len(self._recent) > _KEPT_CODES:
                del self._recent[next(iter(self._recent))]
        return code, known is None


class _LongCall:
    """A call in TensorFlow, which is dropped if it takes long, and made again in compiled code."""

    def __init__(self, patience: float) -> None:
        self.cancellation = _hooks.CancellationManager()
        self.has_ended = threading.Event()
        self._deadline = time.perf_counter() + patience

    def allow(self, seconds: float) -> None:
        self._deadline += seconds

    def cancel_if_late(self) -> None:
        if not self.has_ended.wait(max(self._deadline - time.perf_counter(), 0)):
            self.cancellation.start_cancel()


class Adopted:
    """Does not keep the function alive, so each call brings it along."""

    def __init__(self, function: AtomicFunction, options: Options, codes: Codes) -> None:
        self._may_have_drawn = _hooks.may_have_run(function)
        self._seeding = _hooks.seeding()
        self._options, self._codes = options, codes
        self._name = function.graph.name
        self._survey = survey(function)
        self._refusal = refusal_of(self._survey, options)
        has_handles = any(
            spec.dtype in (tf.variant, tf.resource) for spec in function.function_type.flat_outputs
        )
        self._can_be_dropped = self._survey.is_repeatable and not has_handles
        self._can_run_in_step = (
            bool(self._survey.seeded_ops) and not self._survey.has_effects and not has_handles
        )
        self._code: Code | None = None
        self._program: Program
        self._lock = threading.Lock()
        self._calls = self._plain_calls = 0
        self._plain_seconds = 0.0
        #: The seeding under which compiled code has made seeded draws.
        self._drew_under: list[object] = []

    def holds_draws(self) -> bool:
        """Whether TensorFlow's kernels would repeat numbers that compiled code has drawn."""
        return bool(self._drew_under) and self._drew_under[0] is _hooks.seeding()

    def call(self, function: AtomicFunction, args: Tensors) -> Tensors:
        if self._refusal is not None:
            return self._leave(function, args, self._refusal)
        is_untimed = self._options.wait or _hooks.is_deterministic()
        is_fixed = is_untimed or bool(self._survey.seeded_ops)
        if not self._survey.ops_in_loops and (is_fixed or not (self._code or self._is_hot())):
            return self._watch(function, args)
        if self._survey.seeded_ops and self._may_have_drawn and self._seeding is _hooks.seeding():
            has_lost = self._code is not None and self._code.race_in_step.compiled_wins is False
            return self._leave(function, args, _NO_FASTER if has_lost else _BEGUN)
        inputs = [arg.handle if isinstance(arg, tf.Variable) else arg for arg in args]
        if not all(isinstance(tensor, _hooks.EagerTensor) for tensor in inputs):
            inputs = [tf.convert_to_tensor(tensor) for tensor in inputs]
        if obstacle := _hooks.obstacle_here(inputs):
            return self._leave(function, args, obstacle)
        is_new = self._code is None and self._prepare(function)
        if (code := self._code) is None:
            return self.call(function, args)
        runs_in_step = self._can_run_in_step and not is_untimed and not self.holds_draws()
        # A whole training loop may be the program's only call, and cannot be dropped midway.
        waits = (is_fixed and not runs_in_step) or self._survey.has_effects_in_loops
        if waits and not code.is_ready and code.refusal is None:
            code.compile(self._program, self._survey)
        long_call = self._compile_later(code) if is_new and not waits and not is_fixed else None
        if code.refusal is not None:
            return self._leave(function, args, code.refusal)
        if len(inputs) != self._input_count or not self._shapes.admit(inputs):
            return self._leave(function, args, "its arguments do not have the shapes that it was traced for")
        if runs_in_step and code.race_in_step.compiled_wins is None:
            return self._run_in_step(function, inputs, code)
        if runs_in_step and not code.race_in_step.compiled_wins:
            return self._leave(function, inputs, _NO_FASTER)
        if is_fixed:
            return self._run_compiled(function, inputs)
        return self._race(function, inputs, code, long_call)

    def _leave(self, function: AtomicFunction, args: Tensors, reason: str) -> Tensors:
        if self._survey.seeded_ops and not self.holds_draws():
            self._may_have_drawn, self._seeding = True, _hooks.seeding()
        _profile.note_left(self._name, reason)
        return _hooks.call_plain(function, *args)

    def _watch(self, function: AtomicFunction, args: Tensors) -> Tensors:
        start = time.perf_counter()
        results = self._leave(function, args, "it has no loop, and little to gain")
        if self._plain_calls:
            self._plain_seconds += time.perf_counter() - start
        self._plain_calls += 1
        return results

    def _is_hot(self) -> bool:
        calls, seconds, ops = self._plain_calls, self._plain_seconds, self._survey.op_count
        is_in_small_ops = seconds < calls * (ops + 10) * _LARGE_OP_SECONDS
        return calls >= _HOT_CALLS and seconds >= _HOT_SECONDS + 0.001 * ops and is_in_small_ops

    def _prepare(self, function: AtomicFunction) -> bool:
        """Finds the code, or a refusal. Says whether the code is still to be compiled."""
        with self._lock:
            if self._code is not None or self._refusal is not None:
                return False
            try:
                on_gpu = {} if self._options.gpu is None else {"gpu": self._options.gpu}
                settings = Quiet(fallback=self._options.fallback, compiler_options=on_gpu)
                self._program = Program(_hooks.twin_of(function), settings)
                self._input_count = len(function.cached_definition.signature.input_arg)
                shapes = [tensor.shape for tensor in function.graph.inputs[: self._input_count]]
                self._shapes = _core.Shapes([dimensions(shape) for shape in shapes])
                self._varying = [index for index, shape in enumerate(shapes) if not shape.is_fully_defined()]
                self._code, is_new = self._codes.find(self._program)
            except Exception as error:
                self._refusal = reason_for(error)
                return False
            return is_new

    def _compile_later(self, code: Code) -> _LongCall | None:
        found, program = self._survey, self._program
        long_call = _LongCall(1.5 * _preparation_seconds(found)) if self._can_be_dropped else None

        def work() -> None:
            with _compiling:
                code.compile(program, found)
            if long_call is not None and code.is_ready:
                long_call.cancel_if_late()

        threading.Thread(target=work, name="tensorspool compiler", daemon=True).start()
        return long_call

    def _limit_turn(self, race: Race) -> _LongCall | None:
        """TensorFlow need not finish a turn that it has lost."""
        if not self._can_be_dropped or (seconds := race.seconds_to_lose()) is None:
            return None
        long_call = _LongCall(seconds + _preparation_seconds(self._survey))
        threading.Thread(target=long_call.cancel_if_late, name="tensorspool timer", daemon=True).start()
        return long_call

    def _race(
        self, function: AtomicFunction, inputs: list[tf.Tensor], code: Code, long_call: _LongCall | None
    ) -> Tensors:
        race = code.races[sum(inputs[index]._num_elements() for index in self._varying).bit_length()]
        if race.compiled_wins is not None:
            if race.compiled_wins:
                return self._run_compiled(function, inputs)
            return self._leave(function, inputs, _NO_FASTER)
        self._calls += 1
        # A first call would cost TensorFlow more than its later ones.
        if not (code.is_ready and (self._calls == 1 or race.is_compiled_turn())):
            reason = _BEING_TIMED if code.is_ready else "it was being compiled"
            long_call = long_call or self._limit_turn(race)
            start, preparation = time.perf_counter(), _preparation_seconds(self._survey)
            try:
                results = self._run_plain(function, inputs, reason, long_call)
            except tf.errors.CancelledError:
                if long_call is None or not long_call.cancellation.is_cancelled:
                    raise
                race.bound_plain(time.perf_counter() - start - preparation, float("inf"))
            else:
                seconds = time.perf_counter() - start
                if self._plain_calls:
                    race.add_plain(seconds)
                else:
                    race.bound_plain(seconds - preparation, seconds)
                return results
            finally:
                self._plain_calls += 1
        start = time.perf_counter()
        results = self._run_compiled(function, inputs)
        race.add_compiled(time.perf_counter() - start)
        return results

    def _run_in_step(self, function: AtomicFunction, inputs: list[tf.Tensor], code: Code) -> Tensors:
        """Each side has its own seeded generator. Both make the call, so that either can go on from there."""
        race, was_ready = code.race_in_step, code.is_ready
        preparation = 0.0 if self._plain_calls else _preparation_seconds(self._survey)
        long_call, has_run = _LongCall(_preparation_seconds(self._survey)), threading.Event()
        ours: list[Tensors] = []

        def work() -> None:
            try:
                if not code.is_ready:
                    with _compiling:
                        code.compile(self._program, self._survey)
                if code.is_ready:
                    start = time.perf_counter()
                    ours.append(self._program.call_flat(*inputs))
                    race.add_compiled(seconds := time.perf_counter() - start)
            except Exception as error:  # TensorFlow has the last word.
                self._refusal = f"compiled code failed: {reason_for(error)}"
            finally:
                has_run.set()
            if ours and (limit := race.seconds_to_lose()) is not None:
                long_call.allow(limit + seconds)
                long_call.cancel_if_late()

        threading.Thread(target=work, name="tensorspool compiler", daemon=True).start()
        try:
            if was_ready:  # Side by side, neither would be timed well.
                has_run.wait()
            start = time.perf_counter()
            results = _hooks.call_until_cancelled(function, inputs, long_call.cancellation)
            seconds = time.perf_counter() - start
            has_run.wait()
        except BaseException as error:
            if not (isinstance(error, tf.errors.CancelledError) and long_call.cancellation.is_cancelled):
                self._refusal = "a call failed while it was being timed"
                raise
            race.bound_plain(float("inf"), float("inf"))
            self._drew_under = [_hooks.seeding()]
            return ours[0]
        finally:
            long_call.has_ended.set()
            self._plain_calls += 1
        race.bound_plain(seconds - preparation, seconds) if preparation else race.add_plain(seconds)
        _profile.note_left(self._name, _BEING_TIMED)
        return results

    def _run_plain(
        self, function: AtomicFunction, inputs: Tensors, reason: str, long_call: _LongCall | None
    ) -> Tensors:
        if long_call is None:
            return self._leave(function, inputs, reason)
        try:
            results = _hooks.call_until_cancelled(function, inputs, long_call.cancellation)
        finally:
            long_call.has_ended.set()
        _profile.note_left(self._name, reason)
        return results

    def _run_compiled(self, function: AtomicFunction, inputs: Tensors) -> Tensors:
        if self._survey.seeded_ops:
            self._drew_under = [_hooks.seeding()]
        try:
            return self._program.call_flat(*inputs)
        except tf.errors.OpError as error:
            refusal = f"compiled code failed: {reason_for(error)}"
            if not self._survey.is_repeatable:
                if isinstance(error, tf.errors.UnimplementedError | tf.errors.InternalError):
                    self._refusal = refusal
                raise
        # TensorFlow has the last word, and words its own error.
        results = self._leave(function, inputs, refusal)
        self._refusal = refusal
        return results
