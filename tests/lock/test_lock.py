import hashlib
import shutil
import socket
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from uv import find_uv_bin

from pinsmith.knowledge import toml
from tests.support.images import Image, pinsmith, run
from tests.support.wheels import build_wheel, source_files

PROFILE = """format = 1
[packages.trainer]
versions = ">=1,<2"
no_deps = true
[packages.starter]
first = true
[packages.heavy]
omit = true
[env]
MODE = 'a "b" $(c)'
STALE = false
MY_TOKEN = "hunter2hunter2"
"""
QUICK = ("--no-verify", "--no-compile")
REPAIRED = {"trainer": "1.0", "helper": "1.0", "starter": "1.0", "onlooker": "1.0", "torch": "2.10.0+cu128"}


@pytest.fixture
def broken(tmp_path, index, write):
    """Call it for another copy of an image whose torch no index has."""
    write("job.toml", PROFILE)
    for name, version, *requires in [
        ("trainer", "1.0", "helper", "heavy", "torch"),
        ("trainer", "2.0"),
        *((name, "1.0") for name in ("helper", "starter", "onlooker", "heavy")),
    ]:
        index.add(name, version, requires)

    def make(name="copy", torch="2.10.0+cu128"):
        return Image(tmp_path / name).add("torch", torch).add("trainer", "2.0").add("onlooker", "1.0")

    return make


def lock(image, *arguments, **more):
    done = image.pinsmith("lock", *arguments, **more)
    assert done.code == 0, done.err
    data = toml.parse(Path("pylock.toml").read_text(), "pylock.toml")
    if find_spec("packaging.pylock"):  # the oldest packaging that pinsmith accepts has no validator
        import_module("packaging.pylock").Pylock.from_dict(data)
    return data


def apply(image, *arguments, **more):
    return image.pinsmith("install", "--lock", "pylock.toml", *QUICK, *arguments, **more)


def applies(image, *arguments, **more):
    done = apply(image, *arguments, **more)
    assert done.code == 0, done.err
    return image.versions()


def refused(image, *arguments):
    before = image.tree()
    done = apply(image, *arguments)
    assert image.tree() == before
    return done


def test_the_lock_of_a_repaired_image_makes_a_broken_copy_equal_to_it(broken, index):
    first, second = broken("first"), broken("second")
    assert first.pinsmith("install", "--profile", "job.toml", *QUICK).code == 0
    lock(first)
    index.add("helper", "1.5")
    done = apply(second, "--json")
    assert second.versions() == first.versions() == REPAIRED
    assert [step["packages"] for step in done.json["steps"]] == [
        ["starter==1.0"],
        ["helper==1.0"],
        ["trainer==1.0"],
    ]
    index.requests.clear()
    assert apply(second, "--json").json["changes"] == []
    assert index.requests == []
    assert pinsmith("diff", "pylock.toml", first.root, second.python).code == 0


def test_what_the_standard_lacks_is_under_the_tool_table_without_secrets_or_stubs(broken, tmp_path):
    data = lock(broken(), "--profile", "job.toml", "--gpu", "L4", "--driver", "580.65.06")
    assert data["tool"]["pinsmith"] == {
        "format": 1,
        "profile": "./job.toml",
        "omit": ["heavy"],
        "env": {"MODE": 'a "b" $(c)', "STALE": False},
        "hardware": {"gpu": "L4", "capability": "8.9", "driver": "580.65.06"},
        "order": {"first": ["starter"], "last": ["trainer"]},
        "builds": {"torch": "cu128"},
        "supplied": {"torch": "2.10.0+cu128"},
    }
    assert [row["name"] for row in data["packages"]] == ["helper", "onlooker", "starter", "trainer"]
    assert str(tmp_path) not in Path("pylock.toml").read_text()


def test_uv_installs_from_the_lock(broken, image):
    lock(broken(), "--profile", "job.toml")
    assert image.uv_install("-r", "pylock.toml").versions() == {
        n: v for n, v in REPAIRED.items() if n != "torch"
    }


def test_a_working_image_is_locked_as_it_is_warnings_and_all(image, index):
    index.add("onlooker", "1.0", ["helper"])
    index.add("helper", "1.0")
    image.add("onlooker", "1.0", ["helper"]).add("vendor-tool", "0.1")
    done = image.pinsmith("lock", "--json")
    assert (done.json["packages"], done.json["changes"], done.json["supplied"]) == (1, [], {})
    assert "Left out vendor-tool" in done.err


