"""`enable(replace_xla=True)`. Grappler never sees what XLA must compile, so that is compiled whole."""

from collections.abc import Hashable

from tensorflow.core.framework.function_pb2 import FunctionDef

from .. import _core
from .._settings import Options, Settings
from . import _hooks
from ._hooks import AtomicFunction
from ._program import Program


class _Quiet(Settings):
    """Nobody asked for this function to be compiled, so nobody is warned of how that went."""

    def is_news(self, subject: Hashable) -> bool:
        return False


def find(
    function: AtomicFunction, definitions: list[FunctionDef], options: Options
) -> tuple[Program | None, list[str]]:
    """What to call in place of the function, or why XLA keeps it. Neither, if it does not ask for XLA."""
    if not any("_XlaMustCompile" in each.attr and each.attr["_XlaMustCompile"].b for each in definitions):
        return None, []
    ops = {node.op for each in definitions for node in each.node_def}
    if not options.replace_xla:
        obstacle = "Pass replace_xla=True, or jit_compile=False"
    elif not ops.isdisjoint(_core.supported_ops()["Random"]):
        obstacle = "XLA generates other random numbers. Pass jit_compile=False"
    elif not _hooks.prefers_cpu():
        obstacle = "It runs on an accelerator. Pass jit_compile=False"
    elif not options.wait and ops.isdisjoint({"While", "StatelessWhile"}):
        obstacle = "It has no loop. wait=True or --wait compiles it anyway"
    else:
        program = Program(
            _hooks.twin_of(function),
            _Quiet(fallback=options.fallback, compiler_options=options.for_compiler()),
        )
        try:
            left = {op for op, _, _ in program.executable().facts.host_ops if "Iterator" not in op}
        except Exception as error:  # TensorFlow can run it, whatever kept us from compiling it.
            obstacle = " ".join(str(getattr(error, "message", error)).split())
        else:
            if not left:
                return program, []
            obstacle = f"These of its ops are not compiled: {', '.join(sorted(left))}"
    return None, [f"it has jit_compile=True. {obstacle}"]
