"""Packages that install the same files, in real environments."""

import pytest

from pinsmith.image.snapshot import Package
from pinsmith.knowledge import modules
from pinsmith.knowledge.rules import Fix


def variant(name, module="runtime"):
    return {"files": {f"{module}/__init__.py": f"MAKER = {name!r}", f"{module}/common.py": "SAME = 1"}}


def install(image, index, *names, module="runtime"):
    for name in names:
        image.install(name, "1", **variant(name, module))
        index.add(name, "1", **variant(name, module))


def test_files_that_another_packages_removal_took_are_installed_again(image, index, write):
    install(image, index, "runtime-gpu", "runtime")
    image.pip("uninstall", "--yes", "runtime")
    write("job.py", "import runtime; print(runtime.MAKER)")
    assert image.pinsmith("check", "job.py", "--json").findings["files-removed", "runtime-gpu"] == "error"
    result = image.pinsmith("run", "--install", "--", "python", "job.py")
    assert (result.out, image.versions()) == ("runtime-gpu\n", {"runtime-gpu": "1"})


@pytest.mark.parametrize("other", ["runtime", "runtime-cpu"])
def test_a_jobs_package_that_was_overwritten_is_installed_again_once(image, index, other):
    install(image, index, "runtime-gpu", other)
    assert not image.pinsmith("check", "--json").findings
    assert image.pinsmith("install", "runtime-gpu", "--json").changes == {"runtime-gpu": ("1", "1")}
    assert image.run("import runtime; print(runtime.MAKER)").out == "runtime-gpu\n"
    assert not image.pinsmith("install", "runtime-gpu", "--json").changes


@pytest.mark.parametrize(
    ("first", "last", "severity", "changes"),
    [
        ("onnxruntime", "onnxruntime-gpu", "note", []),
        ("onnxruntime-gpu", "onnxruntime", "warning", ["onnxruntime-gpu"]),
        ("one", "other", "warning", []),
    ],
)
def test_of_two_variants_in_the_job_only_the_fuller_one_is_put_back(
    image, index, write, first, last, severity, changes
):
    install(image, index, first, last, module="onnxruntime")
    write("needs.txt", f"{first}\n{last}\n")
    report = image.pinsmith("check", "--no-rules", "-r", "needs.txt", "--json")
    assert report.findings == {("files-overwritten", first): severity}
    assert list(image.pinsmith("plan", "--no-rules", "-r", "needs.txt", "--json").changes) == changes


def test_a_stray_folder_that_an_image_deleted_is_no_damage(image):
    image.install("odd-name", "1", files={"odd.py": "x = 1", "tests/__init__.py": "y = 1 + 2 + 3"})
    (image.site / "tests" / "__init__.py").unlink()
    assert not image.pinsmith("check", "--json").findings


def test_a_shared_namespace_and_shared_tests_are_no_damage(image, write):
    for name in ("one", "two"):
        files = {"backports/__init__.py": f"# {name}", f"backports/{name}.py": "x = 1"}
        image.install(f"backports-{name}", "1", files=files)
        image.install(f"py-{name}", "1", files={"tests/__init__.py": name, f"{name}.py": "x = 1"})
    write("needs.txt", "backports-one\npy-one\n")
    assert not image.pinsmith("check", "-r", "needs.txt", "--json").findings


def test_the_table_names_the_sibling_that_has_a_missing_name():
    plain = {"opencv-python-headless": Package("opencv-python-headless", "4.11.0.86")}
    contrib = Package("opencv-contrib-python", "4.10.0.84", overwritten_by="opencv-python-headless")
    table = modules.load_siblings()
    added = table.supplying("cv2.ximgproc.thinning", plain)
    assert added == Fix(install=("opencv-contrib-python-headless==4.11.0.86",))
    assert table.supplying("cv2.face", plain | {contrib.name: contrib}) == Fix(reinstall=(contrib.name,))
    assert table.supplying("cv2.faces", plain) is None
