"""Compares many random programs with TensorFlow, and saves each one that fails. Exits with 1 if any did."""

import argparse
import collections
import multiprocessing
import os
import signal
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TENSORSPOOL_GUARD_MEMORY", "1")

import tensorflow as tf

from .compare import Unusable, check
from .generate import generate
from .shrink import shrink

SECONDS_FOR_ONE = 120


class Checker:
    """Checks programs in a child process, so that a crash or a hang is one more kind of failure."""

    def __init__(self, backend, with_fault):
        self.options = backend, with_fault
        self.child = None

    def serve(self, pipe):
        while True:
            source = pipe.recv()
            signal.alarm(SECONDS_FOR_ONE)
            try:
                pipe.send(check(source, *self.options) or "agreed")
            except Unusable as reason:
                pipe.send(f"unusable: {reason}")
            signal.alarm(0)

    def __call__(self, source):
        if not self.child:
            self.pipe, other_end = multiprocessing.Pipe()
            self.child = multiprocessing.get_context("fork").Process(
                target=self.serve, args=[other_end], daemon=True
            )
            self.child.start()
            other_end.close()
        self.pipe.send(source)
        try:
            return self.pipe.recv()
        except EOFError:
            self.child.join()
            status, self.child = self.child.exitcode, None
            return (
                f"{'hang' if status == -signal.SIGALRM else 'crash'}: the process ended with status {status}"
            )


def kind(outcome):
    return outcome.partition(":")[0]


def main():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--backend", choices=["native", "xla"], default="native")
    parser.add_argument("--fault", action="store_true", help="plant a bad index or shape in each program")
    parser.add_argument(
        "--shrink", action="store_true", help="make failing programs small before saving them"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("random_failures"), help="the folder to save them in"
    )
    parser.add_argument("--verbose", action="store_true", help="also say why a program was unusable")
    parser.add_argument("saved", nargs="*", type=Path, help="saved programs, to check in place of new ones")
    options = parser.parse_args()

    tf.get_logger().setLevel("ERROR")
    checker, tally = Checker(options.backend, options.fault), collections.Counter()
    for path in options.saved:
        print(f"{path}: {(outcome := checker(path.read_text()))}")
        tally[kind(outcome)] += 1
    for seed in range(options.first, options.first + (0 if options.saved else options.count)):
        program = generate(seed, options.fault)
        outcome = checker(program.source())
        tally[kind(outcome)] += 1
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
