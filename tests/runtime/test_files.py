import errno
import os
import stat

import pytest

from leastwise.errors import LeastwiseError
from leastwise.runtime.files import atomic_write, refuse_overwrite


def write(path, content=b"new"):
    with atomic_write(path) as file:
        file.write(content)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_has_ordinary_permissions(tmp_path):
    write(tmp_path / "new")
    (tmp_path / "plain").write_bytes(b"")
    assert (tmp_path / "new").read_bytes() == b"new" and mode(tmp_path / "new") == mode(tmp_path / "plain")


def test_a_link_and_its_target_s_permissions_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    write(link)
    assert link.is_symlink() and target.read_bytes() == b"new" and mode(target) == 0o640


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left on device"), LeastwiseError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(raised), atomic_write(path) as file:
        file.write(b"half")
        raise failure
    assert path.read_bytes() == b"old" and os.listdir(tmp_path) == ["out"]


def test_unwritable_places(tmp_path):
    with pytest.raises(LeastwiseError, match="there is no folder"):
        write(tmp_path / "absent" / "out")
    with pytest.raises(LeastwiseError, match="directory"):
        write(tmp_path)


def test_standard_output_is_written_directly(capfd):
    write("/dev/stdout")
    assert capfd.readouterr().out == "new"


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    data = tmp_path / "data"
    data.write_bytes(b"")
    (tmp_path / "link").symlink_to(data)
    refuse_overwrite(tmp_path / "other", [data])
    with pytest.raises(LeastwiseError, match="overwrite an input"):
        refuse_overwrite(tmp_path / "link", ["-", data])
