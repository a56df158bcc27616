"""Publishing loses nothing to a kill, an interrupt, a second run or a full disk. Nothing here needs JAX."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jaxnorm import io
from jaxnorm.errors import InputError
from jaxnorm.io.manifest import MANIFEST, entries

MODEL = "model.jaxnorm"
OLD = dict.fromkeys(["alarms.csv", MODEL, "points.csv", "report.html"], "old")
NEW = dict.fromkeys(["alarms.gpkg", MODEL, "points.gpkg", "report.html"], "new")
CHANGES = ("replace", "unlink", "rmdir", "mkdir", "fsync")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and limits on files")


def publish(out, files, **how):
    with io.staged_output(out, names=files, **how) as staging:
        for name, text in files.items():  # like the real model, each appears whole
            (staging / "draft").write_text(text)
            (staging / "draft").rename(staging / name)


def contents(out):
    return {file.name: file.is_file() and file.read_text() for file in out.iterdir() if file.name != MANIFEST}


def recover(out):
    with pytest.raises(ZeroDivisionError), io.staged_output(out, names=OLD | NEW):
        raise ZeroDivisionError


def stop_at(step, stop, patch=setattr):
    """Call `stop` at one of the moments before and after each change to the file system."""
    moments = itertools.count()

    def watched(change):
        def call(*arguments, **keywords):
            if next(moments) == step:
                stop()
            change(*arguments, **keywords)
            if next(moments) == step:
                stop()

        return call

    for name in CHANGES:
        patch(os, name, watched(getattr(os, name)))


def survives(step, action, *arguments):
    """Run `action` in a process that dies at `step` without any cleaning up, if it gets that far."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            stop_at(step, lambda: os._exit(9))
            action(*arguments)
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 0


def in_a_new_process(code, *arguments, **how):
    """A process that has started no threads, and so can fork."""
    command = [sys.executable, "-c", f"from test_publishing import *\n{code}", *map(str, arguments)]
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, text=True, **how)


def kill_at_every_step(folder, before):
    outcomes = []
    for step in itertools.count():
        out = folder / str(step)
        publish(out, before)
        finished = survives(step, publish, out, NEW)
        model = contents(out).get(MODEL)
        assert model in (before.get(MODEL), "new"), step
        if not before and list(out.glob(f"*/{MODEL}")):
            model = "new"  # the only one there is
        # The recovery is killed too, ever later, until it gets through.
        for again in itertools.count(0, 3):
            if survives(again, recover, out):
                break
            assert contents(out).get(MODEL) == model or not before, (step, again)
        assert contents(out).get(MODEL) == model, step
        assert contents(out) in (before, NEW, {MODEL: "new"} if not before else NEW), step
        if before:
            assert io.results_format(out) == {"old": "csv", "new": "gpkg"}[model], step
        publish(out, OLD)
        assert contents(out) == OLD, step
        outcomes.append(model == "new")
        if finished:
            assert outcomes == sorted(outcomes) and 3 < sum(outcomes) < len(outcomes) - 3
            return


@posix
@pytest.mark.parametrize("before", ["OLD", "{}"])
def test_a_kill_at_any_step_leaves_a_model_and_the_next_run_recovers(tmp_path, before):
    assert in_a_new_process(f"kill_at_every_step(Path(sys.argv[1]), {before})", tmp_path).wait(200) == 0


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_at_any_step_leaves_all_old_or_all_new_and_says_which(tmp_path, monkeypatch):
    outcomes = set()
    for step in itertools.count():
        out, receipt = tmp_path / str(step), io.Receipt()
        publish(out, OLD)
        with monkeypatch.context() as patch:
            stop_at(step, interrupt, patch.setattr)
            try:
                publish(out, NEW, receipt=receipt)
                break
            except KeyboardInterrupt:
                outcomes.add(receipt.published)
        visible = {name: text for name, text in contents(out).items() if not name.startswith(".")}
        assert visible == (NEW if receipt.published else OLD), step
        publish(out, OLD)
    assert outcomes == {False, True}
    assert receipt.published


