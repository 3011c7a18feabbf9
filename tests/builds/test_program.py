"""Which code a command starts."""

import shlex

import pytest

from pinsmith.builds import program

PYTHON = "/image/bin/python"


@pytest.fixture(autouse=True)
def files(write):
    for name in ("train.py", "other.py", "sub/train.py", "app/__main__.py"):
        write(name, "#!/usr/bin/env -S python3 -u\n")
    write("start.sh", "#!/bin/sh\npython train.py\n")
    write("loop", "#!./loop\n")


@pytest.mark.parametrize(
    ("command", "started"),
    [
        ("python train.py other.py", "train.py"),
        ("python3 -u -W ignore -Xdev train.py -m x", "train.py"),
        ("/image/bin/python app", "app/__main__.py"),
        ("./train.py --steps 1", "train.py"),
        ("python -um pkg.train --x", "pkg.train"),
        ("python -c 'import a' train.py", "import a"),
        ("torchrun --standalone --nproc-per-node 2 --master_port=1 train.py other.py", "train.py"),
        ("torchrun --a-new-switch train.py other.py", "train.py"),
        ("torchrun --nnodes 1 -m pkg.train", "pkg.train"),
        ("torchrun --no_python python train.py", "train.py"),
        ("python -m torch.distributed.run --nproc_per_node 2 train.py", "train.py"),
        ("accelerate launch --config_file a.yaml --multi_gpu --module pkg.train", "pkg.train"),
        ("deepspeed --num_gpus 2 -H hosts train.py --deepspeed ds.json", "train.py"),
        ("uv run --extra gpu train.py", "train.py"),
        ("uv run --directory sub torchrun train.py", "sub/train.py"),
        ("uv run -m pkg.train", "pkg.train"),
        ("env -u A -C sub B=1 python train.py", "sub/train.py"),
        ("srun -N 2 --gres gpu:1 --exclusive timeout -k 5 1h torchrun train.py", "train.py"),
        ("srun --no-kill torchrun train.py", "train.py"),
        ("accelerate launch --downcast_bf16 app", "app/__main__.py"),
        ("ds --elastic_training app", "app/__main__.py"),
        ("mpirun -np 2 -mca btl tcp -x A python train.py", "train.py"),
        ("conda run -n image python train.py", "train.py"),
        ("poetry run python train.py", "train.py"),
        ("uv run -qm pkg.train", "pkg.train"),
        ("uvicorn --host 0.0.0.0 train:app --reload", "import train"),
        ("python -m gunicorn -b unix:app.sock -c other.py 'pkg.train:make()'", "import pkg.train"),
        ("flask --app train run", "import train"),
    ],
)
def test_the_code_is_found_behind_its_launchers(command, started):
    found = program.find(shlex.split(command), PYTHON)
    assert (found.script or found.module or found.code) == started


@pytest.mark.parametrize(
    "command",
    [
        *("python", "python -", "python -m", "python --version", "python gone.py", "python /dev/stdin"),
        *("bash start.sh", "./start.sh", "./loop", "./gone", "pytest train.py", "accelerate config", "env"),
        *("/other/bin/python train.py", "python3.4 train.py", "env PATH=/x python train.py", "''"),
        "srun --container-image x python train.py",
    ],
)
def test_any_other_command_has_no_project(command):
    assert program.find(shlex.split(command), PYTHON) is None


RUN_ALL = """#!/bin/bash
set -euo pipefail
ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
stage() { python -u "$ROOT/$1.py"; }
for name in train other; do stage $name 2>&1 | tee log; done
(cd sub && torchrun train.py)
if [ -n "$1" ]; then python -m app; fi
/other/bin/python train.py
"""


@pytest.mark.parametrize(
    ("command", "started"),
    [
        ("bash all.sh", [("train.py", True), ("other.py", True), ("sub/train.py", True), ("app", False)]),
        ("./start.sh", [("train.py", True)]),
        (
            "srun bash -lc 'cd sub; sh ../start.sh || python train.py'",
            [("sub/train.py", True), ("sub/train.py", False)],
        ),
        ("python train.py", [("train.py", True)]),
        ("bash gone.sh", []),
    ],
)
def test_a_shell_script_gives_all_its_programs(write, command, started):
    write("all.sh", RUN_ALL)
    found = program.find_all(shlex.split(command), PYTHON)
    assert [(each.script or each.module, is_certain) for each, is_certain in found] == started


@pytest.mark.parametrize(
    ("command", "is_elsewhere"),
    [
        ("conda run -n image python train.py", False),
        ("conda run -n other python train.py", True),
        ("bash -c '. /image/bin/activate; python train.py'", False),
        ("bash -c '. /other/bin/activate; python train.py'", True),
    ],
)
def test_a_program_in_another_environment_has_packages_of_its_own(command, is_elsewhere):
    [(found, _)] = program.find_all(shlex.split(command), PYTHON)
    assert found.has_own_packages == is_elsewhere


@pytest.mark.parametrize(
    ("command", "interpreter"),
    [("nohup /v/bin/torchrun gone.py", "/v/bin/torchrun"), ("./train.py", "python3"), ("make", None)],
)
def test_the_interpreter_is_found_behind_launchers(command, interpreter):
    assert program.interpreter_of(shlex.split(command)) == interpreter
