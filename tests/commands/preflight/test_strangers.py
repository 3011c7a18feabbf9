"""`preflight` is safe on a stranger's pull request, and says what CI needs."""

import json
import random
import re
import sys

import pytest

import pinsmith as api
from pinsmith.base.errors import BadInput
from pinsmith.commands.preflight import discovery
from tests.commands.preflight import test_starts
from tests.commands.preflight.support import add_app, errors, got, preflight, skipped
from tests.support.images import pinsmith
from tests.support.wheels import source_files

PYTHON = "{}.{}".format(*sys.version_info)


def test_no_code_of_the_project_or_of_a_source_archive_runs(index, write, tmp_path):
    mark = tmp_path / "ran"
    code = f"open({str(mark)!r}, 'w')"
    index.add("archive", "1.0", sdist=True, before_build=code, static=False)
    for name, text in source_files("local", "1.0", before_build=code).items():
        write(f"project/local/{name}", text)
    write("project/main.py", code)
    write(
        "project/Dockerfile",
        f"FROM python:{PYTHON}\nCOPY . .\nRUN touch {mark} && python main.py\n"
        "RUN pip install archive ./local\nCMD python main.py\n",
    )
    result = preflight("project")
    assert (result.code, got(result, "archive"), mark.exists()) == (0, ["1.0"], False)
    assert "local is not built" in skipped(result)
    assert (got(preflight("project", "--trust"), "local"), mark.exists()) == (["1.0"], True)


def test_no_variable_of_this_machine_is_filled_in(index, extra, write):
    add_app(index)
    write("requirements.txt", f"--extra-index-url {extra.url}/${{MY_TOKEN}}\napp\n")
    result = preflight(env={"MY_TOKEN": "hunter2secret"})
    assert (result.code, extra.requests) == (0, [])
    assert "hunter2secret" not in result.out + result.err


@pytest.mark.parametrize("how", ["a path", "a link"])
def test_no_file_outside_the_project_is_read(index, write, tmp_path, how):
    secret = write("outside.txt", "hunter2 secret\n")
    write("project/.git/HEAD", "")
    write("project/requirements.txt", f"-r {'../outside.txt' if how == 'a path' else 'link.txt'}\n")
    (tmp_path / "project" / "link.txt").symlink_to(secret)
    result = preflight("project")
    assert "hunter2" not in result.out + result.err


def test_deep_runs_the_imports_without_this_machines_secrets(index, write):
    code = "import os\nraise ImportError('token: ' + os.environ.get('MY_TOKEN', 'none'))"
    index.add("app", "1.0", files={"app/__init__.py": code})
    write("main.py", "import app\nraise SystemExit('never run')\n")
    write("Dockerfile", f"FROM python:{PYTHON}\nRUN pip install app\nCOPY . .\nCMD python main.py\n")
    assert preflight().code == 0
    result = preflight("--deep", env={"MY_TOKEN": "hunter2secret"})
    assert (result.code, "token: none" in result.out) == (1, True), result.out


def test_deep_without_the_right_python_cannot_tell(index, write):
    add_app(index)
    write("main.py", "import app\n")
    write("Dockerfile", "FROM python:3.99\nRUN pip install app\nCOPY . .\nCMD python main.py\n")
    assert preflight("--deep").code == 3


def test_github_gets_an_annotation_in_which_text_stays_text(index, write):
    write("a,b/requirements.txt", "lib%0A::error::forged\n")
    out = pinsmith("preflight", "a,b", env={"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": "."}).out
    [line] = [line for line in out.splitlines() if line.lstrip().startswith("::")]
    assert line.startswith("::error title=pinsmith invalid-line,file=a%2Cb/requirements.txt,line=1::")
    assert "lib%250A" in line


def test_the_function_returns_what_json_prints(index, write):
    add_app(index)
    write("requirements.txt", "app==1.0\nlib==2.0\n")
    result = preflight()
    assert (api.preflight(), errors(result)) == (result.json, {"no-solution": "requirements.txt:1"})
    check = pinsmith("check", "--json", "--from", "empty").json
    assert check.keys() | {"python", "packages"} <= result.json.keys()


