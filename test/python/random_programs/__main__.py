"""Compares many random programs with TensorFlow, and saves each one that fails. Exits with 1 if any did."""

import argparse
import collections
import gc
import multiprocessing
import os
import signal
import sys
import warnings
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TENSORSPOOL_GUARD_MEMORY", "1")
os.environ.setdefault("TENSORSPOOL_CACHE_DIR", "")

import tensorflow as tf

from .compare import Unusable, check
from .generate import generate
from .shrink import shrink

#: The XLA back end compiles some programs many times.
SECONDS_FOR_TENSORFLOW, SECONDS_FOR_US = 120, 600
#: A program has deadlocked once it uses no CPU for this long. A busy machine only makes it slow.
IDLE_SECONDS = 3
#: TensorFlow keeps some memory of every trace.
PROGRAMS_PER_PROCESS = 300


class Checker:
    """Checks programs in a child process, so that a crash or a hang is one more kind of failure."""

    def __init__(self, *options):
        self.options = options
        self.child = None
        self.is_our_turn = multiprocessing.RawValue("b")

    def begin_turn(self, ours=True):
        self.is_our_turn.value = ours
        signal.alarm(SECONDS_FOR_US if ours else SECONDS_FOR_TENSORFLOW)

    def serve(self, pipe):
        while True:
            source = pipe.recv()
            self.begin_turn(ours=False)
            try:
                pipe.send(check(source, *self.options, self.begin_turn) or "agreed")
            except Unusable as reason:
                pipe.send(f"unusable: {reason}")
            signal.alarm(0)

    def start(self):
        if self.child:
            self.child.kill()
            self.child.join()
        self.pipe, other_end = multiprocessing.Pipe()
        self.child = multiprocessing.get_context("fork").Process(
            target=self.serve, args=[other_end], daemon=True
        )
        self.child.start()
        other_end.close()
        self.served = 0

    def ticks_used(self):
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def wait(self):
        before = None
        while not self.pipe.poll(IDLE_SECONDS):
            now = self.ticks_used()
            if now == before:
                os.kill(self.child.pid, signal.SIGALRM)
            before = now

    def __call__(self, source):
        if not self.child or self.served == PROGRAMS_PER_PROCESS:
            self.start()
        self.served += 1
        self.pipe.send(source)
        self.wait()
        try:
            return self.pipe.recv()
        except EOFError:
            self.child.join()
            status, self.child = self.child.exitcode, None
            outcome = (
                f"{'hang' if status == -signal.SIGALRM else 'crash'}: the process ended with status {status}"
            )
            return outcome if self.is_our_turn.value else f"unusable: TensorFlow's {outcome}"


def kind(outcome):
    return outcome.partition(":")[0]


def main():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--backend", choices=["native", "xla"], default="native")
    parser.add_argument("--fault", action="store_true", help="plant a bad index or shape in each program")
    parser.add_argument("--unoptimised", action="store_true", help="run every op by its kernel")
    parser.add_argument("--in-graph", action="store_true", help="call from a graph, with one inter-op thread")
    parser.add_argument(
        "--shrink", action="store_true", help="make failing programs small before saving them"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("random_failures"), help="the folder to save them in"
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show progress, and why programs were unusable"
    )
    parser.add_argument("saved", nargs="*", type=Path, help="saved programs, to check in place of new ones")
    options = parser.parse_args()

    tf.get_logger().setLevel("ERROR")
    if options.in_graph:
        tf.config.threading.set_inter_op_parallelism_threads(1)
    warnings.filterwarnings("ignore", "tensorspool leaves these ops")
    # Tracing takes most of the time, and these make it quicker.
    tf.debugging.disable_traceback_filtering()
    gc.freeze()
    gc.set_threshold(50_000)
    checker = Checker(options.backend, options.fault, not options.unoptimised, options.in_graph)
    tally = collections.Counter()
    for path in options.saved:
        print(f"{path}: {(outcome := checker(path.read_text()))}")
        tally[kind(outcome)] += 1
    for seed in range(options.first, options.first + (0 if options.saved else options.count)):
        program = generate(seed, options.fault, callbacks=options.backend == "native")
        outcome = checker(program.source())
        tally[kind(outcome)] += 1
        if options.verbose and tally.total() % 250 == 0:
            print(f"up to {seed}: {dict(tally)}", flush=True)
        if kind(outcome) == "unusable" and options.verbose:
            print(f"{seed}: {outcome[:300]}", flush=True)
        if kind(outcome) in ("agreed", "unusable"):
            continue
        if options.shrink:
            program = shrink(program, lambda source, first=outcome: kind(checker(source)) == kind(first))
        options.out.mkdir(parents=True, exist_ok=True)
        path = options.out / f"seed_{seed}.py"
        path.write_text(program.source())
        print(f"{path}: {outcome[:300]}", flush=True)
    print(", ".join(f"{count} {name}" for name, count in tally.most_common()))
    sys.exit(bool(tally.keys() - {"agreed", "unusable"}))


main()
