import ast
import json
import os
import re
import shlex
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pip
import pytest
from hypothesis import given
from hypothesis import strategies as st
from uv import find_uv_bin

from pinsmith.base.credentials import strip_credentials
from pinsmith.knowledge import toml
from pinsmith.output.quotes import comment, string
from tests.support.images import Image, pinsmith, run
from tests.support.wheels import build_wheel

AWKWARD = """a b 'c' "d" $(touch ran) `touch ran` ${HOME} {x} \\"""
PROFILE = f"""format = 1
[packages.trainer]
versions = ">=1,<2"
no_deps = true
[packages.torchvision]
[packages.heavy]
omit = true
[env]
MODE = {string(AWKWARD)}
STALE = false
MY_TOKEN = "hunter2hunter2"
[[rule]]
id = "clash"
when = ["trainer", "pest"]
breaks = "It fails."
fixes = [["remove pest"]]
"""
PYTHON = "{}.{}".format(*sys.version_info)
STACK = {"trainer": "1.0", "helper": "1.0", "torch": "2.10.0+cu128", "torchvision": "0.25.0+cu128"}


@pytest.fixture
def broken(tmp_path, index, torch_index, write, monkeypatch):
    """Call it for another copy of a broken image."""
    write("job.toml", PROFILE + '[torch]\naccept = ">=2.6"\ninstall = "2.10.0+cu128"\n')
    index.add("trainer", "1.0", ["helper", "heavy", "torch"])
    index.add("helper", "1.0")
    index.add("heavy", "1.0")
    torch_index.add("torch", "2.10.0+cu128")
    torch_index.add("torchvision", "0.25.0+cu128", ["torch==2.10.0"])
    torch_index.add("helper", "0.1")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")

    def make(name):
        image = Image(tmp_path / name).add("torch", "2.10.0+cu128").add("trainer", "2.0").add("pest", "1.0")
        return image.add("torchvision", "0.26.0+cu128", ["torch==2.11.0"])

    return make


def only(tool, image):
    """The environment of a machine that has this installer, no other, and no pinsmith."""
    tools = image.root / "tools"
    tools.mkdir()
    (tools / "touch").symlink_to(shutil.which("touch"))
    (tools / tool).symlink_to(find_uv_bin() if tool == "uv" else Path(pip.__file__).parent)
    return {"PATH": f"{image.python.parent}{os.pathsep}{tools}", "PYTHONPATH": str(tools), "STALE": "1"}


def export(format, *arguments):
    done = pinsmith("plan", "--profile", "job.toml", "--format", format, *arguments)
    assert done.code == 0, done.err
    assert "hunter2" not in done.out
    return done.out


def run_sh(text, image, env):
    return run("/bin/sh", "-c", text + 'echo "$MODE|${STALE-}"', env=env)


def run_dockerfile(text, image, env):
    """As docker build does: comments go, continued lines join, and each RUN gets a shell of its own."""
    lines = "".join(line for line in text.splitlines(True) if not line.startswith("#")).replace("\\\n", "")
    for instruction, _, rest in (line.partition(" ") for line in lines.splitlines() if line):
        if instruction == "ENV":
            env = env | dict(word.split("=", 1) for word in shlex.split(rest))
        else:
            assert instruction == "RUN"
            if (done := run("/bin/sh", "-c", rest, env=env)).code:
                return done
    return run_sh("", image, env)


def run_notebook(text, image, env):
    return image.run(text + "print(os.environ['MODE'] + '|' + os.environ.get('STALE', ''))", env=env)


RUNNERS = {"sh": run_sh, "dockerfile": run_dockerfile, "notebook": run_notebook}


@pytest.mark.parametrize(
    ("format", "installer", "present"),
    [
        *((format, tool, tool) for format in RUNNERS for tool in ("uv", "pip")),
        ("dockerfile", "uv", "pip"),
        ("sh", "pip", "uv"),
    ],
)
def test_an_export_gives_the_list_that_install_gives_and_text_stays_text(
    broken, tmp_path, format, installer, present
):
    first, second = broken("first"), broken("it's $(touch ran)")
    wheel = build_wheel(tmp_path / """my 'own' "wheels" $(touch ran)""", "loose", "1.0")
    text = export(format, "--python", first.python, "--installer", installer, wheel)
    done = RUNNERS[format](text, second, only(present, second))
    assert done.code == 0, done.out + done.err
    assert second.versions() == STACK | {"loose": "1.0"}
    if format == "sh":
        first.pinsmith("install", "--profile", "job.toml", "--no-verify", "--no-compile", wheel)
        assert first.versions() == second.versions()
    assert (second.site / "helper-1.0.dist-info" / "INSTALLER").read_text().strip() == present
    assert done.out.splitlines()[-1] == f"{AWKWARD}|"
    assert not Path("ran").exists()
    assert "# - trainer 2.0 -> 1.0: profile job asks for trainer>=1,<2" in text