def test_neither_pinsmith_nor_the_path_of_a_wheel_that_the_index_has_is_locked(image, index):
    index.add("helper", "1.0")
    index.add("patched", "1.0")
    image.install("helper", "1.0").install("patched", "1.0", files={"mine.py": ""}).install("pinsmith", "0.1")
    rows = {row["name"]: row for row in lock(image)["packages"]}
    assert {name: "archive" in row for name, row in rows.items()} == {"helper": False, "patched": True}
    assert image.pinsmith("check", "--lock", "pylock.toml", "--json").findings == {}


def test_a_wheelhouse_needs_no_index_no_cache_and_no_profile(broken, index):
    lock(broken("first"), "--profile", "job.toml", "--wheelhouse", "my wheels")
    Path("job.toml").unlink()
    shutil.rmtree(Path.home() / ".cache")
    index.requests.clear()
    second = broken("second")
    assert applies(second, "--wheelhouse", "my wheels") == REPAIRED
    assert index.requests == []
    assert not list(second.site.glob("*/direct_url.json"))
    shown = second.pinsmith(
        "run", "--lock", "pylock.toml", "--", "sh", "-c", 'echo "$MODE/${STALE-}"', env={"STALE": "1"}
    )
    assert shown.out == 'a "b" $(c)/\n'
    assert second.pinsmith("check").code == 0


def test_a_changed_or_missing_wheel_is_refused_even_with_the_original_in_the_cache(broken):
    lock(broken("first"), "--profile", "job.toml", "--wheelhouse", "wheels")
    applies(broken("second"), "--wheelhouse", "wheels")
    third = broken("third")
    wheel = build_wheel("wheels", "helper", "1.0", files={"helper.py": "changed"})
    done = refused(third, "--wheelhouse", "wheels")
    assert (done.code, f"{wheel.name} is not the file that was locked" in done.err) == (3, True)
    wheel.unlink()
    done = refused(third, "--wheelhouse", "wheels")
    assert (done.code, "has no wheel of helper 1.0" in done.err) == (3, True)


def test_a_wheel_that_changed_on_the_index_is_refused_even_with_the_original_in_the_cache(broken, index):
    lock(broken("first"), "--profile", "job.toml")
    applies(broken("second"))
    index.add("helper", "1.0", files={"helper.py": "changed"})
    done = refused(broken("third"))
    assert (done.code, "hash" in done.err) == (3, True), done.err


def test_collecting_again_mends_a_wheelhouse_and_fetches_only_what_it_lacks(broken, index):
    first = broken()
    lock(first, "--profile", "job.toml", "--wheelhouse", "wheels")
    wheel = next(Path("wheels").glob("onlooker-*"))
    wheel.write_bytes(wheel.read_bytes()[:100])
    index.cut_off.add("starter")
    lock(first, "--profile", "job.toml", "--wheelhouse", "wheels")
    assert wheel.read_bytes() == (index.folder / "onlooker" / wheel.name).read_bytes()


def test_of_two_builds_of_a_wheel_the_wheelhouse_holds_the_later_only(image, index):
    wheel = index.add("helper", "1.0")
    rebuilt = shutil.copy(wheel, wheel.with_name("helper-1.0-3-py3-none-any.whl"))
    index.files["helper"][rebuilt.name] = "2026-01-02"
    lock(image, "helper", "--wheelhouse", "wheels")
    assert [path.name for path in Path("wheels").iterdir()] == [rebuilt.name]
    assert applies(image, "--wheelhouse", "wheels") == {"helper": "1.0"}


def test_a_download_that_breaks_off_keeps_the_old_lock_and_leaves_no_half_wheel(broken, index, write):
    write("pylock.toml", "old")
    index.cut_off.add("onlooker")
    assert broken().pinsmith("lock", "--profile", "job.toml", "--wheelhouse", "wheels").code == 3
    assert Path("pylock.toml").read_text() == "old"
    assert not [path for path in Path("wheels").iterdir() if path.name.startswith(("onlooker", "."))]


