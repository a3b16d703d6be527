"""The option `device`, and what a process sees of the GPU: its data, its memory, Ctrl-C and forks."""

import concurrent.futures
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, normal, run_python
from on_gpu import HAS_GPU, ForeignArray, activity, needs_gpu

import tensorspool


def decay(x, steps):
    for _ in tf.range(steps):
        x = x - tf.tanh(x) / 8
    return x


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def serve(x, steps):
        return {"end": decay(x, steps), "start": x, "rows": tf.shape(x)[0], "name": tf.constant("decay")}

    folder = tmp_path_factory.mktemp("decay")
    signature = [tf.TensorSpec([None, 3], name="x"), tf.TensorSpec([], tf.int32, name="steps")]
    tf.saved_model.save(tf.Module(), str(folder), tf.function(serve, input_signature=signature))
    return folder


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0 ", "CUDA", 0, None])
def test_an_unknown_device_is_refused(device):
    for use in (lambda: compiled(decay, device=device), lambda: tensorspool.enable(device=device)):
        with pytest.raises(ValueError, match='must be "cpu", "cuda" or "cuda:N"'):
            use()


def test_the_xla_back_end_takes_no_device():
    with pytest.raises(ValueError, match="takes no device"):
        tensorspool.function(decay, backend="xla", device="cuda")


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_a_gpu_the_error_says_so(saved):
    with pytest.raises(tf.errors.FailedPreconditionError, match="needs .*NVIDIA"):
        compiled(decay, device="cuda")(normal(0, 4), 2)
    with pytest.raises(RuntimeError, match="needs .*NVIDIA"):
        tensorspool.load(saved, device="cuda")