def test_a_file_that_cannot_be_replaced_after_the_commit_waits_for_the_next_run(tmp_path, monkeypatch):
    publish(tmp_path, OLD)
    rename, receipt = Path.replace, io.Receipt()

    def held_open(self, target):
        if self != target == tmp_path / "report.html":
            raise PermissionError(errno.EACCES, "in use")
        return rename(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", held_open)
        with pytest.raises(InputError, match=r"accepted.*in use"):
            publish(tmp_path, NEW, receipt=receipt)
    assert receipt.published
    (tmp_path / "points.csv").write_text("edited meanwhile")
    with pytest.raises(InputError, match=r"points\.csv was not written by jaxnorm"):
        publish(tmp_path, OLD)
    assert contents(tmp_path) == NEW | {"points.csv": "edited meanwhile"}


@pytest.mark.parametrize("moved", range(9))
def test_what_the_first_release_left_when_it_was_killed_is_recovered(tmp_path, moved):
    """It moved every old file aside, and then every new one in."""
    publish(tmp_path, OLD)
    staging, aside = tmp_path / ".jaxnorm-staging-a", tmp_path / ".jaxnorm-staging-b"
    staging.mkdir()
    aside.mkdir()
    for name in OLD:
        (staging / name).write_text("new")
        os.utime(tmp_path / name, (0, 0))
    both = entries([folder / name for folder in (tmp_path, staging) for name in OLD], "results")
    (tmp_path / MANIFEST).write_text(json.dumps(both))
    moves = [(tmp_path / name, aside) for name in OLD] + [(staging / name, tmp_path) for name in OLD]
    for file, folder in moves[:moved]:
        shutil.move(file, folder)
    recover(tmp_path)
    assert contents(tmp_path)[MODEL] == ("old" if moved < 2 else "new")
    assert set(contents(tmp_path).values()) == {contents(tmp_path)[MODEL]}
    publish(tmp_path, NEW)
    assert contents(tmp_path) == NEW


def advance(out, epoch):
    with io.staged_output(out, names=[MODEL]) as staging:
        known = (out / MODEL).read_text() if (out / MODEL).exists() else ""
        (staging / MODEL).write_text(known + epoch)


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_second_run_waits_and_then_sees_the_first(tmp_path, first_fails):
    out = tmp_path / "out"
    try:
        with io.staged_output(out) as staging:
            second = in_a_new_process("advance(Path(sys.argv[1]), 'b')", out, stderr=subprocess.PIPE)
            assert "Waiting for another run" in second.stderr.readline()
            (staging / MODEL).write_text("a")
            if first_fails:
                raise ZeroDivisionError
    except ZeroDivisionError:
        pass
    assert second.communicate(timeout=60)[1] == ""
    assert contents(out) == {MODEL: "b" if first_fails else "ab"}


def test_runs_that_crowd_one_folder_lose_no_epoch(tmp_path):
    code = "print(flush=True); input()\nfor _ in range(40): advance(Path(sys.argv[1]), sys.argv[2])"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    runs = [in_a_new_process(code, tmp_path, epoch, **pipes) for epoch in "abc"]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    for run in runs:
        run.communicate(timeout=100)
    assert sorted(contents(tmp_path)[MODEL]) == sorted("abc" * 40)


def fill_the_disk(out, format):
    import resource

    table = pd.DataFrame({"x": range(20_000), "y": 1.0}).rename_axis("point") / 7
    layout = io.Layout(x="x", y="y", crs="EPSG:4326")
    for room in (0, 3_000, 100_000, 400_000):
        piece = out.with_name("piece")
        io.write_table_piece(piece, format, layout, table)
        shutil.copy(piece, out.with_name("other"))
        with pytest.raises(InputError, match="disk is full"), io.staged_output(out) as staging:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            io.join_pieces([piece, out.with_name("other")], staging / f"points.{format}", format, layout)
            io.write_table_piece(staging / "more", format, layout, table)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert contents(out) == OLD


@posix
def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    pytest.importorskip("pyogrio")
    publish(tmp_path / "out", OLD)
    code = "for format in io.FORMATS: fill_the_disk(Path(sys.argv[1]), format)"
    run = in_a_new_process(code, tmp_path / "out", stderr=subprocess.PIPE)
    complaints = run.communicate(timeout=100)[1]
    assert run.returncode == 0, complaints


def test_a_disk_that_fills_while_publishing_loses_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(tmp_path, OLD)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="disk is full"):
        publish(tmp_path, NEW)
    assert contents(tmp_path) == OLD


def test_a_folder_tells_the_format_of_its_results(tmp_path):
    assert io.results_format(tmp_path / "none") is None
    publish(tmp_path, {"comparison.csv": ""}, group="comparison")
    assert io.results_format(tmp_path) is None
    publish(tmp_path, OLD)
    publish(tmp_path, NEW, inputs=[tmp_path / "points.csv"])
    (tmp_path / "alarms.gpkg").write_text("styled in a GIS")
    assert io.results_format(tmp_path) == "gpkg"


def test_frames_know_the_files_that_they_came_from(tmp_path):
    path = tmp_path / "normalized.csv"
    path.write_text("date,P1,temp\n2020-01-01,1,5\n2020-01-02,2,6\n")
    frame = io.read_displacement(path)
    read = [frame, 2 * frame["P1"][:1], io.as_source(frame), io.drivers_of(frame), io.open_displacement(path)]
    for data in (*read, io.read_environment(path)["temp"]):
        assert io.paths_of(data) == [path]
    assert io.paths_of(None) == io.paths_of(pd.DataFrame({"encoding": [1]})) == []
