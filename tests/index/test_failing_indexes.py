"""An index that fails is never taken for one that lacks a version."""

import shutil
import threading

import pytest

from pinsmith.index.web import Web
from tests.support.images import Image

pytestmark = pytest.mark.usefixtures("no_pypi")

FAST = ("--no-verify", "--no-compile")
HTML = {"Content-Type": "text/html"}
TORCH = "torch==2.10.0+cu128"
FAULTS = {
    "401": (401,),
    "403": (403,),
    "login page": (200, b'<form><input type="password"></form><a href="/help">Help</a>', HTML),
    "web page": (200, b"<html><body>Please sign in</body></html>", HTML),
    "loop": (302, b"", {"Location": "/simple/app/"}),
    "in a loop": (302, b"", {"Location": "/simple/app/", **HTML}),
}


def message(result):
    return result.json["error"]["message"]


def notes(result):
    return " ".join(result.json["notes"])


@pytest.mark.parametrize("how", ["closed", "503", "links"])
def test_a_dead_extra_index_never_lets_the_public_package_in(image, index, extra, dead_url, write, how):
    index.add("app", "1")
    extra.fail(503)
    option = "find-links" if how == "links" else "extra-index-url"
    conf = write("pip.conf", f"[global]\n{option} = {extra.url if how == '503' else dead_url}\n")
    result = image.pinsmith("install", "--json", *FAST, "app", env={"PIP_CONFIG_FILE": str(conf)})
    assert (result.code, image.versions()) == (3, {})
    assert f"{option} in {conf}" in message(result)


@pytest.mark.parametrize("setting", ["PIP_EXTRA_INDEX_URL", "UV_INDEX"])
@pytest.mark.parametrize(
    ("place", "why"), [("https://pypi.ngc.nvidia.com", "retired"), ("/no/such", "folder")]
)
def test_a_retired_public_index_and_a_missing_folder_are_skipped(image, index, setting, place, why):
    index.add("app", "1")
    result = image.pinsmith("plan", "--json", "app", env={setting: place})
    assert result.changes == {"app": (None, "1")}
    (reason,) = [row["reason"] for row in result.json["skipped"] if row["check"] == "indexes"]
    assert setting in reason and why in reason


def test_a_dead_extra_index_with_credentials_stops_the_plan(image, index, dead_url):
    index.add("app", "1")
    private = dead_url.replace("//", "//me:s3cret-word@")
    result = image.pinsmith("plan", "--json", "app", env={"PIP_EXTRA_INDEX_URL": private})
    assert result.code == 3 and "s3cret" not in result.out + result.err
    assert "PIP_EXTRA_INDEX_URL" in message(result)


@pytest.mark.parametrize("wanted", ["private>=2", "app"])
def test_a_dead_extra_index_that_supplied_a_package_stops_the_plan(image, index, extra, dead_url, wanted):
    extra.add("private", "1")
    image.uv_install("private", "--default-index", extra.url)
    index.add("private", "99")
    index.add("app", "1", ["private"])
    result = image.pinsmith("plan", "--json", wanted, env={"PIP_EXTRA_INDEX_URL": dead_url})
    assert result.code == 3 and "PIP_EXTRA_INDEX_URL" in message(result)


def test_a_lock_does_not_leave_out_what_a_dead_index_supplied(image, index, extra, dead_url):
    extra.add("private", "1")
    image.uv_install("private", "--default-index", extra.url)
    result = image.pinsmith("lock", env={"PIP_EXTRA_INDEX_URL": dead_url})
    assert result.code == 3 and "PIP_EXTRA_INDEX_URL" in result.err


@pytest.mark.parametrize("fault", [(404,), FAULTS["login page"]])
def test_a_page_of_links_that_is_gone_or_behind_a_login_stops_the_plan(image, index, extra, fault):
    index.add("app", "1")
    extra.fail(*fault)
    result = image.pinsmith("plan", "app", env={"PIP_FIND_LINKS": extra.url})
    assert result.code == 3 and "PIP_FIND_LINKS" in result.out + result.err


