"""`explain` on the logs of installs that failed.

Each log in build_logs/ is real. Its name ends with the release of pip or uv that printed it.
Only the paths were changed, and lines about copied files were left out.
"""

import random
import re
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.diagnosis.test_causes import explain, traceback
from tests.support.images import run

LOGS = Path(__file__).parent / "build_logs"
# For each kind of log: the id, the subjects, and words of the message or the fix.
EXPECTED = {
    "twice": ("colliding-pins", {"six"}, ["six==1.16.0", "six==1.15.0", "keep only one"]),
    "pin": ("colliding-pins", {"idna", "requests"}, ["idna==3.7 to idna>=2.5,<3", "a newer requests"]),
    "range": ("colliding-pins", {"idna", "requests"}, ["idna>=3 to idna>=2.5,<3"]),
    "chain": ("colliding-pins", {"urllib3", "botocore"}, ["botocore comes with boto3==1.17.0"]),
    "two": ("colliding-pins", {"urllib3", "botocore", "types-requests"}, ["a newer botocore, or an older"]),
    "constraint": ("colliding-pins", {"urllib3", "requests"}, ["a constraint says urllib3<1.20"]),
    "gradio": ("colliding-pins", {"huggingface-hub", "gradio"}, ["an older gradio", "sdk_version"]),
    "noversion": ("no-such-release", {"six"}, ["six==1.99"]),
    "noname": ("no-such-release", {"my-helpers"}, ["no release of my-helpers"]),
    "python": ("requires-python", {"numpy", "python"}, ["use Python >=3.11"]),
    "nowheel": ("no-wheel", {"torch", "python"}, ["torch==2.2.0 has no wheel"]),
    "label": ("no-such-release", {"torch"}, ["write torch==2.4.0,", "/whl/cu121"]),
    "platform": ("no-wheel", {"pywin32"}, ["sys_platform == 'win32'"]),
    "leftover": ("missing-path", {"certifi"}, ["write only certifi"]),
    "metadata": ("invalid-metadata", {"omegaconf", "pip"}, ["pip<24.1"]),
    "nogit": ("missing-build-tool", {"git"}, ["install -y git"]),
    "nogcc": ("no-c-compiler", {"psutil", "gcc"}, ["build-essential", "wheel for Python 3.10"]),
    "nocargo": ("missing-build-tool", {"pydantic-core", "rust"}, ["has a wheel", "rustup"]),
    "header": ("missing-build-tool", {"pyaudio", "portaudio"}, ["portaudio19-dev"]),
    "isolation": ("build-isolation", {"flash-attn", "torch"}, ["prebuilt wheel", "--no-build-isolation"]),
    "tooold": ("build-python", {"numpy"}, ["a newer numpy", "an older Python"]),
    "cython": ("build-backend-too-new", {"pyyaml"}, ["cython<3"]),
    "sklearn": ("wrong-package-name", {"sklearn"}, ["scikit-learn"]),
}
ALL_LOGS = sorted(path.name for path in LOGS.iterdir())
SPACE = (
    "===== Build Queued at 2026-05-01 10:00:00 / Commit SHA: abc1234 =====\n\n"
    "--> FROM docker.io/library/python:3.13@sha256:00\nDONE 0.0s\n\n"
    "--> RUN pip install datasets\nSuccessfully installed datasets-4.0.0 huggingface-hub-1.0.0\n\n"
    "--> RUN --mount=target=/tmp/requirements.txt,source=requirements.txt "
    "pip install -r /tmp/requirements.txt\n"
    '{}\n--> ERROR: process "/bin/sh -c pip install" did not complete successfully: exit code: 1\n'
)


def real(kind):
    return next(LOGS.glob(f"{kind}.pip*")).read_text(encoding="utf-8")


def findings(log):
    return [cause.finding for cause in explain(log, {}).causes]


def words(finding):
    return f"{finding.message} {finding.fix}"


@pytest.mark.parametrize("name", ALL_LOGS)
@pytest.mark.parametrize(
    "prefix", ["", "#9 12.34 ", "2026-05-01T10:00:00.1234567Z "], ids=["plain", "in Docker", "in CI"]
)
def test_a_real_log_gives_its_cause_and_the_way_out(name, prefix):
    id, subjects, expected = EXPECTED[name.partition(".")[0]]
    log = "".join(f"{prefix}{line}\r\n" for line in (LOGS / name).read_text(encoding="utf-8").splitlines())
    [finding] = findings(log)
    assert (finding.id, set(finding.subjects)) == (id, subjects)
    assert [text for text in expected if text not in words(finding)] == []


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_todays_installers_are_understood(image, index, write, installer):
    index.add("app", "1.0", ["lib<2"])
    index.add("lib", "1.0")
    index.add("lib", "2.0")
    write("requirements.txt", "app\nlib==2.0\n")
    command = [find_uv_bin(), "pip", "install", "--python", image.python]
    if installer == "pip":
        command = [sys.executable, "-m", "pip", "--python", image.python, "install", "--index-url", index.url]
    failed = run(*command, "-r", "requirements.txt")
    result = image.pinsmith("explain", "--json", input=failed.out + failed.err)
    [cause] = result.json["causes"]
    assert (result.code, cause["subjects"], cause["confirmed"]) == (0, ["lib", "app"], True)
    assert cause["fix"] == "change lib==2.0 to lib<2, or take a newer app"


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        ("gradio", "This Space takes its gradio from sdk_version"),
        ("header", "add portaudio19-dev to packages.txt"),
        ("python", "python_version in README.md"),
        ("isolation", "A Space cannot pass --no-build-isolation"),
    ],
)
def test_a_space_gets_advice_that_it_can_follow(kind, advice):
    [finding] = findings(SPACE.format(real(kind)))
    assert advice in words(finding)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("cv2", "write opencv-python-headless in its place"),
        ("json", "remove that line"),
        ("hidden (from app==1.0->-r requirements.txt (line 2))", "take another release of app"),
    ],
)
def test_a_name_with_no_release_is_looked_up(line, fix):
    log = f"ERROR: Could not find a version that satisfies the requirement {line} (from versions: none)"
    assert findings(log)[0].fix.startswith(fix)