@pytest.mark.parametrize("default", ["http://127.0.0.1:{port}/simple", "file://{folder}"])
def test_the_locked_urls_serve_where_the_index_is_down_or_lacks_the_packages(broken, tmp_path, default):
    lock(broken("first"), "--profile", "job.toml")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = default.format(port=closed.getsockname()[1], folder=tmp_path / "bin")
        second = broken("second")
        assert applies(second, env={"UV_DEFAULT_INDEX": url}) == REPAIRED
    assert not list(second.site.glob("*/direct_url.json"))


def test_a_mirror_with_a_login_serves_the_same_files_and_no_password_is_written(broken, index, monkeypatch):
    index.credentials = "me:open-sesame"
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url.replace("//", "//me:open-sesame@"))
    lock(broken("first"), "--profile", "job.toml", "--wheelhouse", "wheels")
    text = Path("pylock.toml").read_text()
    assert "sesame" not in text
    Path("pylock.toml").write_text(text.replace("/files/", "/moved/"))
    assert applies(broken("second")) == REPAIRED


def test_an_image_without_the_torch_that_it_must_supply_is_refused(broken):
    lock(broken("first"), "--profile", "job.toml")
    done = refused(broken("second", torch="2.9.0+cu126"))
    assert done.code == 1
    assert "it has torch 2.10.0+cu128, but the image has torch 2.9.0+cu126" in done.err


def test_the_same_build_of_torch_under_its_other_name_is_kept(broken):
    lock(broken("first"), "--profile", "job.toml")
    second = broken("second")
    shutil.rmtree(second.site / "torch-2.10.0+cu128.dist-info")
    assert applies(second.add("torch", "2.10.0", cuda="12.8")) == REPAIRED | {"torch": "2.10.0"}


@pytest.mark.parametrize(
    ("old", "new", "flags", "why"),
    [
        ('requires-python = "==3', 'requires-python = "==2', (), "it is for Python ==2"),
        ("platform_machine == '", "platform_machine == 'not-", (), "platform_machine == 'not-"),
        ("", "", ("--gpu", "P100"), "has no kernels for P100"),
        ("", "", ("--gpu", "L4", "--driver", "470.82"), "needs driver 525"),
        ("", "", ("helper>=2",), "asks for helper>=2"),
    ],
)
def test_an_image_that_the_lock_does_not_fit_is_refused_with_the_reason(broken, old, new, flags, why):
    image = broken()
    lock(image, "--profile", "job.toml")
    Path("pylock.toml").write_text(Path("pylock.toml").read_text().replace(old, new))
    done = refused(image, *flags)
    assert (done.code, "does not fit" in done.err, why in done.err) == (1, True, True), done.err


def test_a_torch_on_the_pinned_index_is_locked_and_installed_from_there(broken, torch_index, image):
    torch_index.add("torch", "2.10.0+cu128")
    data = lock(broken(), "--profile", "job.toml")
    assert [row.get("index") for row in data["packages"] if row["name"] == "torch"] == [torch_index.url]
    assert applies(image) == REPAIRED
    assert torch_index.asked_about == {"torch"}


def test_a_torch_that_only_shares_its_version_with_the_indexed_one_must_be_supplied(image, index):
    index.add("torch", "2.10.0", cuda="12.8")
    data = lock(image.add("torch", "2.10.0", cuda="12.6"))
    assert (data["packages"], data["tool"]["pinsmith"]["supplied"]) == ([], {"torch": "2.10.0"})


def test_check_and_run_report_drift_offline_and_run_install_mends_it(broken, index):
    image = broken()
    lock(image, "--profile", "job.toml")
    applies(image)
    index.add("onlooker", "2.0")
    image.uv_install("onlooker==2.0").add("newcomer", "1.0")
    index.requests.clear()
    done = image.pinsmith("check", "--lock", "pylock.toml", "--json")
    assert done.code == 1
    assert (done.findings["lock-drift", "onlooker"], done.findings["not-in-lock", "newcomer"]) == (
        "error",
        "note",
    )
    assert image.pinsmith("run", "--lock", "pylock.toml", "--", "true").code == 125
    assert image.pinsmith("check", "--lock", "pylock.toml", "--override", "onlooker==2.0").code == 0
    assert index.requests == []
    assert image.pinsmith("run", "--lock", "pylock.toml", "--install", *QUICK, "--", "true").code == 0
    assert image.versions() == REPAIRED | {"newcomer": "1.0"}