def test_a_silent_torch_mirror_is_asked_once(image, index, torch_index):
    index.add("torch", "2.10.0", cuda="12.8")
    released = threading.Event()
    torch_index.fault = lambda _: released.wait() and (503,)
    try:
        result = image.pinsmith("plan", "--json", TORCH, env={"UV_HTTP_TIMEOUT": "1", "UV_HTTP_RETRIES": "3"})
    finally:
        released.set()
    assert "cannot be reached" in notes(result) and len(torch_index.requests) == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_an_extra_index_that_refuses_never_lets_the_public_package_in(image, index, extra, fault):
    index.add("app", "99")
    extra.fail(*FAULTS[fault])
    result = image.pinsmith("install", "--json", *FAST, "app", env={"PIP_EXTRA_INDEX_URL": extra.url})
    assert (result.code, image.versions()) == (3, {})
    assert fault in message(result) and "PIP_EXTRA_INDEX_URL" in message(result)


def test_a_default_index_that_refuses_is_not_replaced_by_an_extra_one(image, index, extra):
    index.fail(401)
    extra.add("app", "99")
    result = image.pinsmith("plan", "--json", "app", env={"PIP_EXTRA_INDEX_URL": extra.url})
    assert result.code == 3 and "UV_DEFAULT_INDEX" in message(result)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_default_index_that_refuses_is_a_failed_operation(image, index, fault):
    image.add("app", "1")
    index.fail(*FAULTS[fault])
    result = image.pinsmith("plan", "--json", "app==2")
    assert result.code == 3 and fault in message(result)


def test_an_empty_list_of_files_is_no_login_page(image, index):
    index.fail(200, b"<html><body><h1>Links for app</h1></body></html>", HTML)
    assert image.pinsmith("plan", "app").code == 1


def test_the_torch_index_as_an_extra_one_may_answer_403_for_what_it_lacks(image, index, torch_index):
    torch_index.add("torch", "2.10.0+cu128")
    index.add("app", "1")
    env = {"PIP_EXTRA_INDEX_URL": torch_index.url}
    assert image.pinsmith("plan", "--json", "app", env=env).changes == {"app": (None, "1")}
    assert image.pinsmith("plan", "app==2", env=env).code == 1


def test_a_login_that_only_uv_has_is_no_refusal(image, index, extra, tmp_path):
    extra.credentials = "me:s3cret-word"
    extra.add("app", "1", ["lib"])
    index.add("lib", "1")
    keyring = tmp_path / "bin" / "keyring"
    keyring.write_text("#!/bin/sh\necho s3cret-word\n")
    keyring.chmod(0o755)
    env = {"PIP_EXTRA_INDEX_URL": extra.url.replace("//", "//me@"), "PIP_KEYRING_PROVIDER": "subprocess"}
    assert image.pinsmith("plan", "--json", "app", env=env).changes.keys() == {"app", "lib"}


def test_a_plan_without_changes_asks_no_index(image, index, extra):
    extra.fail(401)
    result = image.add("app", "1").pinsmith("plan", "app", env={"PIP_EXTRA_INDEX_URL": extra.url})
    assert (result.code, index.requests, extra.requests) == (0, [], [])


def test_the_torch_mirror_is_tried_again_after_a_503(image, index, torch_index):
    torch_index.add("torch", "2.10.0+cu128")
    torch_index.fail(503, times=1)
    result = image.pinsmith("plan", "--json", TORCH, env={"UV_HTTP_RETRIES": "1"})
    assert result.changes == {"torch": (None, "2.10.0+cu128")} and "default index" not in notes(result)


@pytest.mark.skipif(not shutil.which("openssl"), reason="this needs openssl to make a certificate")
def test_a_trusted_host_serves_torch_and_a_wheelhouse(image, index, torch_index, tmp_path):
    torch_index.add("torch", "2.10.0+cu128")
    torch_index.use_tls()
    env = {"PIP_TRUSTED_HOST": "127.0.0.1", "PINSMITH_TORCH_INDEX": torch_index.url}
    result = image.pinsmith("lock", TORCH, "--wheelhouse", "wheels", env=env)
    assert result.code == 0 and "Unverified" not in result.err
    assert [path.name for path in (tmp_path / "wheels").glob("*.whl")] == [
        "torch-2.10.0+cu128-py3-none-any.whl"
    ]


