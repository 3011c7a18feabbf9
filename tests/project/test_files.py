import os

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.project import files


def test_environments_ignored_folders_and_tests_are_not_read(write):
    wanted = [
        "p/Dockerfile",
        "p/a/keep.py",
        "p/a/out/b.py",
        "p/n.ipynb",
        "p/requirements/gpu.txt",
        "p/train.py",
    ]
    unwanted = [
        *("p/env3/pyvenv.cfg", "p/env3/lib/a.py", "p/mamba/conda-meta/x", "p/mamba/a.py", "p/.hidden/a.py"),
        *("p/out/a.py", "p/a/b/runs/a.py", "p/a/gen_1.py", "p/tests/a.py", "p/test_a.py", "p/notes.txt"),
        *("p/unsloth_compiled_cache/a.py", "p/requirements-dev.txt", "p/ruff.toml", "p/CHANGES.md"),
    ]
    for path in (*wanted, *unwanted, ".git/HEAD"):
        write(path, "")
    write(".gitignore", "# comment\n**/runs/\n")
    write("p/.gitignore", "/out\r\n")
    write("p/a/.gitignore", "[gk]e*.py\n!keep.py\n")
    os.symlink("..", "p/loop")
    os.mkfifo("p/pipe.py")
    assert sorted(files.walk("p", set())) == wanted


def test_a_folder_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(files, "MOST_ENTRIES", 2)
    for name in "abc":
        write(f"p/{name}", "")
    with pytest.raises(BadInput, match="more than the limit of 2 files"):
        list(files.walk("p", set()))
