"""An install removes or overwrites only what is the package's."""

import shutil

import pytest

from tests.support.images import run

FAST = ("--no-verify", "--no-compile")
EXTEND_PATH = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"


def add_egg_info(image, name, top_level, files):
    """As Debian installs a package: with no list of its files."""
    info = f"{name.replace('-', '_')}-1.egg-info"
    metadata = {f"{info}/PKG-INFO": f"Name: {name}\nVersion: 1\n", f"{info}/top_level.txt": top_level}
    for path, text in (files | metadata).items():
        (image.site / path).parent.mkdir(parents=True, exist_ok=True)
        (image.site / path).write_text(text)


@pytest.mark.parametrize("sibling", ["egg-info", "wheel", "no metadata"])
@pytest.mark.parametrize(
    ("name", "own", "other", "shared"),
    [
        ("lazr.uri", "lazr/uri", "lazr/restfulclient", {"lazr/__init__.py": EXTEND_PATH}),
        ("protobuf", "google/protobuf", "google/auth", {}),
    ],
)
def test_a_sibling_in_a_namespace_stays(image, index, name, own, other, shared, sibling):
    top = own.partition("/")[0]
    add_egg_info(image, name, top, {f"{own}/__init__.py": "V = 1", f"{own}/old.py": "", **shared})
    theirs = {f"{other}/__init__.py": "V = 'theirs'"}
    if sibling == "wheel":
        image.add(other.replace("/", "-"), "1", files=theirs)
    else:
        add_egg_info(image, other.replace("/", "-"), top, theirs)
    if sibling == "no metadata":
        shutil.rmtree(image.site / f"{other.replace('/', '_')}-1.egg-info")
    index.add(name.replace(".", "-"), "2", files={f"{own}/__init__.py": "V = 2"})
    before = image.tree()
    assert image.pinsmith("install", *FAST, f"{name}==2").code == 0
    modules = [path.replace("/", ".") for path in (own, other)]
    shown = image.run("import {0}, {1}; print({0}.V, {1}.V)".format(*modules))
    assert (shown.out, (image.site / own / "old.py").exists()) == ("2 theirs\n", False)
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_a_package_without_a_file_list_goes_whole_with_its_script(image, index):
    add_egg_info(image, "PyYAML", "yaml", {"yaml/__init__.py": "", "yaml/old.py": ""})
    (image.site / "PyYAML-1.egg-info" / "entry_points.txt").write_text("[console_scripts]\nyml = yaml:old\n")
    (image.root / "bin" / "yml").write_text("old")
    index.add("pyyaml", "2", files={"yaml/__init__.py": "def main(): print(2)"}, scripts={"yml": "yaml:main"})
    assert image.pinsmith("install", *FAST, "pyyaml==2").code == 0
    assert (run(image.root / "bin" / "yml").out, (image.site / "yaml" / "old.py").exists()) == ("2\n", False)


def tool(index, version):
    files = {"tool.py": f"def main(): print({version})"}
    return index.add(
        "tool", version, files=files, scripts={"tool": "tool:main", f"tool{version}": "tool:main"}
    )


def test_scripts_go_to_the_interpreters_own_folder_when_site_packages_is_a_link(
    image, index, write, tmp_path
):
    theirs = [write(f"disk/bin/{name}", "mine") for name in ("tool", "tool1")]
    real = tmp_path / "disk" / "a" / "b" / "packages"
    real.parent.mkdir(parents=True)
    image.site.rename(real)
    image.site.symlink_to(real)
    for version in "12":
        tool(index, version)
        assert image.pinsmith("install", *FAST, f"tool=={version}").code == 0
    assert sorted(path.name for path in (image.root / "bin").glob("tool*")) == ["tool", "tool2"]
    assert run(image.root / "bin" / "tool").out == "2\n"
    assert image.pinsmith("check", "--files").code == 0
    assert (image.pinsmith("undo").code, run(image.root / "bin" / "tool1").out) == (0, "1\n")
    assert [path.read_text() for path in theirs] == ["mine", "mine"]


def test_a_script_that_no_package_owns_stays(image, index):
    mine = image.root / "bin" / "tool"
    mine.write_text("mine")
    for version in "12":
        tool(index, version)
        result = image.pinsmith("install", *FAST, "--no-backup", f"tool=={version}")
        assert (result.code, mine.read_text()) == (0, "mine")
        assert f"Not replacing {mine}" in result.err
    assert image.pinsmith("check", "--files").code == 0


def test_a_module_that_no_package_owns_is_saved_for_good(image, index):
    (image.site / "tool.py").write_text("mine")
    tool(index, "1")
    result = image.pinsmith("install", *FAST, "--no-backup", "tool")
    assert (result.code, "A copy is kept" in result.err) == (0, True)
    assert (image.site / ".pinsmith" / "saved" / "tool.py").read_text() == "mine"


def test_a_link_to_the_users_checkout_is_not_written_through(image, index, write):
    image.add("aa", "1")
    mine = write("checkout/aa/__init__.py", "my_work = True")
    shutil.rmtree(image.site / "aa")
    (image.site / "aa").symlink_to(mine.parent)
    index.add("aa", "2")
    assert (image.pinsmith("install", *FAST, "aa==2").code, mine.read_text()) == (3, "my_work = True")
