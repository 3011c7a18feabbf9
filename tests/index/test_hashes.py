"""Hashes in the user's requirements bind as they do for pip."""

import hashlib

import pytest

FAST = ("--no-verify", "--no-compile")
WRONG = "sha256:" + "0" * 64


def hash_of(path, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, path.read_bytes()).hexdigest()}"


def url_of(index, path):
    return index.url.replace("simple", f"files/{path.parent.name}/{path.name}")


WAYS = {
    "equals": "lib==1 --hash={hash}",
    "space": "lib==1 --hash {hash}",
    "continued": "lib==1 ; python_version >= '3' \\\n  --hash=" + WRONG + " \\\n  --hash={hash}  # via app",
    "required": "--require-hashes\nlib==1 --hash={hash}",
    "included": "-r other.txt",
    "constraint": "-c other.txt\nlib",
    "sha512": "lib==1 --hash={sha512}",
    "url": "lib @ {url} --hash={hash}",
    "bare url": "{url} --hash={hash}",
    "fragment": "lib @ {url}#{fragment}",
    "path": "{path} --hash={hash}",
}


@pytest.mark.parametrize("way", WAYS)
def test_only_the_file_with_the_hash_is_installed(image, index, write, way):
    wheel, other = index.add("lib", "1"), index.add("lib", "2")

    def install(hashed):
        values = {"hash": hash_of(hashed), "sha512": hash_of(hashed, "sha512"), "path": wheel}
        values |= {"url": url_of(index, wheel), "fragment": hash_of(hashed).replace(":", "=")}
        write("other.txt", WAYS["equals"].format(**values))
        return image.pinsmith("install", *FAST, "-r", write("requirements.txt", WAYS[way].format(**values)))

    before = image.tree()
    refused = install(other)
    assert refused.code == 3 and "hash" in refused.err and image.tree() == before
    assert (install(wheel).code, image.versions()) == (0, {"lib": "1"})


def test_an_index_that_lies_about_a_hash_does_not_get_its_file_in(image, index, write):
    wheel = index.add("lib", "1")
    write("requirements.txt", f"lib==1 --hash={hash_of(wheel)}")
    changed = bytearray(wheel.read_bytes())
    changed[10] ^= 1  # a file's time, so it is still a wheel, and of the same size
    index.fault = lambda path: (200, bytes(changed)) if path.endswith(".whl") else None
    result = image.pinsmith("install", *FAST, "-r", "requirements.txt")
    assert (result.code, image.versions()) == (3, {}) and "hash" in result.err


@pytest.mark.parametrize("line", ["lib==1", "lib @ {url}", "{url}"])
def test_a_source_archive_runs_no_code_before_its_hash_is_compared(image, index, write, tmp_path, line):
    ran = tmp_path / "ran"
    source = index.add("lib", "1", sdist=True, static=False, before_build=f"open({str(ran)!r}, 'w')")
    line = line.format(url=url_of(index, source))
    result = image.pinsmith("install", *FAST, "-r", write("requirements.txt", f"{line} --hash={WRONG}"))
    assert result.code == 3 and "requirements.txt:1" in result.err and not ran.exists()
    write("requirements.txt", f"{line} --hash={hash_of(source)}")
    assert (image.pinsmith("install", *FAST, "-r", "requirements.txt").code, ran.exists()) == (0, True)


@pytest.mark.parametrize(
    ("text", "env"),
    [("app==1 --hash={}", {}), ("--require-hashes\nlib", {}), ("lib", {"PIP_REQUIRE_HASHES": "1"})],
)
def test_once_hashes_are_required_a_package_without_one_is_refused(image, index, write, text, env):
    index.add("lib", "1")
    write("requirements.txt", text.format(hash_of(index.add("app", "1", ["lib"]))))
    result = image.pinsmith("install", *FAST, "-r", "requirements.txt", env=env)
    assert (result.code, image.versions()) == (1, {}) and "lib==1, which has no hash" in result.err


@pytest.mark.parametrize("command", [("plan", "-r", "requirements.txt"), ("lock", "-r", "requirements.txt")])
def test_a_plan_and_a_lock_are_refused_too(image, index, write, command):
    index.add("lib", "1")
    write("requirements.txt", f"lib==1 --hash={WRONG}")
    assert image.pinsmith(*command).code == 3


def test_the_hashes_in_a_projects_own_file_bind_what_its_imports_bring(image, index, write):
    index.add("lib", "1")
    write("requirements.txt", f"lib==1 --hash={WRONG}")
    result = image.pinsmith("install", *FAST, "--project", write("job.py", "import lib").parent)
    assert (result.code, image.versions()) == (3, {})


def test_torch_comes_from_the_index_whose_file_has_the_hash(image, index, torch_index, write):
    torch_index.add("torch", "2.10.0+cu128")
    write("requirements.txt", f"torch==2.10.0 --hash={hash_of(index.add('torch', '2.10.0', cuda='12.8'))}")
    result = image.pinsmith("plan", "--json", "--gpu", "L4", "--driver", "570", "-r", "requirements.txt")
    assert result.changes == {"torch": (None, "2.10.0")}


@pytest.mark.parametrize("given", ["md5:abc", "abc", ""])
def test_a_hash_that_cannot_be_compared_is_bad_input(image, write, given):
    result = image.pinsmith("plan", "-r", write("requirements.txt", f"lib==1 --hash={given}"))
    assert result.code == 2 and "requirements.txt:1" in result.err


def test_a_warnings_fix_that_has_no_hash_is_left_out_and_the_install_goes_on(image, index, write):
    index.add("helper", "1")
    write("requirements.txt", f"lib==1 --hash={hash_of(index.add('lib', '1'))}")
    rule = "id = 'x'\nwhen = ['lib']\nabsent = ['helper']\nbreaks = 'it is slow'\nseverity = 'warning'"
    rules = write("rules.toml", f"format = 1\n[[rule]]\n{rule}\nfixes = ['helper']\n")
    result = image.pinsmith("install", *FAST, "--rules", rules, "-r", "requirements.txt")
    assert (result.code, image.versions()) == (0, {"lib": "1"}) and "it is slow" in result.out, result.err
