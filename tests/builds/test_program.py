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
