import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import Image, pinsmith, run
from tests.support.systems import copy_pinsmith, system_python
from tests.support.wheels import source_files

FAST = ("--no-verify", "--no-compile")
VERSION_OF_APP = "import app; print(app.__version__)"


def test_a_system_python(tmp_path, index):
    image = system_python(tmp_path / "system").add("app", "1")
    index.add("app", "2")
    before = image.tree()
    assert image.pinsmith("probe", "--json").json["python"]["kind"] == "system"
    assert image.pinsmith("install", "app==2", env={"UV_SYSTEM_PYTHON": "true"}).code == 0
    assert image.run(VERSION_OF_APP).out == "2\n"
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        (["--break-system-packages"], {}),
        ([], {"PIP_BREAK_SYSTEM_PACKAGES": "1"}),
        ([], {"UV_BREAK_SYSTEM_PACKAGES": "true"}),
    ],
)
def test_an_externally_managed_python_is_refused_until_allowed(tmp_path, index, flags, env):
    image = system_python(tmp_path / "system")
    (image.stdlib / "EXTERNALLY-MANAGED").write_text("[externally-managed]\nError=Use apt.\n")
    index.add("app", "1")
    before = image.tree()
    refused = image.pinsmith("install", "app")
    assert (refused.code, image.tree()) == (2, before)
    assert "--break-system-packages" in refused.err
    assert re.search(r"pinsmith install .*--venv DIR", refused.err)  # `run` and `fix` have no such flag
    assert image.pinsmith("install", *FAST, *flags, "app", env=env).code == 0
    assert image.versions() == {"app": "1"}


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_uid_1000_over_read_only_packages_installs_to_its_user_site(public_folder, index):
    if (
        os.getuid() != 0
        or run("/usr/bin/python3", "-c", "import sys; assert sys.version_info >= (3, 10)").code
    ):
        pytest.skip("this needs root, to become another user, and a Python that every user can run")
    image = system_python(public_folder / "system", "/usr/bin/python3")
    image.add("torch", "2.10.0+cu128").add("trl", "1").add("app", "1")
    copy_pinsmith(image.site)
    shutil.copy(find_uv_bin(), image.root / "bin")
    home = public_folder / "home"
    home.mkdir()
    os.chown(home, 1000, 1000)
    index.add(
        "trl", "2", ["torch", "app>=2"], files={"trl.py": "def main(): print(2)"}, scripts={"trl": "trl:main"}
    )
    index.add("app", "2")
    env = {"HOME": str(home), "TMPDIR": str(home), "PATH": f"{image.root}/bin:/usr/bin:/bin", "USER": "user"}
    user = {"env": env, "user": 1000, "group": 1000, "extra_groups": [], "cwd": home}
    before = image.tree()

    result = run(image.python, "-m", "pinsmith", "install", "--json", "--gpu=none", "trl==2", **user)

    assert result.code == 0, result.err
    assert result.changes == {"trl": ("1", "2"), "app": ("1", "2")}
    assert image.tree() == before
    assert (image.run(VERSION_OF_APP, **user).out, run(home / ".local/bin/trl", **user).out) == ("2\n", "2\n")
    assert run(image.python, "-m", "pinsmith", "check", "--strict", "--gpu=none", **user).code == 0
    assert run(image.python, "-m", "pinsmith", "undo", **user).code == 0
    assert image.run(VERSION_OF_APP, **user).out == "1\n"


def test_conda_packages_are_kept_or_replaced_like_any_other(tmp_path, index):
    image = system_python(tmp_path / "conda").add("app", "1").add("lib", "1")
    (image.root / "conda-meta").mkdir()
    for info in image.site.glob("*.dist-info"):
        (info / "INSTALLER").write_text("conda")
        (info / "direct_url.json").write_text('{"url": "file:///build/work", "dir_info": {}}')
    index.add("app", "2", ["lib"])
    probed = image.pinsmith("probe", "--json").json
    assert (probed["python"]["kind"], probed["packages"]["lib"]["url"]) == ("conda", None)
    assert image.pinsmith("install", "--json", "app==2").changes == {"app": ("1", "2")}
    assert image.run(VERSION_OF_APP).out == "2\n"


