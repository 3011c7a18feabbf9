import shutil
import ssl

import pytest

from tests.support.images import run
from tests.support.index import Index
from tests.support.wheels import build_wheel

FAST = ("--no-verify", "--no-compile")


@pytest.fixture
def only_pip_settings(index, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_OFFLINE", "")  # uv rejects an empty variable, as Colab has had them
    index.add("app", "1")
    index.add("app", "2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_index_and_constraints_in_pip_conf_reach_uv(
    image, index, only_pip_settings, write, tmp_path, encoding
):
    limits = write("limits.txt", "App<2\n")
    text = f"[global]\r\nindex_url = {index.url}\r\n[install]\r\nconstraint = {limits}\r\n"
    (tmp_path / "pip.conf").write_bytes(text.encode(encoding))
    assert image.pinsmith("plan", "--json", "app", env={"PIP_CONFIG_FILE": "pip.conf"}).changes == {
        "app": (None, "1")
    }


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "UV_CONSTRAINT"])
def test_a_constraint_that_blocks_the_plan_is_named_with_its_line(image, index, write, variable):
    index.add("app", "2")
    limits = write("limits.txt", "# vendor\napp<2\n")
    result = image.pinsmith("plan", "app", env={variable: f"/no/such/file {limits}"})
    assert result.code == 1 and f"app<2 (from {limits}:2)" in result.err


def test_extra_indexes_and_find_links_are_searched_as_pip_searches_them(image, index, tmp_path):
    extra = Index(tmp_path / "extra")
    extra.add("app", "1", ["lib"])
    index.add("app", "2", ["lib"])
    links = Index(tmp_path / "links").add("lib", "1").parent
    env = {"PIP_EXTRA_INDEX_URL": extra.url, "PIP_FIND_LINKS": f"/no/such/folder {links}"}
    assert image.pinsmith("install", "--json", *FAST, "app", env=env).changes == {
        "app": (None, "2"),
        "lib": (None, "1"),
    }


def test_pips_certificate_reaches_uv(image, index, only_pip_settings, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("this needs openssl to make a certificate")
    new = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2")
    run(*new, "-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem")
    leaf = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
    run(
        *new,
        "-subj",
        "/CN=index",
        *leaf,
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    accept = index.server.get_request
    index.server.get_request = lambda: (lambda s, a: (context.wrap_socket(s, server_side=True), a))(*accept())
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("http:", "https:"))
    assert image.pinsmith("plan", "app").code == 3
    assert image.pinsmith("install", *FAST, "app", env={"PIP_CERT": str(tmp_path / "ca.pem")}).code == 0


@pytest.mark.parametrize("password", ["s3cret-word", "wrong-word"])
def test_an_index_password_is_used_and_never_shown_or_stored(image, index, torch_index, password):
    for served in (index, torch_index):
        served.credentials = "me:s3cret-word"
    index.add("app", "1", ["torch"])
    torch_index.add("torch", "2.10.0+cu128")
    default, pinned = (served.url.replace("//", f"//me:{password}@") for served in (index, torch_index))
    wanted = ("app", "torch==2.10.0+cu128", "--torch-index", pinned)
    shown = image.pinsmith("plan", *wanted, env={"UV_DEFAULT_INDEX": default})
    result = image.pinsmith("install", "--json", *FAST, *wanted, env={"UV_DEFAULT_INDEX": default})
    assert result.code == (0 if password == "s3cret-word" else 3), result.err
    stored = "".join(path.read_text(errors="replace") for path in image.site.rglob("*") if path.is_file())
    assert password not in shown.out + shown.err + result.out + result.err + stored


def test_an_index_without_range_requests_still_yields_metadata(image, index):
    index.ranges = False
    index.add("app", "1", ["lib"])
    index.add("lib", "1")
    reasons = {c["name"]: c["reason"] for c in image.pinsmith("plan", "--json", "app").json["changes"]}
    assert reasons["lib"] == "needed by app"


def test_find_links_in_a_requirements_file_may_have_a_space(image, index, tmp_path, write):
    build_wheel(tmp_path / "my wheels", "app", "1")
    wanted = write("requirements.txt", "-f 'my wheels'\napp\n")
    assert image.pinsmith("install", "--json", *FAST, "-r", wanted).changes == {"app": (None, "1")}