@pytest.mark.parametrize("fault", ["401", "403", "login page"])
def test_a_torch_mirror_that_refuses_is_named_with_the_cause(image, index, torch_index, fault):
    torch_index.fail(*FAULTS[fault])
    result = image.pinsmith("plan", "--json", TORCH)
    assert result.code == 3 and fault in message(result)


def test_a_lock_does_not_leave_torch_out_because_its_mirror_is_down(image, index, torch_index):
    torch_index.fail(503)
    result = image.add("torch", "2.10.0+cu128").pinsmith("lock")
    assert result.code == 3 and "503" in result.err


@pytest.mark.parametrize("wanted", [TORCH, "app"])
def test_as_of_says_that_an_index_gives_no_upload_times(image, index, torch_index, wanted):
    torch_index.add("torch", "2.10.0+cu128", date=None)
    index.add("app", "1", date=None)
    result = image.pinsmith("plan", "--json", "--as-of", "2026-04-25", wanted)
    assert result.code == 3 and "no upload times" in message(result)


def test_a_wheelhouse_download_is_tried_again(image, index):
    index.add("app", "1")
    assert image.pinsmith("install", *FAST, "app").code == 0
    assert image.pinsmith("lock").code == 0
    index.requests.clear()
    image.pinsmith("lock", "--wheelhouse", "first")
    # The download is the last request, so fail that one.
    count = len(index.requests)
    index.requests.clear()
    index.fault = lambda path: (503,) if len(index.requests) == count else None
    assert image.pinsmith("lock", "--wheelhouse", "second", env={"UV_HTTP_RETRIES": "1"}).code == 0
    assert len(index.requests) == count + 1


@pytest.mark.parametrize("status", [404, 503])
def test_a_lock_installs_when_the_index_stops_listing_a_version(image, index, tmp_path, status):
    index.add("app", "1")
    assert image.pinsmith("lock", "app").code == 0
    index.requests.clear()
    page = "/simple/app/"
    index.fault = lambda path: (status,) if path == page and index.requests.count(page) > 1 else None
    other = Image(tmp_path / "other")
    result = other.pinsmith("install", *FAST, "--lock", "pylock.toml")
    assert (result.code, other.versions()) == (0, {"app": "1"}), result.err
    assert index.requests.count(page) > 1


def test_an_install_whose_version_goes_missing_is_a_failed_operation(image, index):
    index.add("app", "1")
    page = "/simple/app/"
    assert image.pinsmith("plan", "app").code == 0
    to_plan = index.requests.count(page)
    index.requests.clear()
    index.fault = lambda path: (404,) if path == page and index.requests.count(page) > to_plan else None
    assert image.pinsmith("install", *FAST, "app").code == 3


def test_a_pinned_yanked_release_is_planned_with_a_warning(image, index):
    index.add("app", "1")
    index.yanked["app"] = "it loses data"
    result = image.pinsmith("plan", "--json", "app==1")
    assert result.changes == {"app": (None, "1")}
    assert "yanked" in notes(result) and "it loses data" in notes(result)


@pytest.mark.skipif(not shutil.which("openssl"), reason="this needs openssl to make a certificate")
def test_https_needs_a_known_certificate_for_that_very_host(index):
    index.add("app", "1")
    index.use_tls()
    page, env = f"{index.url}/app/", {"UV_HTTP_RETRIES": "0"}
    knowing = Web(env | {"SSL_CERT_FILE": str(index.folder.with_suffix(".pem"))})
    assert knowing.get(page).ok
    for web, url in ((Web(env), page), (knowing, page.replace("127.0.0.1", "localhost"))):
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            web.get(url)
