import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from c2r.errors import UserError
from c2r.files import claimed, staged, write_text


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    code = (
        "import os, pathlib, sys; from c2r.files import claimed, staged; path = pathlib.Path(sys.argv[1])\n"
        "with claimed(path), staged(path) as partial: partial.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.txt"], check=False).returncode == 9
    assert len(list(tmp_path.glob(".partial-*"))) == 3
    with claimed(tmp_path / "a.txt"):
        assert [path.suffix for path in tmp_path.iterdir()] == [".claim"]
        write_text(tmp_path / "a.txt", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_an_output_has_one_owner_at_a_time(tmp_path):
    output = tmp_path / "new" / "a.mp4"
    with claimed(output), claimed(output.with_name("b.mp4")):
        for _ in range(2):  # a refusal does not free the claim
            with pytest.raises(UserError, match=r"Another run is writing .*a\.mp4"), claimed(output):
                pass
    with claimed(output):
        pass
    assert not list(output.parent.iterdir())


def test_writers_of_one_path_take_turns(tmp_path):
    texts = [str(number) * 1000 for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: write_text(tmp_path / "a.txt", text), texts))
    assert [path.read_text() in texts for path in tmp_path.iterdir()] == [True]


def test_a_file_that_appears_meanwhile_survives(tmp_path):
    with pytest.raises(UserError, match="already exists"), staged(tmp_path / "a.txt", overwrite=False) as partial:
        partial.write_text("ours")
        (tmp_path / "a.txt").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]
