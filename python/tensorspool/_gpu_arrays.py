"""Arrays on an NVIDIA GPU, which pass to and from other libraries by DLPack."""

from typing import Any

import numpy as np

from . import _core

#: DLPack's number for that kind of device.
_CUDA = 2


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA


def borrow(array: Any) -> _core.ForeignArray:
    return _core.ForeignArray(array.__dlpack__())


def copy_to_host(array: _core.ForeignArray, dtype: Any) -> np.ndarray:
    return _core.copy_from_gpu(array, dtype, np.empty)


class GpuArray:
    """A result that has stayed on the GPU. Any library's `from_dlpack` takes it without a copy."""

    def __init__(self, exporter: Any, shape: list[int], dtype: np.dtype) -> None:
        self._exporter = exporter
        self.shape = tuple(shape)
        self.dtype = dtype

    def __dlpack__(self, *, stream: Any = None, **options: Any) -> Any:
        """The array is complete, so no stream need wait for it."""
        return self._exporter.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._exporter.__dlpack_device__()

    def numpy(self) -> np.ndarray:
        """A copy in the host's memory."""
        return copy_to_host(borrow(self), self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An array on the GPU becomes a NumPy array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<tensorspool array {self.dtype} {list(self.shape)} on cuda:{self.__dlpack_device__()[1]}>"
