"""A line of the project's that gives a URL is installed from there, and then stays."""

import pytest

from tests.support.images import run
from tests.support.wheels import source_files


@pytest.mark.parametrize("revision", ["", "@main"])
def test_a_scripts_git_line_is_installed_with_its_other_lines(image, index, write, tmp_path, revision):
    index.add("other", "1")
    for name, text in source_files("my-lib", "1").items():
        write(f"repository/{name}", text)
    git = ("git", "-C", "repository", "-c", "user.name=me", "-c", "user.email=me@localhost")
    for words in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "first")):
        assert run(*git, *words).code == 0
    lines = f'"other", "my-lib @ git+{(tmp_path / "repository").as_uri()}{revision}"'
    write("job/job.py", f"# /// script\n# dependencies = [{lines}]\n# ///\nimport other, my_lib\n")
    result = image.pinsmith("run", "--fix", "--", "python", "job/job.py")
    assert (result.code, image.versions()) == (0, {"other": "1", "my-lib": "1"}), result.err


def test_a_url_line_holds_its_package_against_a_repair(image, index, write):
    index.add("lib", "1", date="2025-01-01", files={"lib.py": "def old(): pass"})
    wheel = index.add("lib", "2", date="2025-03-01", files={"lib.py": ""})
    app = index.add("app", "1", ["lib"], date="2025-02-01", files={"app.py": "from lib import old"})
    image.uv_install(wheel, app)
    write("requirements.txt", f"app\nlib @ {wheel.as_uri()}\n")
    result = image.pinsmith("run", "--fix", "--", "python", write("job.py", "import app"))
    assert (result.code, image.versions()["lib"]) == (1, "2"), result.err
