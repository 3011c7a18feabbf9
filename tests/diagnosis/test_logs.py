import json

import pytest

from pinsmith.diagnosis import logs

ERROR = "ImportError: cannot import name 'gone' from 'base'"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "log").write_bytes(f"10%\r20%\r\n{ERROR}\r\n".encode(encoding))
    assert logs.excerpt("log") == f"10%\n20%\n{ERROR}\n"


def test_bytes_that_are_not_text_do_not_hide_the_error(tmp_path):
    (tmp_path / "log").write_bytes(b"loss \xff\xfe 1\n" + ERROR.encode())
    assert ERROR in logs.excerpt("log")


@pytest.mark.parametrize("noise", ["step {}: loss 1.5\n", "ValueError: sample {} was dropped\n", "{}"])
def test_an_error_in_the_middle_of_a_long_log_is_kept_and_most_else_is_not(tmp_path, noise):
    half = "".join(map(noise.format, range(1000))) * (6_000_000 // len(noise.format(100)) // 1000)
    (tmp_path / "log").write_text(f"{half}{ERROR}\n{half}")
    kept = logs.excerpt("log")
    assert ERROR in kept
    assert len(kept) < 5_000_000


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"cells": [{"source": ["x"], "outputs": [{"traceback": [ERROR]}]}]}, indent=1),
        json.dumps({"log": ERROR + "\n", "stream": "stderr"}),
        "data: " + json.dumps({"data": ERROR, "timestamp": "2026-04-25"}),
    ],
    ids=["notebook", "docker", "space"],
)
def test_output_that_is_stored_in_json_is_taken_out(write, text):
    assert logs.excerpt(str(write("log", text))) == ERROR
