"""No token or password reaches an output or a file, and hiding them spoils nothing."""

import json
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.images import pinsmith, run
from tests.support.wheels import build_wheel

TOKEN = "Zq7Xk2Vw9Rt4Lm8N"
PASSWORDS = {
    "plain": TOKEN,
    "quote": f"it's{TOKEN}",
    "slash": f"{TOKEN}/{TOKEN}",
    "at": f"a@{TOKEN}/{TOKEN}#x",
    "long": TOKEN * 200,
}


def assert_hidden(*texts):
    for text in texts:
        assert TOKEN[:6] not in text and TOKEN[-6:] not in text, text


def own_files(image):
    """The text of all that pinsmith keeps in the image."""
    paths = [path for path in image.site.rglob("*") if "pinsmith" in str(path.relative_to(image.site))]
    return [path.read_text(errors="replace") for path in paths if path.is_file()]


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def private(tmp_path):
    """The address of a server that has aa 1 under /TOKEN/simple."""
    build_wheel(tmp_path / "served" / TOKEN / "simple" / "aa", "aa", "1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("kind", ["plain", "long"])
def test_a_long_log_line_is_redacted_before_it_is_cut(kind, write):
    line = f"ImportError: {'x' * 218} https://me:{PASSWORDS[kind]}@host.invalid/simple failed"
    log = write("log", f'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n{line}\n')
    done = pinsmith("explain", "--from", "empty", "--json", log)
    assert "ImportError" in done.out
    assert_hidden(done.out, done.err)


@pytest.mark.parametrize("kind", PASSWORDS)
def test_a_bad_line_of_a_list_is_quoted_without_its_password(kind, write):
    line = f"{'see ' * 14}https://me:{PASSWORDS[kind]}@host.invalid/simple"
    done = pinsmith("check", "--from", write("list", f"aa==1\n{line}\nbb==1\n"))
    assert done.code == 2 and "list:2" in done.err
    assert_hidden(done.err)


@pytest.mark.parametrize("kind", PASSWORDS)
def test_a_snapshot_holds_no_password(kind, write):
    listed = write("list", f"aa @ git+https://me:{PASSWORDS[kind]}@host.invalid/aa@main\n")
    pinsmith("probe", "--from", listed, "--output", "saved.json")
    saved = json.loads(Path("saved.json").read_text())
    assert saved["packages"]["aa"]["url"] == "git+https://host.invalid/aa@main"


@pytest.mark.parametrize("kind", ["quote", "slash", "long"])
def test_an_odd_password_of_an_index_reaches_no_export_and_no_error(kind, image, index, write):
    index.add("aa", "1")
    url = index.url.replace("://", f"://me:{PASSWORDS[kind]}@")
    for name in ("aa", "absent"):
        done = image.pinsmith("plan", "--format", "sh", "-r", write("r.txt", f"--index-url {url}\n{name}\n"))
        assert_hidden(done.out, done.err)


@pytest.mark.parametrize("format", ["sh", "notebook", "requirements", "dockerfile", "pep723", "json"])
def test_an_export_refers_to_the_variable_that_holds_a_token(format, image, private, write):
    write("r.txt", f"--index-url {private}/${{ENTITLEMENT}}/simple\naa\n")
    done = image.pinsmith("plan", "--format", format, "-r", "r.txt", env={"ENTITLEMENT": TOKEN})
    assert done.code == 0, done.err
    assert_hidden(done.out, done.err)
    assert format == "json" or "set ENTITLEMENT yourself" in done.out


@pytest.mark.parametrize("format", ["sh", "notebook", "requirements"])
@pytest.mark.parametrize("place", ["path", "password"])
def test_such_an_export_installs_once_the_variable_is_set(format, place, image, index, private, write):
    index.add("aa", "1")
    index.credentials = f"me:{TOKEN}"
    url = f"{private}/${{TOKEN}}/simple" if place == "path" else index.url.replace("://", "://me:${TOKEN}@")
    write("r.txt", f"--index-url {url}\naa\n")
    env = {"TOKEN": TOKEN, "PYTHON": str(image.python)}
    env["PATH"] = os.pathsep.join([os.path.dirname(find_uv_bin()), os.environ["PATH"]])
    script = write("export", image.pinsmith("plan", "--format", format, "-r", "r.txt", env=env).out)
    assert_hidden(script.read_text())
    commands = {
        "sh": ["sh"],
        "notebook": [image.python],
        "requirements": ["uv", "pip", "install", "-p", image.python, "-r"],
    }
    done = run("env", "-u", "UV_DEFAULT_INDEX", *commands[format], script, env=env)
    assert image.versions() == {"aa": "1"}, done


def test_a_lock_refers_to_the_variable_and_installs_with_it(image, private, write):
    write("r.txt", f"--index-url {private}/${{ENTITLEMENT}}/simple\naa\n")
    env = {"ENTITLEMENT": TOKEN}
    done = image.pinsmith("lock", "-r", "r.txt", env=env)
    assert "ENTITLEMENT" in done.err
    assert_hidden(Path("pylock.toml").read_text(), done.out, done.err)
    done = image.pinsmith("install", "--lock", "pylock.toml", env=env)
    assert image.versions() == {"aa": "1"}, done.err
    assert_hidden(done.out, done.err, *own_files(image))


def test_a_token_in_a_requirements_url_is_not_recorded_or_probed(image, index, private, write):
    write("r.txt", f"aa @ {private}/${{ENTITLEMENT}}/simple/aa/aa-1-py3-none-any.whl\n")
    done = image.pinsmith("install", "-r", "r.txt", env={"ENTITLEMENT": TOKEN})
    assert image.versions() == {"aa": "1"}, done.err
    assert_hidden(done.out, done.err, *own_files(image))
    probed = image.pinsmith("probe", "--json")  # the variable is not set here
    assert probed.json["ok"]
    assert_hidden(probed.out)
    index.add("bb", "1")
    assert image.pinsmith("install", "bb", "--json").changes == {"bb": (None, "1")}
    assert image.pinsmith("check", "-r", "r.txt", env={"ENTITLEMENT": TOKEN}).code == 0


def test_a_variable_that_only_picks_a_file_is_filled_in(image, index, write):
    index.add("aa", "1")
    write("r.txt", f"--index-url {index.url.replace('simple', '${AREA}')}\naa\n")
    done = image.pinsmith("plan", "--format", "requirements", "-r", "r.txt", env={"AREA": "simple"})
    assert f"--index-url {index.url}\n" in done.out


@pytest.mark.parametrize(
    "command",
    [("plan", "--format", each) for each in ("sh", "requirements", "json", "table")] + [("lock",)],
    ids=lambda command: command[-1],
)
def test_a_password_that_is_also_a_packages_name_changes_nothing(command, image, index):
    index.add("postgres", "1", ["transformers"]), index.add("transformers", "1")

    def result(**env):
        done = image.pinsmith(*command, "postgres", env=env)
        assert done.code == 0
        return Path("pylock.toml").read_text() if command == ("lock",) else done.out

    assert result(POSTGRES_PASSWORD="postgres", CACHE_KEY="transformers") == result()


def test_a_name_in_json_is_kept_even_if_it_looks_like_a_token(write):
    listed = write("list", "x9z8y7w6v5==1\n")
    done = pinsmith("probe", "--json", "--from", listed, env={"API_KEY": "x9z8y7w6v5"})
    assert done.json["packages"]["x9z8y7w6v5"]["name"] == "x9z8y7w6v5"


def test_a_password_that_reads_like_a_word_is_hidden_where_a_log_is_quoted(write):
    log = write("log", "ValueError: cannot log in with correcthorse\n")
    done = pinsmith("explain", "--from", "empty", log, env={"DB_PASSWORD": "correcthorse"})
    assert "cannot log in with ***" in done.out


@pytest.fixture(
    params=[
        f'HF_TOKEN = "{TOKEN}"',
        f'github_pat = "{TOKEN}"',
        f'PROXY = "http://me:a/{TOKEN}@host.invalid"',
    ],
    ids=["token", "lower-case", "url"],
)
def secret_profile(request, write):
    return write("p.toml", f'format = 1\n[env]\nHF_HUB_DISABLE_IMPLICIT_TOKEN = "1"\n{request.param}\n')


def test_a_secret_in_a_profile_is_printed_by_no_command(secret_profile, image):
    results = [pinsmith("profiles", "show", secret_profile, *flags) for flags in ((), ("--json",))]
    results += [image.pinsmith(name, "--profile", secret_profile) for name in ("env", "check", "plan")]
    for done in results:
        assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" in done.out
        assert_hidden(done.out, done.err)


def test_a_secret_in_a_profile_is_not_persisted_but_run_sets_it(secret_profile, image):
    done = image.pinsmith("install", "--persist-env", "--profile", secret_profile)
    assert_hidden(done.out, done.err, *own_files(image))
    assert "A secret is not stored" in done.out
    assert image.run("import os; print(os.environ['HF_HUB_DISABLE_IMPLICIT_TOKEN'])").out == "1\n"
    assert TOKEN in image.pinsmith("run", "--", "env").out


@pytest.mark.parametrize("text", [f'[env]\nHF_TOKEN = ["{TOKEN}"]', f'env = ["HF_TOKEN={TOKEN}"]'])
def test_a_mistake_in_a_profiles_variables_does_not_quote_the_secret(text, write):
    done = pinsmith("profiles", "validate", write("p.toml", f"format = 1\n{text}\n"))
    assert done.code == 2
    assert_hidden(done.err)


def test_a_secret_that_an_older_release_persisted_survives_another_install(image, index, write):
    index.add("aa", "1")
    image.pinsmith("install", "--persist-env", "--profile", write("p.toml", 'format = 1\n[env]\nOLD = "x"\n'))
    for path in (*image.site.rglob("choices.json"), image.site / "pinsmith-env.pth"):
        path.write_text(path.read_text().replace("OLD", "OLD_TOKEN"))
    assert image.pinsmith("install", "--profile", "none", "aa").code == 0
    assert image.run("import os; print(os.environ['OLD_TOKEN'])").out == "x\n"


def test_a_rule_from_fix_holds_no_secret_and_keeps_its_names(image, index, write):
    fails = "import os\nraise ImportError('postgres refuses ' + os.environ['DB_SECRET'] + ' today')"
    for version, month, source in (("1", 1, ""), ("2", 3, fails)):
        index.add("postgres", version, date=f"2025-0{month}-01", files={"postgres/__init__.py": source})
    image.add("postgres", "2", files={"postgres/__init__.py": fails})
    requirer = {"requires": ["postgres"], "files": {"asker/__init__.py": "import postgres"}}
    image.add("asker", "1", **requirer), index.add("asker", "1", date="2025-02-01", **requirer)
    env = {"DB_SECRET": TOKEN, "POSTGRES_PASSWORD": "postgres"}
    done = image.pinsmith("fix", "--json", "--dry-run", "--", image.python, "-c", "import asker", env=env)
    assert_hidden(done.out, done.err)
    assert "postgres refuses ... today" in done.json["rules"] and "***" not in done.json["rules"]


def test_a_token_in_the_path_of_an_index_reaches_no_lock_and_the_lock_still_works(
    image, index, write, tmp_path
):
    token = "x7Kq2LmZ9aTb4WcE"
    index.add("app", "1")
    index.prefix = f"/{token}/acme"
    url = index.url.replace("/simple", f"{index.prefix}/simple")
    env = {
        "UV_DEFAULT_INDEX": "",
        "PIP_CONFIG_FILE": str(write("pip.conf", f"[global]\nindex-url = {url}\n")),
    }
    results = [image.pinsmith("lock", "--json", "app", env=env), image.pinsmith("plan", "app==2", env=env)]
    lock = (tmp_path / "pylock.toml").read_text()
    assert "${INDEX_TOKEN}" in lock and token not in lock + str(results)

    env = {"UV_DEFAULT_INDEX": (tmp_path / "temp").as_uri(), "INDEX_TOKEN": token}
    result = image.pinsmith("install", "--no-verify", "--lock", "pylock.toml", env=env)
    assert (result.code, image.versions()) == (0, {"app": "1"}), result.err
