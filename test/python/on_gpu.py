"""What the tests of `device="cuda"` share. They run on whichever NVIDIA driver the process finds."""

import collections
import contextlib
import ctypes

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled

from tensorspool import _core


def _has_gpu():
    try:
        _core.open_gpu(0)
    except _core.Error:
        return False
    return True


HAS_GPU = _has_gpu()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs NVIDIA's driver, or a simulator of it")


@contextlib.contextmanager
def activity():
    """At the end, it holds the launches and the bytes copied within the block."""
    counts, before = collections.Counter(), _core.gpu_activity()
    try:
        yield counts
    finally:
        counts.update({key: value - before[key] for key, value in _core.gpu_activity().items()})


def check(fn, *args, how, launches=1, tolerance=1e-5, **options):
    """`how` is what `explain` must say of a kernel. The launches are those of a second call."""
    function = compiled(fn, device="cuda", **options)
    want = tf.function(fn, **options)(*args)
    assert how in str(function.explain(*args))
    assert_same(function(*args), want, tolerance)
    with activity() as counts:
        assert_same(function(*args), want, tolerance)
    assert (counts["launches"], counts["given_up"]) == (launches, 0), counts
    return counts


class _ManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


class ForeignArray:
    """An array that another library has put on the GPU. It is never freed."""

    def __init__(self, values, offset=0, device=0):
        """`values` lie densely in memory, in any order of their axes."""
        driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxPushCurrent_v2(context) == 0
        assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(values.nbytes + offset + 1)) == 0
        start, data = ctypes.c_uint64(address.value + offset), values.tobytes("A")
        assert driver.cuMemcpyHtoD_v2(start, data, ctypes.c_size_t(len(data))) == 0
        assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
        dims = ctypes.c_int64 * values.ndim
        self._tensor = _ManagedTensor(
            address,
            (2, device),
            values.ndim,
            ({"i": 0, "u": 1, "f": 2}[values.dtype.kind], 8 * values.itemsize, 1, 0),
            dims(*values.shape),
            dims(*np.floor_divide(values.strides, values.itemsize, dtype=int, casting="unsafe")),
            offset,
        )

    def __dlpack_device__(self):
        return tuple(self._tensor.device)

    def __dlpack__(self):
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self._tensor), b"dltensor", None)