@pytest.mark.parametrize("format", RUNNERS)
def test_an_export_stops_at_an_image_with_another_torch(broken, image, format):
    text = export(format, "--python", broken("first").python)
    done = RUNNERS[format](text, image.add("torch", "2.9.0"), only("uv", image))
    assert done.code != 0
    assert f"This plan is for Python {PYTHON}, torch 2.10.0+cu128" in done.err
    assert image.versions() == {"torch": "2.9.0"}


def test_a_script_replaces_a_damaged_package_of_the_same_version(broken):
    image = broken("first").add("helper", "1.0")
    (image.site / "helper-1.0.dist-info" / "INSTALLER").write_text("uv")
    (image.site / "helper" / "__init__.py").write_text("damaged")
    assert run_sh(export("sh", "--python", image.python, "--files"), image, only("uv", image)).code == 0
    assert image.run("import helper").code == 0


@pytest.mark.parametrize("format", [*RUNNERS, "requirements", "pep723"])
def test_no_password_is_exported(broken, torch_index, format):
    torch_index.credentials = "me:open-sesame"
    mirror = torch_index.url.replace("//", "//me:open-sesame@")
    text = export(format, "--from", "empty", "--python-version", PYTHON, "--torch-index", mirror)
    assert torch_index.url in text
    assert "sesame" not in text


def test_an_export_finds_packages_where_the_requirements_file_says(image, index, write):
    build_wheel("vendor", "loose", "1.0")
    write("job.toml", "format = 1\n")
    text = export("sh", "--python", image.python, "-r", write("wanted.txt", "-f vendor\nloose\n"))
    assert run("/bin/sh", "-c", text, env=only("uv", image)).code == 0
    assert image.versions() == {"loose": "1.0"}


def test_a_dockerfile_refuses_a_value_that_would_start_a_new_instruction(image, write):
    write("job.toml", 'format = 1\n[env]\nMODE = "a\\nRUN b"\n')
    done = image.pinsmith("plan", "--profile", "job.toml", "--format", "dockerfile")
    assert (done.code, done.out) == (2, "")


@pytest.fixture
def html_torch_index(torch_index, monkeypatch):
    """The same files on HTML pages, as PyTorch's index has them."""
    handler = partial(SimpleHTTPRequestHandler, directory=torch_index.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PINSMITH_TORCH_INDEX", f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


@pytest.mark.usefixtures("broken", "html_torch_index")
@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_requirements_for_an_empty_image_build_the_stack_on_a_platform(image, write, tool):
    text = export("requirements", "--from", "empty", "--python-version", PYTHON, "--gpu", "a10g-small")
    assert "A10G" in text
    assert "overrules what other packages declare about heavy" in text
    installer = ("uv", "pip") if tool == "uv" else ("python", "-m", "pip")
    env = only(tool, image) | {"VIRTUAL_ENV": str(image.root)}
    done = run(*installer, "install", "-r", write("requirements.txt", text), env=env)
    assert done.code == 0, done.err
    assert image.versions() == STACK | {"heavy": "1.0"}


def test_uv_runs_a_script_under_the_inline_metadata_with_omissions_and_overrides(broken, index, write):
    index.add("picky", "1.0", ["helper<1"])
    flags = (
        "--from",
        "empty",
        "--python-version",
        PYTHON,
        "--gpu",
        "a10g-small",
        "--override",
        "helper==1.0",
    )
    body = "import importlib.metadata as m, json\n"
    body += "print(json.dumps([os.environ['MODE'], {d.name: d.version for d in m.distributions()}]))\n"
    script = write("job.py", export("pep723", *flags, "picky") + body)
    done = run(find_uv_bin(), "run", "--python", sys.executable, "--script", script)
    assert done.code == 0, done.err
    assert done.json == [AWKWARD, STACK | {"picky": "1.0"}]


def test_requirements_for_an_image_hold_what_the_job_keeps_but_no_bystander(broken):
    text = export("requirements", "--python", broken("first").add("onlooker", "1.0").python)
    assert dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE)) == STACK


def test_a_plan_from_a_snapshot_is_for_its_python_and_its_machine(image, index, write):
    index.add("app", "1.0", ["arm; platform_machine == 'aarch64'", "old; python_version < '3.10'"])
    index.add("arm", "1.0")
    index.add("old", "1.0")
    snapshot = image.pinsmith("probe", "--json", "--python-version", "3.9").json
    snapshot["python"]["markers"] |= {"platform_machine": "aarch64", "sys_platform": "linux"}
    write("job.toml", "format = 1\n")
    text = export("requirements", "--from", write("node.json", json.dumps(snapshot)), "app")
    assert re.findall(r"^(\w+)==", text, re.MULTILINE) == ["app", "arm", "old"]


_TEXT = st.lists(st.text() | st.sampled_from(['"', "\\", "\n", "https://h/?token=", "https://u:p@h"])).map(
    "".join
)


@given(_TEXT)
def test_a_string_reads_back_in_toml_and_python_without_its_credentials(text):
    literal = string(text)
    assert toml.parse(f"x = {literal}", "")["x"] == ast.literal_eval(literal) == strip_credentials(text)


@given(_TEXT)
def test_a_comment_is_one_line_that_does_not_continue(text):
    (line,) = comment(text).splitlines()
    assert line.startswith("#")
    assert not line.endswith("\\")