def test_an_index_that_is_down_is_not_taken_for_a_missing_release():
    retry = "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken: /simple/my-helpers/\n"
    assert [finding.id for finding in findings(retry + real("noname"))] == ["index-unreachable"]
    assert findings(retry + "Successfully installed six-1.17.0\n" * 3) == []


def test_an_unknown_error_of_a_build_is_never_the_users_own_code():
    log = (
        "Collecting speedy (from app==1.0->-r requirements.txt (line 4))\n"
        "  Building wheel for speedy (pyproject.toml) ... error\n"
        + traceback("TypeError: bad flags").replace("train.py", "/tmp/pip-install-x/speedy_y/gen.py")
        + "  ERROR: Failed building wheel for speedy\n"
    )
    [cause] = explain(log, {}).causes
    finding = cause.finding
    assert (finding.id, finding.file, finding.line, cause.confirmed) == (
        "build-fails",
        "requirements.txt",
        4,
        False,
    )
    assert finding.why == "speedy comes with app==1.0. The build says: TypeError: bad flags"


def test_two_failed_builds_keep_their_own_errors():
    assert [finding.subjects for finding in findings(real("nogcc") + real("header"))] == [
        ("psutil", "gcc"),
        ("pyaudio", "portaudio"),
    ]


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        ("Successfully installed psutil-5.9.8\n", []),
        (traceback("ModuleNotFoundError: No module named 'psutil'"), ["no-c-compiler", "missing-module"]),
        (traceback("subprocess.CalledProcessError: Command 'pip' returned 1."), ["no-c-compiler"]),
        (traceback("ZeroDivisionError: division by zero"), []),
    ],
    ids=["installed later", "the job misses it", "the script only reports it", "the job fails by itself"],
)
def test_what_follows_a_failed_install_decides_whether_it_matters(after, ids):
    assert [finding.id for finding in findings(real("nogcc") + after)] == ids


def test_a_job_that_uses_an_installers_words_is_no_install():
    assert findings(traceback("SafetensorError: I/O error: No space left on device (os error 28)")) == []


def test_pips_warning_after_an_install_counts_only_if_nothing_else_failed():
    warning = "app 1.0 requires lib<2,>=1, but you have lib 2.0 which is incompatible.\n"
    assert findings(warning)[0].what == "app 1.0 needs lib>=1,<2, but the install left lib 2.0"
    assert findings(warning + traceback("ZeroDivisionError: division by zero")) == []


def test_a_password_in_a_build_log_is_not_repeated():
    log = "error: Failed to fetch: `https://me:hunter2secret@index.example/simple/six/`\n"
    assert "hunter2secret" not in words(findings(log)[0])


def mutated(text, other, generator):
    """Cut, repeat, swap and replace lines and words, as a broken paste or a hostile log would."""
    odd = [
        "",
        "9" * 5000,
        "(",
        "[",
        "{",
        "==",
        "==1.*+x",
        "===x",
        ">=1+a",
        "~=1",
        " and ",
        "\0",
        "-r ",
        "->",
        "`",
    ]
    pieces = re.split(generator.choice([r"(\n)", r"(\s+)", r"(\W)"]), text)
    for _ in range(generator.randint(1, 12)):
        start = generator.randrange(len(pieces) + 1)
        end = start + generator.choice([1, 1, 2, 20])
        choices = [[], pieces[start:end] * 3, [generator.choice(odd)], [other[: generator.randrange(999)]]]
        pieces[start:end] = generator.choice(choices)
    return "".join(pieces)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_log_never_breaks_the_reader(seed):
    generator = random.Random(seed)
    texts = [(LOGS / name).read_text(encoding="utf-8")[-2500:] for name in ALL_LOGS]
    explained = 0
    for _ in range(100):
        found = findings(mutated(generator.choice(texts), generator.choice(texts), generator))
        assert all(finding.what and finding.fix and finding.subjects for finding in found)
        explained += bool(found)
    assert explained > 30  # so the damage leaves enough for the readers to work on