def conda_with_torch(root):
    """conda's builds carry no label, unlike those of PyPI."""
    image = system_python(root).add("torch", "2.10.0")
    (image.root / "conda-meta").mkdir()
    return image


def test_condas_torchvision_is_not_taken_for_the_cuda_build_of_pypi(tmp_path):
    image = conda_with_torch(tmp_path / "conda").add("torchvision", "0.25.0")
    result = image.pinsmith("check", "--json")
    assert (result.code, result.findings) == (0, {})


def test_a_torch_without_a_label_gets_companions_of_the_nearest_build(tmp_path, index, torch_index):
    image = conda_with_torch(tmp_path / "conda").add("torchvision", "0.25.0", cuda="12.8")
    torch_index.add("torch", "2.10.0+cpu"), torch_index.add("torchvision", "0.25.0+cpu")
    assert image.pinsmith("check", "--json").json["findings"][0]["fix"] == "install torchvision==0.25.0+cpu"
    assert image.pinsmith("install", "--json", *FAST).changes == {"torchvision": ("0.25.0", "0.25.0+cpu")}


@pytest.mark.parametrize(("record", "code"), [("py_app-1.0-pyh_0.json", 0), ("py_app-1.0.1-pyh_0.json", 1)])
def test_files_that_conda_rewrote_are_no_damage_though_it_wrote_no_installer(record, code, tmp_path):
    image = system_python(tmp_path / "conda").add("py-app", "1.0")
    (image.root / "conda-meta").mkdir()
    (image.root / "conda-meta" / record).write_text("{}")
    (image.site / "py_app" / "__init__.py").write_text("# rewritten for this prefix")
    assert image.pinsmith("check", "--files").code == code


