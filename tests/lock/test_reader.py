import pytest

from pinsmith.base.errors import BadInput
from pinsmith.image import saved
from pinsmith.lock import pylock

PYTHON = saved.with_python_version(saved.load("empty"), "3.11").python
HEAD = 'lock-version = "1.0"\ncreated-by = "a test"\n'


def row(name="app", version="1.0", more=""):
    wheel = f'url = "https://example.invalid/{name}-{version}-py3-none-any.whl"'
    hashes = f'hashes = {{ sha256 = "{"a" * 64}" }}'
    return (
        f'[[packages]]\nname = "{name}"\nversion = "{version}"\n{more}\nwheels = [{{ {wheel}, {hashes} }}]\n'
    )


def versions(path):
    return {name: pin.version for name, pin in pylock.load(path).pins_for(PYTHON).items()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "pylock.toml").write_text(HEAD + row("My_App"), encoding=encoding, newline="\r\n")
    assert versions("pylock.toml") == {"my-app": "1.0"}


def test_markers_choose_by_python_and_by_the_default_groups(write):
    markers = {
        ("split", "1.0"): "python_version < '3.11'",
        ("split", "2.0"): "python_version >= '3.11'",
        ("main", "1.0"): "'default' in dependency_groups",
        ("dev", "1.0"): "'dev' in dependency_groups or 'dev' in extras",
        ("plain", "1.0"): "'fast' not in extras",
    }
    rows = "".join(row(*pin, f'marker = "{marker}"') for pin, marker in markers.items())
    write("pylock.toml", HEAD + 'default-groups = ["default"]\n' + rows)
    assert versions("pylock.toml") == {"split": "2.0", "main": "1.0", "plain": "1.0"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("app==1.0\n", "is not a pylock.toml"),
        (HEAD, "may have been cut short"),
        (HEAD.replace("1.0", "2.0") + row(), "this pinsmith reads 1"),
        (HEAD + row() + "[tool.pinsmith]\nformat = 2\n", "this pinsmith reads 1"),
        (HEAD + row() + row(version="2.0"), "lists app twice"),
        (HEAD + row().replace("sha256", "md5"), r"packages\[1\].wheels\[1\].hashes.sha256"),
        (HEAD + row("app --pre"), "is not a package's name"),
        (HEAD + row(version="latest"), "is not a version"),
        (HEAD + row().replace("invalid/", "invalid/\\n--pre"), "control character"),
        (HEAD + row(more='marker = "on linux"'), "cannot evaluate the marker"),
        (HEAD + '[[packages]]\nname = "app"\n', "no wheels and no other source"),
        (HEAD + row() + '[tool.pinsmith]\nformat = 1\nenv = { "A B" = "1" }\n', "not the name of a variable"),
    ],
)
def test_a_bad_lock_is_refused_with_its_cause(write, text, why):
    write("pylock.toml", text)
    with pytest.raises(BadInput, match=why):
        versions("pylock.toml")


def test_an_archive_is_a_wheel_by_its_file_name_even_with_a_subdirectory(write):
    archive = 'url = "https://example.invalid/app-1-py3-none-any.whl", subdirectory = "s"'
    hashes = f'hashes = {{ sha256 = "{"a" * 64}" }}'
    write("pylock.toml", HEAD + f'[[packages]]\nname = "app"\narchive = {{ {archive}, {hashes} }}\n')
    (pin,) = pylock.load("pylock.toml").pins
    assert pin.url.endswith(".whl#subdirectory=s")
    assert not pin.needs_build
