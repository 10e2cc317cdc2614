import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from deckpilot.errors import DeckpilotError
from deckpilot.files import (
    FolderKind,
    adding_to_folder,
    changed_files,
    claim_folder,
    replacing_file,
    replacing_folder,
)
from deckpilot.files.folders import RECORD_FILE

KIND = FolderKind("result", "result.json", ('"cycles"',), usual=("*.img",), bulk="images")
FIRST = {"result.json": '{"cycles": 1}', "a.img": "image", "src/a.c": "one", "old/b.c": "b"}
SECOND = {"result.json": '{"cycles": 2}', "src/a.c": "two"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files, how=replacing_folder, kind=KIND):
    with how(folder, kind) as staging:
        put(staging, files)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD_FILE)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_what_was_written_is_replaced(tmp_path):
    write(tmp_path / "out", FIRST)
    own = {"src/mine.c": "mine", "mine.img": "mine", "notes/a.txt": "mine"}
    put(tmp_path / "out", own)
    write(tmp_path / "out", SECOND)
    assert contents(tmp_path / "out") == SECOND | own
    assert not (tmp_path / "out/old").exists()


def test_changed_files_are_set_aside(tmp_path, caplog):
    for number in (1, 2):
        write(tmp_path, FIRST)
        put(tmp_path, {"src/a.c": f"edit {number}", "a.img": "patched"})
        assert changed_files(tmp_path, FIRST) == ["a.img", "src/a.c"]
        write(tmp_path, SECOND)
    kept = {f"kept/{n}/src/a.c": f"edit {n}" for n in (1, 2)}
    assert contents(tmp_path) == SECOND | kept | {f"kept/{n}/a.img": "patched" for n in (1, 2)}
    assert str(tmp_path / "kept/2") in caplog.text


@pytest.mark.parametrize("name", ["a.img", "old", "a.img/inside"])
def test_a_users_file_in_the_way_stops_everything(tmp_path, name):
    write(tmp_path, SECOND)
    put(tmp_path, {name: "mine"})
    with pytest.raises(DeckpilotError, match="was not written by deckpilot"):
        write(tmp_path, FIRST)
    assert contents(tmp_path) == SECOND | {name: "mine"}


@pytest.mark.parametrize("files", [{"result.json": '{"mine": 1}'}, {"src/a.c": "mine"}])
def test_a_strangers_folder_is_refused(tmp_path, files):
    put(tmp_path, files)
    with pytest.raises(DeckpilotError, match="already holds other files"):
        write(tmp_path, FIRST)
    assert contents(tmp_path) == files


def test_another_commands_folder_is_refused(tmp_path):
    write(tmp_path, FIRST)
    with pytest.raises(DeckpilotError, match="of a result"):
        write(tmp_path, SECOND, kind=FolderKind("page", "result.json", ()))


@pytest.mark.parametrize("record", [None, "{", {"../outside": ""}])
def test_a_folder_without_a_sound_record_loses_nothing(tmp_path, record):
    put(tmp_path / "out", FIRST | {"src/mine.c": "mine", "../outside": "mine"})
    if isinstance(record, dict):
        record = json.dumps({"format": 1, "kind": "result", "files": record})
    if record:
        put(tmp_path / "out", {RECORD_FILE: record})
    write(tmp_path / "out", SECOND)
    kept = {f"kept/1/{name}": FIRST[name] for name in ("result.json", "a.img", "src/a.c")}
    assert contents(tmp_path / "out") == SECOND | kept | {"src/mine.c": "mine", "old/b.c": "b"}
    assert (tmp_path / "outside").exists()


def test_adding_keeps_earlier_files_and_their_record(tmp_path):
    claim_folder(tmp_path / "out", KIND)
    write(tmp_path / "out", FIRST | {"images/1": "1"}, adding_to_folder)
    write(tmp_path / "out", SECOND, adding_to_folder)
    assert contents(tmp_path / "out") == FIRST | SECOND | {"images/1": "1"}
    write(tmp_path / "out", SECOND)
    assert contents(tmp_path / "out") == SECOND | {"images/1": "1"}


def test_two_commands_do_not_extend_one_file_at_once(tmp_path):
    def overtaken():
        with adding_to_folder(tmp_path, KIND, ["result.json"]) as staging:
            put(staging, {"result.json": "mine"})
            write(tmp_path, SECOND, adding_to_folder)

    write(tmp_path, FIRST)
    with pytest.raises(DeckpilotError, match="changed meanwhile"):
        overtaken()
    assert contents(tmp_path) == FIRST | SECOND


@pytest.mark.parametrize("writing", [replacing_file, lambda path: replacing_folder(path, KIND)])
def test_a_failure_names_the_output_and_leaves_nothing(tmp_path, writing):
    target = tmp_path / "a/b" / ("long" * 62)
    with pytest.raises(OSError, match="longlong"), writing(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not os.listdir(tmp_path)


WRITER = """
import sys, time, pathlib
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.files.signals import unwinding_on_signals
with unwinding_on_signals(), replacing_folder(pathlib.Path(sys.argv[1]), FolderKind("", "a", ())):
    print(flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_unfinished_work_goes_once_its_process_has_ended(tmp_path, number):
    put(tmp_path, {".out.0123abcd.partial/images/1": "", "mine.partial": "mine"})
    command = [sys.executable, "-c", WRITER, tmp_path / "slow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        write(tmp_path / "out", FIRST)
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        process.send_signal(number)
    assert process.returncode == -number
    if number == signal.SIGKILL:
        write(tmp_path / "out", FIRST)
    assert sorted(os.listdir(tmp_path)) == ["mine.partial", "out"]


@pytest.mark.parametrize("maker", ["other", "deckpilot-00000000"])
def test_work_that_may_be_going_on_without_a_lock_stays_for_a_day(tmp_path, maker):
    put(staging := tmp_path / f".{maker}.0123abcd.partial", {"images/1": ""})
    for path in (staging, staging / "images", staging / "images/1"):
        write(tmp_path / "out", FIRST)
        assert staging.exists()
        os.utime(path, (0, 0))
    write(tmp_path / "out", FIRST)
    assert not staging.exists()
