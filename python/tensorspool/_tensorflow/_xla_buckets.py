"""Pads the axes of arguments whose sizes keep changing, so that many lengths share one program."""

from ._xla_values import LEAST_ROWS, Argument, ArgumentKind

#: So many sets of shapes get programs of their own, which are faster.
_EXACT_SHAPES = 2


class Buckets:
    def __init__(self) -> None:
        self._exact: list[tuple[Argument, ...]] = []
        #: An argument and an axis of it.
        self._varying: set[tuple[int, int]] = set()

    def widen(self, arguments: tuple[Argument, ...]) -> tuple[Argument, ...] | None:
        """The arguments with padding, or None to compile for these."""
        for earlier in self._exact[:1]:
            for index, (old, new) in enumerate(zip(earlier, arguments, strict=True)):
                if new.kind == ArgumentKind.TENSOR:
                    pairs = enumerate(zip(old.shape or (), new.shape or (), strict=False))
                    self._varying.update((index, axis) for axis, (before, now) in pairs if before != now)
        if arguments not in self._exact and len(self._exact) < _EXACT_SHAPES:
            self._exact.append(arguments)
        if arguments in self._exact:
            return None
        # Axes of equal size share a number, which saves the program from comparing them.
        numbers: dict[int, int] = {}
        padded = tuple(self._widen(index, argument, numbers) for index, argument in enumerate(arguments))
        return padded if numbers else None

    def _widen(self, index: int, argument: Argument, numbers: dict[int, int]) -> Argument:
        if argument.kind != ArgumentKind.TENSOR:
            return argument
        shape, form = [], []
        for axis, size in enumerate(argument.shape or ()):
            # An axis of size 0 or 1 is special to many ops.
            if (index, axis) in self._varying and size > 1:
                bound = max(LEAST_ROWS, 1 << (size - 1).bit_length())
                form += [numbers.setdefault(size, len(numbers)), bound // 2 + 1 if bound > LEAST_ROWS else 2]
                size = bound
            else:
                form += [-1, size]
            shape.append(size)
        return (
            argument._replace(shape=tuple(shape), form=tuple(form))
            if max(form[::2], default=-1) >= 0
            else argument
        )
