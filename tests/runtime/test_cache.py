import pytest

from denoise.errors import DenoiseError
from denoise.runtime.cache import build_once


@pytest.mark.parametrize("damaged", ["entry", "entry.size"])
@pytest.mark.parametrize("kept", [0, 1])
def test_an_entry_is_built_once_and_again_when_cut_short(tmp_path, damaged, kept):
    builds = []

    def read():
        return build_once(
            tmp_path / "entry", lambda path: builds.append(path.write_text("whole " * 9))
        ).read_text()

    assert read() == read()
    assert len(builds) == 1
    (tmp_path / damaged).write_bytes((tmp_path / damaged).read_bytes()[:kept])
    assert read() == read() == "whole " * 9
    assert len(builds) == 2


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DenoiseError, match="Cannot write in"):
        build_once(tmp_path / "file/kind/entry", lambda path: path.touch())