@needs_gpu
class TestOnGpu:
    def test_a_gpu_that_is_not_there(self, saved):
        with pytest.raises(RuntimeError, match='There is no device "cuda:999"'):
            tensorspool.load(saved, device="cuda:999")

    def test_host_arrays_are_copied_in_and_out(self, saved):
        x, model = normal(0, 50, 3).numpy(), tensorspool.load(saved, device="cuda")
        with activity() as counts:
            results = model(x=x, steps=4)
        assert_same(results, tensorspool.load(saved)(x=x, steps=4))
        assert (counts["launches"], counts["to_device"], counts["to_host"]) == (1, x.nbytes + 4, x.nbytes)

    @pytest.mark.parametrize("offset", [0, 4])
    def test_arrays_on_the_gpu_stay_there(self, saved, offset):
        model = tensorspool.load(saved, device="cuda")
        for rows in (50, 70):
            x = normal(0, rows, 3).numpy()
            with activity() as counts:
                once = model(x=ForeignArray(x, offset), steps=4)
                twice = model(x=once["end"], steps=ForeignArray(np.array(3, np.int32)))
            assert counts["launches"] == 2
            assert max(counts["to_device"], counts["to_host"]) <= 16
            assert twice["end"].__dlpack_device__() == (2, 0)
            assert (twice["end"].shape, twice["end"].dtype) == (x.shape, np.float32)
            assert_same(np.asarray(twice["end"]), decay(x, 7).numpy())
            assert_same(once["start"].numpy(), x, 0)
            assert (twice["rows"].numpy(), twice["name"]) == (rows, b"decay")

    @pytest.mark.parametrize(
        ("values", "device", "message"),
        [
            (np.ones([5, 3]), 0, "must have dtype float32"),
            (np.ones([3, 5], np.float32).T, 0, "row-major"),
            (np.ones([5, 4], np.float32), 0, "must have shape"),
            (np.ones([5, 3], np.float32), 1, 'is on "cuda:1"'),
        ],
    )
    def test_an_unsuitable_array_is_refused(self, saved, values, device, message):
        with pytest.raises(ValueError, match=message):
            tensorspool.load(saved, device="cuda")(x=ForeignArray(values, device=device), steps=1)

    def test_a_function_keeps_arrays_on_the_gpu(self):
        rate = tf.Variable(2.0)

        def twice(state, steps, label="decay"):
            return {"end": decay(state["x"] * rate, steps), "rest": [tf.constant(label), state["x"], None]}

        function = compiled(twice, device="cuda")
        for rows in (5000, 5000, 7000):
            x = normal(rows, rows, 3).numpy()
            with activity() as counts:
                once = function({"x": ForeignArray(x)}, 4)
                again = function({"x": once["end"]}, ForeignArray(np.array(3, np.int32)))
            assert max(counts["to_device"], counts["to_host"]) <= 16
            assert again["end"].__dlpack_device__() == (2, 0)
            assert_same(again["end"].numpy(), decay(2 * decay(2 * x, 4), 3).numpy())
            assert_same(once["rest"][1].numpy(), x, 0)
            assert (once["rest"][0].numpy(), once["rest"][2]) == (b"decay", None)

    def test_under_a_tape_such_arrays_pass_through_the_host(self):
        rate, x = tf.Variable(2.0), normal(0, 50, 3)

        def gradient(function, x):
            with tf.GradientTape() as tape:
                end = function(x, rate)
            return end, tape.gradient(end, rate)

        def scaled(x, rate):
            return decay(x * rate, 4)

        got = gradient(compiled(scaled, device="cuda"), ForeignArray(x.numpy()))
        assert_same(got, gradient(scaled, x), 1e-4)

    def test_in_an_outer_graph_such_arrays_are_constants(self):
        function, x = compiled(decay, device="cuda"), normal(0, 51, 3)
        array = ForeignArray(x.numpy())
        assert_same(tf.function(lambda: function(array, 4) + 1)(), decay(x, 4) + 1)
        assert_same(function(array, 4).numpy(), decay(x, 4).numpy())

    def test_a_function_refuses_a_transposed_array(self):
        with pytest.raises(tf.errors.InvalidArgumentError, match="row-major"):
            compiled(decay, device="cuda")(ForeignArray(np.ones([3, 5], np.float32).T), 1)

    def test_the_command_line(self, saved, tmp_path):
        np.savez(tmp_path / "in.npz", x=(x := normal(0, 9, 3).numpy()), steps=2)
        command = [
            sys.executable,
            "-m",
            "tensorspool",
            "run",
            saved,
            tmp_path / "in.npz",
            "-o",
            tmp_path / "out.npz",
        ]
        subprocess.run([*command, "--device", "cuda"], check=True)
        assert_same(np.load(tmp_path / "out.npz")["end"], decay(x, 2).numpy())
        refused = subprocess.run([*command, "--device", "cuda:999"], capture_output=True, text=True)
        assert (refused.returncode, "There is no device" in refused.stderr) == (1, True)

    def test_enable_and_an_outer_graph(self):
        x = normal(0, 200)
        want = tf.function(decay)(x, 5)
        with tensorspool.enable(wait=True, device="cuda"), activity() as counts:
            assert_same(tf.function(decay)(x, 5), want)
        assert counts["launches"] == 1
        inner = compiled(decay, device="cuda")
        with activity() as counts:
            assert_same(tf.function(lambda x: inner(x, 5) + 1)(x), want + 1)
        assert counts["launches"] == 1

    def test_calls_from_several_threads(self):
        function, inputs = compiled(decay, device="cuda"), [normal(seed, 300) for seed in range(16)]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert_same(list(pool.map(lambda x: function(x, 9), inputs)), [decay(x, 9) for x in inputs])

    def test_running_out_of_memory_leaves_the_function_usable(self):
        def history(x, steps):
            states = tf.TensorArray(tf.float32, size=steps)
            for step in tf.range(steps):
                x = tf.tanh(x)
                states = states.write(step, x)
            return states.stack()

        function, x = compiled(history, device="cuda"), normal(0, 4096)
        with pytest.raises(tf.errors.ResourceExhaustedError, match="on the GPU"):
            function(x, tf.constant(2**30))
        assert_same(function(x, tf.constant(3)), history(x, 3))

    def test_profile_tells_of_kernels_and_copies(self):
        function, x = compiled(decay, device="cuda"), normal(0, 1000)
        with tensorspool.profile() as profile:
            function(x, 3)
        assert "GPU: 1 kernel, 4,000 bytes copied to it and 4,000 from it" in str(profile)
        assert "a kernel on the GPU" in str(profile)

    def test_ctrl_c_and_a_fork(self, saved):
        script = """
            import os, signal, sys, threading
            import numpy as np
            import tensorspool

            model, x = tensorspool.load(sys.argv[1], device="cuda"), np.ones([8, 3], np.float32)
            first = model(x=x, steps=2)["end"]
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                model(x=x, steps=2**31 - 1)
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            if os.fork() == 0:
                try:
                    model(x=x, steps=2)
                except RuntimeError as error:
                    print(error, flush=True)
                sys.exit()
            assert os.wait()[1] == 0
            assert np.array_equal(model(x=x, steps=2)["end"], first)
        """
        printed = run_python(script, saved, timeout=120).stdout
        assert printed.startswith("interrupted\nThis process is a fork of one that has used the GPU")
