"""Finds the user's line for a node of a graph in which TensorFlow has inlined calls and control flow."""

import functools

import tensorflow as tf

from ._places import Origin, Place, Places


class InlinedPlaces:
    def __init__(self, traces: list[tf.Graph | None]) -> None:
        self._traces = {str(index): trace for index, trace in enumerate(traces) if trace is not None}

    @functools.cached_property
    def _owners(self) -> dict[str, str]:
        return {
            op.name: key for key, trace in reversed(self._traces.items()) for op in trace.get_operations()
        }

    def find(self, origin: Origin) -> Place | None:
        """Inlining puts the caller's name in front of a node's own. A loop's nodes come after the loop's."""
        op, node, _ = origin
        scopes = node.partition("/LoopCond")[0].split("/")
        names = ("/".join(scopes[start:]) for start in range(len(scopes)))
        name = next((name for name in names if name in self._owners), None)
        return None if name is None else Places(self._traces).find((op, name, self._owners[name]))
