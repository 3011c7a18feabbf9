import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinsmith.base.errors import BadInput
from pinsmith.image import saved
from pinsmith.image.snapshot import Snapshot, from_json, to_json

EXPECTED = {"torch": "2.6.0+cu124", "unsloth-zoo": "2026.4.9"}
LISTS = {
    "freeze": "torch==2.6.0+cu124\nunsloth_zoo==2026.4.9\n",
    "url": "Unsloth.Zoo==2026.4.9\ntorch @ file:///torch-2.6.0%2Bcu124-cp311-cp311-linux_x86_64.whl#sha256=1",
    "columns": "Package Version\n---- ----\ntorch   2.6.0+cu124\nunsloth_zoo 2026.4.9\n\n[notice] Upgrade",
    "uv": "Using Python 3.11.7 environment at: /usr\ntorch==2.6.0+cu124\nunsloth-zoo==2026.4.9",
    "json": '[{"name": "torch", "version": "2.6.0+cu124"}, {"name": "unsloth_zoo", "version": "2026.4.9"}]',
    "header": "My Space\n$ pip freeze\n\n  TORCH==2.6.0+CU124  \n\nunsloth_zoo == 2026.4.9  # new\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", LISTS)
def test_every_kind_of_list_however_it_was_saved(tmp_path, kind, encoding):
    (tmp_path / "list").write_bytes(LISTS[kind].replace("\n", "\r\n").encode(encoding))
    assert {name: package.version for name, package in saved.load("list").packages.items()} == EXPECTED


def test_a_conda_list_gives_python_and_torchs_build(write):
    text = "python 3.10.14 h955_0\npytorch 2.4.0 py3.10_cuda12.1_cudnn9_0 pytorch\ntzdata 2024a h0_0\n"
    snapshot = saved.load(str(write("list", text)))
    assert (snapshot.python.version, snapshot.packages["torch"].build.cuda) == ("3.10.14", "12.1")


def test_checkouts_have_a_name_and_maybe_no_version(write):
    text = "a @ git+https://me:pw@example.invalid/a@abc\n# Editable install (b==1.0)\n-e /src/b\n"
    packages = saved.load(str(write("list", text))).packages
    assert [(p.name, p.version, p.from_source_tree) for p in packages.values()] == [
        ("a", "", True),
        ("b", "1.0", True),
    ]
    assert "pw" not in packages["a"].url


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no packages"),
        ("a==1\nb>=2\n", "list:2: 'b>=2' is a requirement"),
        ("a==1\nb=\nc==1\n", "list:2: cannot read"),
        ("a==1\nA==2\n", "both 1 and 2"),
        ('{"format": 1, "python"', "not valid JSON"),
        ('{"format": 2}', "has format 2"),
        (
            '{"format": 1, "python": {}, "packages": {"a": {"name": "a", "version": 1}}}',
            "packages.a.version cannot be 1",
        ),
        ("a==1\n" * 4_000_000, "larger than the limit"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_refused_with_its_cause(write, text, cause):
    write("list", text)
    with pytest.raises(BadInput, match=cause):
        saved.load("list")


@settings(max_examples=15)
@given(st.from_type(Snapshot))
def test_any_snapshot_round_trips(snapshot):
    assert from_json(Snapshot, json.dumps(to_json(snapshot)), "a test") == snapshot
