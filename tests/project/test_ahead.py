import os

import pytest

from pinsmith.project import ahead, code

SCRIPT = "import trl\ntrl.SFTConfig(output_dir=somewhere(), packing=True)\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core needs no pool")
def test_scripts_parsed_in_other_processes_are_the_same_and_a_bad_one_is_left_to_the_caller(write, tmp_path):
    paths = [str(write(f"s{number}.py", SCRIPT)) for number in range(60)]
    parsed = ahead.scripts([*paths, str(tmp_path / "gone.py")])
    assert parsed == {path: code.read(SCRIPT, path) for path in paths}
    assert parsed[paths[0]].calls
