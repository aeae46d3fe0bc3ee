"""Records on file systems that lack a call, and in folders that only look occupied."""

import errno
import os
import stat

import pytest
from recorded import SPLITS, files, small_plan

import brainlesslab as bl
from brainlesslab.recording import locking

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(autouse=True)
def short_leases(monkeypatch):
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.5)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524, None])
def test_without_a_shared_flock_a_second_writer_is_still_noticed(code, tmp_path, monkeypatch):
    def flock(*given):
        if code:  # or else it succeeds, as a lock that is kept to each machine does
            raise OSError(code, "not here")

    monkeypatch.setattr(fcntl, "flock", flock)
    with locking.locked(tmp_path), pytest.raises(bl.RecordError, match="is writing to"):
        bl.execute(small_plan(1), record=tmp_path)
    result = bl.execute(small_plan(1), record=tmp_path)
    bl.save_audit(bl.decode(result, **SPLITS), result)
    assert not bl.inspect_record(tmp_path).problems


@pytest.mark.parametrize("left", ["on another machine", "empty"])
def test_a_dead_writers_lease_needs_no_clearing(left, tmp_path):
    with locking.locked(tmp_path):
        lease = (tmp_path / locking.LEASE).read_text().replace("host=", "host=other-")
    (tmp_path / locking.LEASE).write_text("" if left == "empty" else lease)
    assert not bl.execute(small_plan(1), record=tmp_path).missing()
    assert locking.LEASE not in files(tmp_path)


def test_a_folder_that_cannot_be_synced_still_takes_a_record(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    result = bl.execute(small_plan(1), record=tmp_path)
    bl.save_audit(bl.decode(result, **SPLITS), result)
    assert not bl.inspect_record(tmp_path).problems


def test_what_systems_leave_in_an_empty_folder_is_no_obstacle(tmp_path):
    (tmp_path / "lost+found").mkdir()
    litter = {".DS_Store": b"1", "Thumbs.db": b"2", ".gitkeep": b""}
    for name, content in litter.items():
        (tmp_path / name).write_bytes(content)
    assert not bl.execute(small_plan(1), record=tmp_path).missing()
    assert files(tmp_path).items() > litter.items()
