import shutil

from tests.support.images import run

FAST = ("--no-verify", "--no-compile")
LIBRARY = "nvidia/nccl/lib/libnccl.so.2"


def test_console_scripts_work_and_undo_brings_back_the_old_ones(image, index):
    image.install("app", "1", files={"app.py": "def main(): print('one')"}, scripts={"old": "app:main"})
    index.add("app", "2", files={"app/__init__.py": "def main(): print('two')"}, scripts={"new": "app:main"})
    before = image.tree()
    assert image.pinsmith("install", "app==2").code == 0
    assert run(image.root / "bin" / "new").out == "two\n"
    assert not (image.root / "bin" / "old").exists()
    assert image.pinsmith("check", "--files").code == 0
    index.stop()
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)
    assert run(image.root / "bin" / "old").out == "one\n"


def test_what_is_added_is_compiled_and_what_is_removed_leaves_no_importable_folder(image, index):
    image.add("app", "1", files={"app/__init__.py": "", "legacy/__init__.py": ""})
    assert image.run("import legacy").code == 0
    index.add("app", "2")
    assert image.pinsmith("install", "--no-verify", "app==2").code == 0
    assert list((image.site / "app" / "__pycache__").glob("__init__.*.pyc"))
    assert "from" in run(image.python, "-v", "-c", "import app").err.split("app/__pycache__")[1]
    assert image.run("import legacy").code == 1


def test_a_file_that_becomes_a_folder_and_back(image, index):
    image.add("app", "1", files={"app/thing": "a file", "app/other/inner": ""})
    index.add("app", "2", files={"app/thing/inner": "", "app/other": "a file"})
    before = image.tree()
    assert image.pinsmith("install", *FAST, "app==2").code == 0
    assert (image.site / "app" / "other").read_text() == "a file"
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_removing_a_wheel_restores_the_file_that_it_shared(image, index, write):
    rules = 'format = 1\n[[rule]]\nid = "two"\nwhen = ["nccl-cu13", "nccl-cu12"]\nbreaks = "x"\n'
    rules = write("rules.toml", rules + 'fixes = [["remove nccl-cu12"]]')
    image.uv_install(index.add("nccl-cu13", "2", files={LIBRARY: "thirteen"}))
    image.install("nccl-cu12", "1", files={LIBRARY: "twelve"})
    before = image.tree()
    assert image.pinsmith("install", *FAST, "--rules", rules, "nccl-cu13").code == 0
    assert (image.versions(), (image.site / LIBRARY).read_text()) == ({"nccl-cu13": "2"}, "thirteen")
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def test_a_record_cannot_reach_outside_the_environment(image, index, write):
    outside = write("precious.txt", "mine")
    image.add("app", "1")
    with (image.site / "app-1.dist-info" / "RECORD").open("a") as record:
        record.write(f"{outside},,\n../../../../precious.txt,,\n")
    index.add("app", "2")
    assert image.pinsmith("install", *FAST, "app==2").code == 0
    assert outside.read_text() == "mine"


def test_undo_refuses_when_something_else_changed_those_packages(image, index):
    for name in ("one", "two", "three"):
        index.add(name, "1")
    assert image.pinsmith("install", *FAST, "one", "two", "three").code == 0
    image.install("one", "2")
    (image.site / "two" / "__init__.py").unlink()
    (image.site / "two" / "__init__.py").write_text("my_edit = True")
    changed = image.tree()
    result = image.pinsmith("undo")
    assert (result.code, image.tree()) == (1, changed)
    assert "one and two changed" in result.err


def test_only_the_last_install_is_kept_and_no_backup_keeps_none(image, index):
    for version in "123":
        index.add("app", version)
    for flags in (["app==1"], ["app==2"]):
        assert image.pinsmith("install", *FAST, *flags).code == 0
    assert image.pinsmith("undo", "--json").changes == {"app": ("2", "1")}
    assert image.pinsmith("undo", "--json").json["applied"] is False
    assert image.pinsmith("install", *FAST, "--no-backup", "app==3").code == 0
    assert [path.name for path in (image.site / ".pinsmith").iterdir()] == ["choices.json"]


def test_a_copy_of_the_environment_undoes_itself_and_not_the_original(image, index, tmp_path):
    index.add("app", "1")
    assert image.pinsmith("install", *FAST, "app").code == 0
    shutil.copytree(image.root, tmp_path / "copy", symlinks=True)
    assert image.pinsmith("undo", "--python", tmp_path / "copy").code == 0
    assert image.versions() == {"app": "1"}
    assert not list((tmp_path / "copy").glob("lib/*/site-packages/app*"))


def test_half_written_packages_are_found_and_mended_by_files(image, index):
    image.uv_install(
        index.add("app", "1", files={"app/a.py": "a = 1", "app/b.py": "b = 1"}), index.add("lib", "1")
    )
    index.add("app", "2")
    whole = image.tree()
    (image.site / "app" / "b.py").unlink()
    (image.site / "lib-1.dist-info" / "RECORD").unlink()
    assert image.pinsmith("check").code == 0
    found = image.pinsmith("check", "--files", "--json").findings
    assert found == {("damaged-package", "app"): "error", ("damaged-package", "lib"): "error"}
    assert image.pinsmith("install", *FAST, "--files", "--json").changes == {
        "app": ("1", "1"),
        "lib": ("1", "1"),
    }
    assert image.pinsmith("check", "--files").code == 0
    assert all(image.tree()[path] == whole[path] for path in whole if path.endswith(".py"))


def test_duplicates_and_corrupt_metadata_are_reinstalled(image, index):
    image.add("trl", "1", ["lib"]).add("trl", "2", ["lib"]).add("lib", "1")
    (image.site / "lib-1.dist-info" / "METADATA").write_bytes(b"\xff\x00\xfe")
    index.add("trl", "1", ["lib"])
    index.add("lib", "1")
    found = image.pinsmith("check", "--json").findings
    assert found == {("duplicate-package", "trl"): "error", ("corrupt-metadata", "lib"): "error"}
    assert image.pinsmith("install", *FAST).code == 0
    assert sorted(path.name for path in image.site.glob("*-info")) == ["lib-1.dist-info", "trl-1.dist-info"]
    assert image.pinsmith("check", "--json").findings == {}


def test_the_packages_of_every_step_are_compiled(image, index, write):
    index.add("app", "1", ["lib"])
    index.add("lib", "1")
    profile = write("p.toml", "format = 1\n[packages.app]\nno_deps = true")
    assert image.pinsmith("install", "--no-verify", "--profile", profile).code == 0
    assert {path.parts[-3] for path in image.site.glob("*/__pycache__/*.pyc")} == {"app", "lib"}
