import os
import signal
import subprocess
import sys

import pytest

from deckpilot.batch import Job, finish
from deckpilot.errors import DeckpilotError
from deckpilot.workers import worker_pool

PARENT = """
import time
from deckpilot.files.signals import unwinding_on_signals
from deckpilot.workers import worker_pool
with unwinding_on_signals(), worker_pool(2) as pool:
    print(pool.submit(abs, 1).result(), flush=True)
    list(pool.map(time.sleep, [100] * 9))
"""
BATCH = """
from deckpilot.batch import Job, finish
finish(exec, [Job("long", "print(flush=True); import time; time.sleep(100)")] * 2, 2, "")
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(number):
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=60)  # the workers share the pipe, which closes with the last
    assert process.returncode == -number


def test_a_dead_worker_is_a_plain_error():
    with pytest.raises(DeckpilotError, match="fewer --jobs"), worker_pool(1) as pool:
        pool.submit(os._exit, 1).result()


def test_a_batchs_processes_end_with_their_parent():
    with subprocess.Popen([sys.executable, "-c", BATCH], stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.kill()
        process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL


def test_a_batch_names_the_job_whose_process_died():
    with pytest.raises(DeckpilotError, match="the process of seed 4 died"):
        finish(os._exit, [Job("seed 4", 1), Job("seed 5", 1)], 2, "")