@pytest.mark.parametrize("flags", [(), ("--no-backup",)])
def test_what_the_repair_removed_is_removed_from_the_copy(broken, write, flags):
    rule = 'id = "clash"\nwhen = ["trainer", "pest"]\nbreaks = "It fails."\nfixes = [["remove pest"]]\n'
    write("job.toml", f"{PROFILE}[[rule]]\n{rule}")
    first, second = (broken(name).add("pest", "1.0") for name in ("first", "second"))
    assert first.pinsmith("install", "--profile", "job.toml", *QUICK, *flags).code == 0
    assert lock(first)["tool"]["pinsmith"].get("remove") == (None if flags else ["pest"])
    assert applies(second) == REPAIRED


@pytest.mark.parametrize("offline", [False, True])
def test_sources_repositories_and_wheel_urls_are_locked_and_collected(tmp_path, image, index, write, offline):
    index.add("old", "1.0", sdist=True)
    index.add("forked", "1.0")
    for name, text in source_files("forked", "1.0").items():
        write(f"repo/{name}", text)
    git = ("git", "-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.invalid")
    for words in (("init",), ("add", "."), ("commit", "-m", "First")):
        assert run(*git, *words).code == 0
    wanted = [
        "old",
        f"forked @ git+{(tmp_path / 'repo').as_uri()}",
        build_wheel("vendor", "loose", "1.0").absolute(),
    ]
    assert image.pinsmith("install", *QUICK, *wanted).code == 0
    flags = ("--wheelhouse", "wheels") * offline
    rows = {row["name"]: row for row in lock(image, *flags)["packages"]}
    assert rows["forked"]["vcs"]["commit-id"] == run(*git, "rev-parse", "HEAD").out.strip()
    assert rows["loose"]["archive"]["path"] == "vendor/loose-1.0-py3-none-any.whl"
    for folder in (Path.home() / ".cache", "repo", "vendor", index.folder) if offline else ():
        shutil.rmtree(folder)
    second = Image(tmp_path / "second").add("forked", "1.0")
    assert (
        second.pinsmith("check", "--lock", "pylock.toml", "--json").findings["lock-drift", "forked"]
        == "error"
    )
    assert applies(second, *flags) == image.versions()
    assert second.pinsmith("check", "--lock", "pylock.toml").code == 0


def test_an_editable_project_moves_with_its_lock_and_is_never_replaced_unasked(tmp_path, image, index, write):
    for name, text in source_files("mine", "1.0").items():
        write(f"mine/{name}", text)
    data = lock(image.uv_install("-e", "mine"))
    assert data["packages"] == [{"name": "mine", "directory": {"path": "mine", "editable": True}}]
    second = Image(tmp_path / "second")
    assert applies(second) == {"mine": "1.0"}
    assert second.pinsmith("check", "--lock", "pylock.toml").code == 0
    index.add("mine", "2.0")
    lock(Image(tmp_path / "third"), "mine")
    assert "an editable install" in refused(image).err


def test_a_lock_that_uv_wrote_for_every_platform_installs(image, index, write):
    index.add("app", "1.0", ["helper", "windows-only; sys_platform == 'win32'"])
    index.add("helper", "1.0")
    index.add("windows-only", "1.0")
    compile = ("pip", "compile", "--universal", "--python", sys.executable, write("in.txt", "app"))
    assert run(find_uv_bin(), *compile, "-o", "pylock.toml").code == 0
    assert applies(image) == {"app": "1.0", "helper": "1.0"}


def test_a_lock_with_no_wheel_for_this_machine_is_refused(image, write):
    wheel = write("native-1.0-cp39-cp39-win_amd64.whl", "")
    file = f'path = "{wheel.name}", hashes = {{ sha256 = "{hashlib.sha256().hexdigest()}" }}'
    write("pylock.toml", f'lock-version = "1.0"\n[[packages]]\nname = "native"\nwheels = [{{ {file} }}]\n')
    done = refused(image)
    assert (done.code, "no file of native==1.0" in done.err) == (1, True), done.err


def test_a_lock_made_from_a_list_is_for_that_python(broken, write):
    write("freeze.txt", "torch==2.10.0+cu128\ntrainer==2.0\n")
    done = pinsmith(
        "lock", "--from", "freeze.txt", "--python-version", "3.13", "--profile", "job.toml", "-o", "out/"
    )
    assert done.code == 0, done.err
    assert 'requires-python = "==3.13.*"' in Path("out/pylock.toml").read_text()