def test_an_inherited_torch_is_kept_and_other_inherited_packages_are_overlaid(tmp_path, index):
    system = system_python(tmp_path / "system").add("torch", "2.10.0+cu128").add("app", "1")
    assert (
        run(system.python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv").code
        == 0
    )
    image, before = Image(tmp_path / "venv", create=False), system.tree()
    index.add("app", "2", ["torch"])
    index.add("torch", "2.11.0")
    assert image.pinsmith("install", "--json", *FAST, "app==2").changes == {"app": ("1", "2")}
    assert (image.versions(), system.tree()) == ({"app": "2"}, before)


def test_a_copy_on_pythonpath_that_would_hide_the_new_one_is_named(image, index, tmp_path):
    image.add("app", "1", site=tmp_path / "ahead")
    index.add("app", "2")
    result = image.pinsmith("install", "app==2", env={"PYTHONPATH": str(tmp_path / "ahead")})
    assert result.code == 1 and f"{tmp_path / 'ahead'}, which would hide" in result.err


def commit(write, name, version):
    for file, text in source_files(name, version).items():
        folder = write(f"{name}-source/{file}", text).parent
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init", "-q", "-b", "main"], ["add", "."], [*identity, "commit", "-qm", version]):
        assert run("git", *command, cwd=folder).code == 0
    return folder, run("git", "rev-parse", "HEAD", cwd=folder).out.strip()


@pytest.mark.parametrize("kind", ["editable", "vcs"])
def test_a_source_checkout_is_replaced_only_when_asked(image, index, write, kind):
    folder, _ = commit(write, "lib", "1")
    image.uv_install(*(["-e", folder] if kind == "editable" else [f"git+{folder.as_uri()}"]))
    index.add("lib", "2")
    index.add("app", "1", ["lib>=2"])
    refused = image.pinsmith("install", "app")
    assert refused.code == 1 and "never replaced unasked" in refused.err and "lib==2" in refused.err
    assert image.pinsmith("install", "--json", *FAST, "app", "lib==2").changes == {
        "app": (None, "1"),
        "lib": ("1", "2"),
    }


@pytest.mark.parametrize("prefix", ["lib @ ", ""])
def test_a_git_requirement_is_pinned_to_its_commit_and_is_then_met_offline(image, index, write, prefix):
    folder, sha = commit(write, "lib", "1")
    wanted = f"{prefix}git+{folder.as_uri()}@main"
    result = image.pinsmith("install", "--json", *FAST, wanted)
    assert result.json["steps"][0]["packages"] == [f"lib @ git+{folder.as_uri()}@{sha}"]
    shutil.rmtree(folder)
    again = image.pinsmith("install", "--json", wanted, env={"UV_OFFLINE": "1", "UV_NO_CACHE": "1"})
    assert (again.code, again.changes) == (0, {})


def test_a_local_wheel_and_an_editable_folder_install_once(image, index, write):
    wheel = index.add("app", "1")
    folder, _ = commit(write, "lib", "1")
    wanted = write("requirements.txt", f"{wheel}\n-e {folder}\n")
    assert image.pinsmith("install", "--json", *FAST, "-r", wanted).changes == {
        "app": (None, "1"),
        "lib": (None, "1"),
    }
    assert image.pinsmith("probe", "--json").json["packages"]["lib"]["editable"]
    assert image.pinsmith("install", "--json", "-r", wanted).changes == {}


@pytest.mark.parametrize("static", [True, False], ids=["declares-its-needs", "needs-torch-to-declare-them"])
def test_no_build_isolation_builds_against_the_planned_torch(image, index, static):
    image.add("torch", "2.9.0+cu128")
    index.add("torch", "2.10.0", cuda="12.8")
    check = "import torch; assert torch.__version__ == '2.10.0', torch.__version__"
    index.add("kernels", "1", ["torch"], sdist=True, before_build=check, static=static)
    assert image.pinsmith("install", *FAST, "kernels", "torch==2.10.0").code == 3
    result = image.pinsmith("install", *FAST, "kernels", "torch==2.10.0", "--no-build-isolation", "kernels")
    assert (result.code, image.versions()) == (0, {"torch": "2.10.0", "kernels": "1"}), result.err


def test_venv_makes_a_fresh_environment_and_leaves_none_after_a_failure(image, index, tmp_path):
    index.add("app", "1")
    assert image.pinsmith("install", "--venv", "new env", "absent").code == 1
    assert not (tmp_path / "new env").exists()
    assert image.pinsmith("install", *FAST, "--venv", "new env", "app").code == 0
    assert (Image(tmp_path / "new env", create=False).versions(), image.versions()) == ({"app": "1"}, {})


def test_venv_finds_a_newer_python_where_the_images_is_too_old(index, write, tmp_path):
    old = [found for n in (8, 9) if (found := shutil.which(f"python3.{n}")) and not run(found, "-V").code]
    old += sorted(Path(sys.base_prefix).parent.glob("3.[89].*/bin/python"))  # pyenv's
    if not old:
        pytest.skip("there is no Python 3.8 or 3.9 here")
    profile = write("p.toml", 'format = 1\npython = ">=3.10"\n[packages.app]')
    index.add("app", "1")
    (tmp_path / "bin" / "python3").symlink_to(os.path.realpath(sys._base_executable))
    assert pinsmith("check", "--json", "--python", old[0], "--profile", profile).findings[
        "python-version", "python"
    ]
    result = pinsmith("install", *FAST, "--python", old[0], "--profile", profile, "--venv", "new")
    assert result.code == 0, result.err
    assert pinsmith("check", "--python", "new").code == 0


def test_no_cache_and_no_backup_leave_only_the_packages(image, index, tmp_path):
    index.add("app", "1")
    assert image.pinsmith("install", "--no-cache", "--no-backup", "app").code == 0
    assert [
        path
        for folder in ("home", "temp")
        for path in (tmp_path / folder).rglob("*")
        if path.suffix != ".lock"
    ] == []
