"""`tensorspool exec`: runs a script as `python` would, under `enable()`."""

import argparse
import contextlib
import os
import runpy
import shutil
import sys
import tempfile
from typing import Any

from . import _children
from ._enable import enable
from ._profile import profile


def add_command(commands: Any) -> None:
    parser = commands.add_parser("exec", help="run an unchanged Python script with its loops compiled")
    parser.add_argument("--profile", action="store_true", help="print where the time went, at the end")
    parser.add_argument("--wait", action="store_true", help="compile every function before its first call")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("words", nargs=argparse.PARSER, metavar="SCRIPT", help="and its arguments")
    parser.set_defaults(command=run)


def run(args: argparse.Namespace) -> int:
    script, *arguments = args.words[args.words[0] == "--" :] or [""]
    if not args.is_module and not os.path.exists(script):
        print(f"tensorspool: There is no script '{script}'", file=sys.stderr)
        return 2
    sys.argv = [script, *arguments]
    home = os.getcwd() if args.is_module else os.path.dirname(os.path.realpath(script))
    # Unless told not to, Python has put the folder of our own command first.
    sys.path[: 0 if getattr(sys.flags, "safe_path", False) else 1] = [home]
    options = {"wait": args.wait}
    enable(**options)
    report = profile()
    folder = tempfile.mkdtemp(prefix="tensorspool-") if args.profile else None
    _children.invite(options, folder, report)
    process = os.getpid()
    try:
        with report if args.profile else contextlib.nullcontext():
            if args.is_module:
                runpy.run_module(script, run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(script, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    finally:
        if folder and os.getpid() == process:
            findings = report._findings()
            _children.add_reports(folder, findings)
            shutil.rmtree(folder, ignore_errors=True)
            print(findings)
    return 0
