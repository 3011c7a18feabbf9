"""Which of pip's and uv's settings apply, and what a wrong one gives."""

import pytest

pytestmark = pytest.mark.usefixtures("no_pypi")

FAST = ("--no-verify", "--no-compile")
BAD = "http://me:s3cret-word@127.0.0.1:port/simple"


@pytest.fixture(autouse=True)
def only_files(index, monkeypatch, tmp_path):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    index.add("app", "1", ["lib"])
    index.add("lib", "1")
    index.add("lib", "2")


@pytest.mark.parametrize(
    "text",
    [
        '[[tool.poetry.source]]\nname = "mine"\ndefault = true\n',
        '[tool.other]\nindex-url = "anything"\n',
        '[tool.uv]\nrequired-version = "==0.1"\n',
        '[tool.uv]\noverride-dependencies = ["lib==1"]\n',
        '[tool.uv]\nconstraint-dependencies = ["lib<2"]\nresolution = "lowest"\n',
        '[tool.uv.pip]\ntarget = "elsewhere"\nno-deps = true\n',
    ],
)
def test_other_settings_of_the_folder_do_not_apply(image, write, text):
    write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\n' + text)
    result = image.pinsmith("install", *FAST, "app")
    assert (result.code, image.versions()) == (0, {"app": "1", "lib": "2"}), result.err


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.toml", 'required-version = "==0.1"\nindex-url = "{}"\n'),
        ("pyproject.toml", '[tool.uv]\nindex = [{{url = "{}", name = "mine", default = true}}]\n'),
        ("home/.config/uv/uv.toml", '[pip]\nindex-url = "{}"\nrequire-hashes = true\n'),
    ],
)
def test_uvs_index_applies_from_a_parent_folder_or_the_users_file(image, index, extra, write, file, text):
    extra.add("app", "7")
    write(file, text.format(extra.url))
    folder = write("project/src/train.py", "").parent
    assert image.pinsmith("install", *FAST, "app", cwd=folder).code == 0
    assert (image.versions(), index.requests) == ({"app": "7"}, [])


def test_a_named_index_takes_its_login_from_uvs_variables(image, index, extra, write):
    extra.credentials = "me:s3cret-word"
    extra.add("app", "0.5")
    write("uv.toml", f'[[index]]\nname = "my-corp"\nurl = "{extra.url}"\n')
    env = {"UV_INDEX_MY_CORP_USERNAME": "me", "UV_INDEX_MY_CORP_PASSWORD": "s3cret-word"}
    assert image.pinsmith("lock", "app", "--wheelhouse", "wheels", env=env).code == 0
    assert image.pinsmith("plan", "app==1", env=env).code == 1
    assert "app" not in index.asked_about


def test_find_links_in_uvs_file_start_at_its_folder(image, extra, write):
    extra.add("solo", "1")
    write("uv.toml", 'no-index = true\nfind-links = ["extra/solo"]\n')
    folder = write("project/train.py", "").parent
    assert image.pinsmith("plan", "--json", "solo", cwd=folder).changes == {"solo": (None, "1")}


@pytest.mark.parametrize(
    "variable",
    ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX", "PINSMITH_TORCH_INDEX"],
)
def test_a_malformed_url_in_a_variable_is_bad_input(image, variable):
    result = image.pinsmith("plan", "app", env={variable: BAD})
    assert result.code == 2 and variable in result.err and "s3cret" not in result.err


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", f"--index-url {BAD}\napp\n"),
        ("pip.conf", f"[global]\nextra-index-url = {BAD}\n"),
        ("uv.toml", f'[[index]]\nurl = "{BAD}"\n'),
        ("pip.conf", "[global]\nno-index = true  # comment\n"),
        ("pip.conf", f"extra-index-url = {BAD}\n"),
    ],
)
def test_a_wrong_setting_in_a_file_is_bad_input(image, write, file, text):
    write("requirements.txt", "app\n")
    write(file, text)
    result = image.pinsmith("plan", "-r", "requirements.txt", env={"PIP_CONFIG_FILE": "pip.conf"})
    assert result.code == 2 and file in result.err and "s3cret" not in result.err


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:99999/simple",
        "http://[::1/simple",
        "https:///simple",
        "htp://127.0.0.1/simple",
        "http://127.0.0.1:s3cret/word@127.0.0.1/simple",
        "{}  # comment",
    ],
)
def test_every_kind_of_malformed_url_is_bad_input(image, index, url):
    result = image.pinsmith("plan", "app", "--torch-index", url.format(index.url))
    assert result.code == 2 and "--torch-index" in result.err and "s3cret" not in result.err


def test_an_index_that_is_no_url_and_no_folder_is_not_a_missing_package(image):
    result = image.pinsmith("plan", "app", env={"PIP_INDEX_URL": "no-such-folder/simple"})
    assert result.code == 3 and "PIP_INDEX_URL" in result.err


def test_without_a_home_no_cache_is_made_in_the_working_folder(image, write, monkeypatch):
    # A container's uid may be in no user database. Here Python is told so.
    hook = "import pwd\ndef getpwuid(uid):\n    raise KeyError(uid)\npwd.getpwuid = getpwuid\n"
    hooks = write("hooks/sitecustomize.py", hook).parent
    folder = write("project/train.py", "").parent
    monkeypatch.delenv("HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(hooks))
    monkeypatch.setenv("UV_CACHE_DIR", str(hooks / "cache"))
    result = image.pinsmith("plan", "app", env={"PYTHONPATH": str(hooks)}, cwd=folder)
    assert (result.code, [path.name for path in folder.iterdir()]) == (0, ["train.py"])
