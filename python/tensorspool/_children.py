"""The processes that a script starts under `tensorspool exec` run under `enable()` too, and report to it."""

import atexit
import json
import multiprocessing.util
import os
import pathlib
import signal
import threading
import types
import uuid
from typing import Any

from ._enable import enable
from ._profile import Profile
from ._profile_report import Findings

#: JSON of the options of `enable`, and of the folder for profiles, if there is one.
_VARIABLE = "TENSORSPOOL_EXEC"


def invite(options: dict[str, Any], folder: str | None, own: Profile) -> None:
    os.environ[_VARIABLE] = json.dumps([options, folder])
    startup = os.path.join(os.path.dirname(__file__), "_startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    if folder:
        _Reporter(folder, own)


def join() -> None:
    if _VARIABLE in os.environ:
        options, folder = json.loads(os.environ[_VARIABLE])
        enable(**options)
        if folder:
            _Reporter(folder, Profile().__enter__()).begin()


def add_reports(folder: str, findings: Findings) -> None:
    for path in pathlib.Path(folder).glob("*.json"):
        findings.add_json(path.read_text())


class _Reporter:
    def __init__(self, folder: str, profile: Profile) -> None:
        self._folder, self._profile, self._name = pathlib.Path(folder), profile, ""
        os.register_at_fork(after_in_child=self._begin_afresh)
        # A forked worker ends without calling what `atexit` has.
        multiprocessing.util.register_after_fork(
            self, lambda _: multiprocessing.util.Finalize(None, self._write, exitpriority=0)
        )

    def _begin_afresh(self) -> None:
        self._profile = Profile().__enter__()
        self.begin()

    def begin(self) -> None:
        self._name = uuid.uuid4().hex
        atexit.register(self._write)
        # A pool ends its workers by this signal.
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        ):
            signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, number: int, frame: types.FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            self._write()
        finally:
            signal.raise_signal(number)

    def _write(self) -> None:
        if self._folder.is_dir():  # A child may outlive the script.
            path = self._folder / self._name
            path.write_text(self._profile._findings().to_json())
            path.replace(path.with_suffix(".json"))