SAMPLES = {
    "Dockerfile": (
        "ARG PY=3.12\nFROM python:${PY}-slim AS one\nWORKDIR /app\nCOPY requirements.txt ./\n"
        "RUN --mount=type=bind,source=.,target=/s python -m venv /v && . /v/bin/activate && \\\n"
        "  pip install -U -r requirements.txt 'lib>=1' || true\nRUN <<EOF\nuv sync --extra a\nEOF\n"
        'FROM one\nCOPY --from=one /v /v\nENV PATH="/v/bin:$PATH"\nCMD ["uvicorn", "main:app"]\n'
    ),
    "README.md": '---\nsdk: gradio\nsdk_version: 5.0.0\npython_version: "3.10"\napp_file: app.py\n---\n',
    "requirements.txt": "--extra-index-url https://x.example/s\nlib[a]>=1; os_name=='posix'\n-e ./a\n",
    "environment.yml": "dependencies:\n  - python=3.9\n  - pytorch::pytorch=2.1\n  - pip:\n    - a==1\n",
    "uv.lock": test_starts.UV_LOCK + 'dependencies = [{ name = "app", marker = "os_name == \'nt\'" }]\n',
    "pyproject.toml": test_starts.POETRY + 'lib = { version = "~1.2", extras = ["a"], optional = true }\n',
    "setup.sh": "cd a\nconda create -n e python=3.10\nconda activate e\nif true; then pip install a; fi\n",
    "modal_app.py": test_starts.MODAL,
    "script.py": test_starts.BLOCK,
    "run.ipynb": json.dumps(test_starts.NOTEBOOK),
}
ODD = [
    "",
    "\n",
    "[",
    "{",
    '"',
    "'",
    "$",
    "${",
    "\\",
    "==",
    "*",
    "-",
    "..",
    "/",
    ":",
    "&a",
    "*a",
    "1",
    "9" * 99,
]


def damaged(text, generator):
    pieces = re.split(generator.choice([r"(\n)", r"(\s+)", r"(\W)"]), text)
    for _ in range(generator.randint(1, 4)):
        start = generator.randrange(len(pieces))
        other = generator.choice([generator.choice(ODD), generator.choice(pieces), pieces[start] * 2])
        pieces[start] = other
    return "".join(pieces)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_build_or_a_clear_error(write, name, rounds=80):
    generator, read = random.Random(name), 0
    for _ in range(rounds):
        write(f"project/{name}", damaged(SAMPLES[name], generator))
        try:
            read += bool(discovery.builds_of("project", "project", discovery.Stated()))
        except BadInput as error:
            assert error.message and error.advice
    assert read > rounds // 20


LEAKS = {
    "an included .env": {"requirements.txt": "-r .env", ".env": "PASSWORD={secret}"},
    "an ignored file": {"requirements.txt": "-c keys/hub", "keys/hub": "{secret}", ".gitignore": "keys/"},
    "a profile outside": {"pyproject.toml": "[tool.pinsmith]\nprofile = '../outside.toml'"},
    "rules outside": {"pyproject.toml": "[tool.pinsmith]\nrules = ['../outside.toml']"},
    "a link": {},
    "an argument": {
        "Dockerfile": "FROM python:3.11\nARG KEY\nRUN pip install {url}/$KEY/x-1-py3-none-any.whl"
    },
}


@pytest.mark.parametrize("way", LEAKS)
def test_no_secret_of_this_machine_is_printed(index, write, tmp_path, monkeypatch, way):
    secret = "canary-of-the-user"
    outside = write("outside.toml", f"format = 1\n{secret} = 1\n[tool.pinsmith]\nomit = ['{secret} !']")
    for name, text in {".git/HEAD": "", "requirements.txt": "", **LEAKS[way]}.items():
        write(f"project/{name}", text.format(secret=secret, url=index.url))
    monkeypatch.chdir(tmp_path / "project")
    if way == "a link":
        (tmp_path / "project" / "pyproject.toml").symlink_to(outside)
    result = preflight(*["--build-arg", f"KEY={secret}"] * (way == "an argument"))
    assert secret not in result.out + result.err


@pytest.mark.parametrize("where", ["profile", "script"])
def test_deep_sets_no_variable_by_which_the_projects_code_would_run(index, write, tmp_path, where):
    mark, hook = tmp_path / "ran", tmp_path / "hook"
    index.add(
        "lib", "1", files={"lib.py": "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])"}
    )
    write("hook/sitecustomize.py", f"open({str(mark)!r}, 'w')")
    write("requirements.txt", "lib")
    write("app.py", f"import os; os.environ['PYTHONPATH'] = '{hook}'\n" * (where == "script") + "import lib")
    if where == "profile":
        write("p.toml", f"format = 1\ndescription = 'x'\ngpu = 'none'\n[env]\nPYTHONPATH = '{hook}'\n")
        write("pyproject.toml", "[tool.pinsmith]\nprofile = './p.toml'\n")
    assert preflight("--deep", "--python-version", PYTHON).code == 0 and not mark.exists()
