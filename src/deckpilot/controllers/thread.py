"""Calling a controller that may be slow, wrong or stuck, on a thread of its own."""

import ctypes
import math
import queue
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from itertools import islice
from typing import NamedTuple, Protocol

from deckpilot.controllers import Answer, Controller, Land, Observation, Velocity

HANG_SECONDS = 2.0
MAX_VALUES, MAX_LETTERS = 32, 80


class Reply(NamedTuple):
    """Only plain numbers and text, so that none of the controller's code runs when it is read."""

    answer: Answer
    values: Mapping[str, float]
    seconds: float
    failure: str | None = None  # which ends the flight
    traceback: str | None = None


class Counsel(Protocol):
    """A controller, wherever it runs. It is asked again only when it has replied."""

    def ask(self, now: Observation, is_flying: bool) -> None: ...

    def reply(self) -> Reply | None:
        """It never waits."""


class ControllerThread:
    def __init__(self, controller: Controller) -> None:
        self.traceback: str | None = None  # of its failure
        self._controller, self._asked = controller, math.inf
        self._questions = queue.SimpleQueue[tuple[Observation, bool] | None]()
        self._replies = queue.SimpleQueue[Reply]()
        self._thread = threading.Thread(target=self._run, name="controller", daemon=True)
        self._thread.start()

    def ask(self, now: Observation, is_flying: bool) -> None:
        self._asked = time.perf_counter()
        self._questions.put((now, is_flying))

    def reply(self, *, wait: bool = False) -> Reply | None:
        if self._asked == math.inf:
            return None
        left = self._asked + HANG_SECONDS - time.perf_counter()
        try:
            reply = self._replies.get(timeout=max(left, 0) * wait)
        except queue.Empty:
            if left > 0 and not wait:
                return None
            reply = self._give_up()
        self._asked, self.traceback = math.inf, self.traceback or reply.traceback
        return reply

    def close(self) -> None:
        """A call that still runs is ended, as soon as it is back in Python code."""
        self._questions.put(None)
        if self._asked < math.inf:
            thread, ending = ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ending)

    def _give_up(self) -> Reply:
        frame = sys._current_frames().get(self._thread.ident or 0)
        stack = traceback.extract_stack(frame) if frame else []
        own = [entry for entry in stack if entry.filename not in (__file__, threading.__file__)]
        self.close()
        text = f"The controller was here after {HANG_SECONDS:g} s:\n"
        where = text + "".join(traceback.format_list(own))
        return Reply(None, {}, HANG_SECONDS, "the controller hung", where)

    def _run(self) -> None:
        while question := self._questions.get():
            began = time.perf_counter()
            try:
                answer, values = self._call(*question)
                reply = Reply(answer, values, time.perf_counter() - began)
            except BaseException as error:
                failure, text = f"the controller raised {type(error).__name__}", ""
                with suppress(Exception):
                    text = "".join(traceback.format_exception(error))
                reply = Reply(None, {}, time.perf_counter() - began, failure, text or failure)
            self._replies.put(reply)

    def _call(self, now: Observation, is_flying: bool) -> tuple[Answer, dict[str, float]]:
        answer = None
        if is_flying:
            answer = _plain(self._controller(now))
        elif prepare := getattr(self._controller, "prepare", None):
            prepare(now)
        values = islice(now.logged.items(), MAX_VALUES)
        return answer, {_text(name): float(value) for name, value in values}


def running(controller: Controller | None) -> AbstractContextManager[ControllerThread | None]:
    return nullcontext() if controller is None else closing(ControllerThread(controller))


def _plain(answer: object) -> Answer:
    if answer is None:
        return None
    if isinstance(answer, Velocity):
        return Velocity(*map(float, answer))
    if answer is Land or isinstance(answer, Land):
        return Land(_text(answer.reason) if isinstance(answer, Land) else "")
    raise TypeError(f"a controller returns a Velocity, a Land or None, not {answer!r:.60}")


def _text(value: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(value)[:MAX_LETTERS])
