import os
import stat

import pytest

from labkit.errors import LabError
from labkit.files.writing import check_writable, written_whole


def write(path, text, on_kept=None):
    with written_whole(path, on_kept) as draft:
        draft.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_every_replaced_file_is_kept_in_order(tmp_path):
    kept = []
    for text in "abc":
        write(tmp_path / "run.csv", text, kept.append)
    assert contents(tmp_path) == {"run.old1.csv": "a", "run.old2.csv": "b", "run.csv": "c"}
    assert kept == [tmp_path / "run.old1.csv", tmp_path / "run.old2.csv"]


def test_a_write_that_fails_changes_nothing(tmp_path):
    def fail_halfway():
        with written_whole(tmp_path / "run.csv", print) as draft:
            draft.write_text("ha")
            assert list(tmp_path.glob("*.csv")) == [tmp_path / "run.csv"]
            raise OSError(28, "No space left on device")

    write(tmp_path / "run.csv", "whole")
    with pytest.raises(LabError, match=r"cannot write .*run\.csv: No space left"):
        fail_halfway()
    assert contents(tmp_path) == {"run.csv": "whole"}


def test_a_link_and_the_files_permissions_survive(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write(link, "new")
    assert (link.is_symlink(), real.read_text()) == (True, "new")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe, "through", print)
        assert reader.read() == "through"
    assert list(tmp_path.iterdir()) == [pipe]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "it is a folder"),
        ("absent/run.csv", "No such file"),
        ("notes/run.csv", "Not a directory"),
        (300 * "x", "too long"),
    ],
)
def test_a_path_that_cannot_be_written_is_found_out_beforehand(tmp_path, name, cause):
    write(tmp_path / "notes", "mine")
    check_writable(tmp_path / "notes")
    with pytest.raises(LabError, match=cause):
        check_writable(tmp_path / name)
    assert contents(tmp_path) == {"notes": "mine"}
