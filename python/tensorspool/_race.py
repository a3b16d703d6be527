"""Finds out from a function's own calls whether compiled code runs it faster than TensorFlow does."""

import collections
import statistics

_MOST_TURNS = 7
#: TensorFlow's earlier calls may have shared the CPU with the compiler, so only a wide lead over them counts.
_WIDE_LEAD = 3
_CLEAR_LEAD = 1.5
_NARROW_LEAD = 1.05
#: In seconds. A longer call is timed well enough by two samples.
_SHORT_CALL = 0.05


class Race:
    """The two take turns, on calls of about the same size, until one is ahead."""

    def __init__(self) -> None:
        #: None until it is known.
        self.compiled_wins: bool | None = None
        self._compiled: collections.deque[float] = collections.deque(maxlen=_MOST_TURNS)
        self._plain: collections.deque[float] = collections.deque(maxlen=_MOST_TURNS)
        self._plain_turns = 0
        #: What is known of TensorFlow's time from a first call, which also optimises the graph.
        self._at_least, self._at_most = 0.0, float("inf")
        self._is_compiled_turn = True

    def is_compiled_turn(self) -> bool:
        return self._is_compiled_turn if self.compiled_wins is None else self.compiled_wins

    def seconds_to_lose(self) -> float | None:
        """A turn of TensorFlow's that lasts this long settles it. None if there is no use in a limit."""
        return _WIDE_LEAD * max(self._compiled) if self._compiled and not self._plain else None

    def bound_plain(self, at_least: float, at_most: float) -> None:
        self._at_least, self._at_most = at_least, at_most

    def add_plain(self, seconds: float) -> None:
        self._plain.append(seconds)
        self._plain_turns += bool(self._compiled)
        self._is_compiled_turn = True
        self._judge()

    def add_compiled(self, seconds: float) -> None:
        self._compiled.append(seconds)
        # The first call finds cold caches, so it gets another try before TensorFlow's turn.
        self._is_compiled_turn = len(self._compiled) == 1
        self._judge()

    def _judge(self) -> None:
        compiled, plain = list(self._compiled), list(self._plain)
        if self.compiled_wins is not None or not compiled:
            return
        ours = statistics.median_low(compiled)
        turns = min(len(compiled), self._plain_turns)
        at_least, at_most = [statistics.median_low(plain)] * 2 if plain else (self._at_least, self._at_most)
        if ours * _WIDE_LEAD <= at_least:
            self.compiled_wins = True
        elif len(compiled) >= (2 if ours > _SHORT_CALL else 3) and ours > at_most * _CLEAR_LEAD:
            self.compiled_wins = False
        elif turns >= 3:
            lead = _NARROW_LEAD if turns == _MOST_TURNS else _CLEAR_LEAD
            if ours * lead <= statistics.median_low(plain[-turns:]):
                self.compiled_wins = True
            elif turns == _MOST_TURNS:
                self.compiled_wins = False
