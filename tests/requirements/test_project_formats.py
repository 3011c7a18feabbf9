"""The files of uv, Poetry and conda, and the reports that people paste."""

import random
import re

import pytest
from uv import find_uv_bin

from pinsmith.base.errors import BadInput
from pinsmith.image import saved
from pinsmith.requirements import reader
from pinsmith.requirements.model import RequirementSet
from tests.support.images import pinsmith, run

PYPROJECT = """[project]
name = "mine"
version = "1"
requires-python = ">=3.10"
dependencies = ["app", "windows-only; sys_platform == 'win32'"]
[project.optional-dependencies]
train = ["trainer"]
all = ["mine[train]"]
[dependency-groups]
lint = ["linter"]
"""
REPORTS = {
    "collect_env": (
        "PyTorch version: 2.6.0+cu124\nPython version: 3.11.9 (main) [GCC 11.2.0] (64-bit runtime)\n"
        "GCC version: (Ubuntu 11.4.0) 11.4.0\nGPU 0: NVIDIA L4\nNvidia driver version: 550.54.15\n"
        "[pip3] torch==2.6.0+cu124\n[pip3] torchvision==0.20.1+cu124\n",
        {"torch": "2.6.0+cu124", "torchvision": "0.20.1+cu124"},
    ),
    "transformers env": (
        "- `transformers` version: 4.47.0\n- Python version: 3.11.9\n- Huggingface_hub version: 0.27.0\n"
        "- PyTorch version (GPU?): 2.6.0+cu124 (True)\n- Flax version (CPU?/GPU?/TPU?): not installed (NA)\n",
        {"transformers": "4.47.0", "huggingface-hub": "0.27.0", "torch": "2.6.0+cu124"},
    ),
    "unsloth's banner": (
        "==((====))==  Unsloth 2025.3.19: Fast Llama patching. Transformers: 4.50.3.\n"
        "O^O/ \\_/ \\    Torch: 2.6.0+cu124. CUDA: 7.5. CUDA Toolkit: 12.4. Triton: 3.2.0\n",
        {"unsloth": "2025.3.19", "transformers": "4.50.3", "torch": "2.6.0+cu124", "triton": "3.2.0"},
    ),
}


def required(path):
    into = RequirementSet()
    reader.read_file(str(path), into)
    return [f"{each.name}{each.parsed.specifier}" for each in into.required]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('"^1.2.3"', "<2,>=1.2.3"),
        ('"^0.9.6"', "<0.10,>=0.9.6"),
        ('"~1.2"', "<1.3,>=1.2"),
        ('"1.2.3"', "==1.2.3"),
        ('"*"', ""),
        ('{ version = ">=1,<2", extras = ["a"] }', "<2,>=1"),
    ],
)
def test_poetrys_ranges(write, written, expected):
    path = write("pyproject.toml", f'[tool.poetry.dependencies]\npython = "^3.9"\nlib = {written}\n')
    assert required(path) == [f"lib{expected}"]


def test_a_conda_environment_gives_its_pip_list_and_what_pypi_has_too(write):
    text = "dependencies:\n  - python=3.9\n  - pytorch::pytorch=2.1\n  - ffmpeg\n  - pip:\n    - trl==0.9.6\n"
    assert sorted(required(write("environment.yml", text))) == ["torch==2.1.*", "trl==0.9.6"]


@pytest.mark.parametrize(
    ("flags", "more"), [((), set()), (("--extra", "all"), {"trainer"}), (("--group", "lint"), {"linter"})]
)
def test_a_real_lock_and_its_pyproject_give_the_same_packages(index, write, flags, more):
    index.add("app", "1", ["lib"])
    for name in ("lib", "trainer", "linter", "windows-only"):
        index.add(name, "1")
    write("pyproject.toml", PYPROJECT)
    assert run(find_uv_bin(), "lock").code == 0
    empty = ("plan", "--json", "--from", "empty", "--python-version", "3.11", *flags)
    for name in ("pyproject.toml", "uv.lock"):
        assert pinsmith(*empty, "-r", name).changes.keys() == {"app", "lib"} | more
    locked = ("plan", "--json", "--from", "uv.lock", "--python-version", "3.11", *flags)
    assert pinsmith(*locked, "lib==1", *more).changes == {}


def test_an_unknown_extra_is_refused(write):
    write("pyproject.toml", PYPROJECT)
    result = pinsmith("check", "--from", "empty", "-r", "pyproject.toml", "--extra", "trian")
    assert result.code == 2 and "train" in result.err


@pytest.mark.parametrize("name", REPORTS)
def test_a_pasted_report_is_a_partial_image(write, name):
    text, expected = REPORTS[name]
    snapshot = saved.load(str(write("report.txt", text)))
    assert {name: package.version for name, package in snapshot.packages.items()} == expected
    assert snapshot.is_partial


def test_a_report_shows_a_mismatch_and_nothing_as_missing(write):
    path = write("report.txt", REPORTS["collect_env"][0])
    result = pinsmith("check", "--json", "--from", path, "--profile", "trl")
    errors = [key for key, severity in result.findings.items() if severity == "error"]
    assert errors == [("torchvision-torch-pair", "torchvision")]


@pytest.mark.parametrize("name", REPORTS)
def test_a_damaged_report_gives_an_image_or_a_clear_error(write, name):
    generator, read = random.Random(name), 0
    for _ in range(60):
        pieces = re.split(r"(\W)", REPORTS[name][0])
        for _ in range(generator.randint(1, 5)):
            pieces[generator.randrange(len(pieces))] = generator.choice([*pieces, "", "9" * 600, "==", "+"])
        try:
            read += bool(saved.load(str(write("report.txt", "".join(pieces)))).packages)
        except BadInput as error:
            assert error.advice
    assert read > 30


@pytest.mark.parametrize(
    "text",
    [
        "dependencies: " + "[" * 500 + "]" * 500,
        "dependencies: &a [*a]",
        "dependencies: !!python/name:os.system",
    ],
    ids=["nested", "endless", "code"],
)
def test_hostile_yaml_is_refused(write, text):
    with pytest.raises(BadInput):
        required(write("environment.yml", text))
