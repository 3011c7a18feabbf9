import re
import sys

import pytest

from pinsmith.base.errors import BadInput
from tools.mine.index import default_index
from tools.prove import by_source, ends, results
from tools.prove.__main__ import main


@pytest.fixture
def prove(index, write, capsys):
    """app 1 needs a name that lib 2 removed. Call it with what differs from a sound rule and proof."""
    index.add("app", "1.0", ["lib"], files={"app/__init__.py": "from lib import Old"})
    index.add("app", "2.0", ["lib"])
    index.add("lib", "1.0", files={"lib/__init__.py": "Old = 1"})
    index.add("lib", "2.0")

    def run(*ids, when='["app<2", "lib>=2"]', symptom="cannot import...'Old'", code="import app", **more):
        rule = f'id = "old"\nwhen = {when}\nbreaks = "It fails."\nsymptom = "{symptom}"'
        keys = {"install": '["app==1.0", "lib==2.0"]', "fixed": '[["app==2.0"], ["lib==1.0"]]', **more}
        proof = "".join(f"{key} = {value}\n" for key, value in keys.items()) + f'code = "{code}"'
        rules = write("rules.toml", f"format = 1\n[[rule]]\n{rule}")
        python = "{}.{}".format(*sys.version_info)
        proofs = write("proofs.toml", f'format = 1\npython = "{python}"\n[proof.old]\n{proof}')
        return main([*ids, "--rules", str(rules), "--proofs", str(proofs)]), capsys.readouterr().out

    default_index.cache_clear()
    yield run
    default_index.cache_clear()
    ends.releases.cache_clear()


def test_a_symptom_that_comes_and_goes_proves_the_rule(prove):
    status, output = prove()
    assert (status, output.splitlines()[-1]) == (0, "1 of 1 proven")


def test_another_error_proves_nothing(prove):
    status, output = prove(symptom="something else")
    assert status == 1
    assert "does not show the symptom" in output
    assert "cannot import name 'Old'" in output


def test_a_fix_must_make_the_code_pass(prove):
    status, output = prove(code="import app; app.missing", fixed='[["app==2.0"]]')
    assert status == 1
    assert "it still fails after `install app==2.0`" in output


def test_a_boundary_that_is_too_wide_is_refuted(prove):
    status, output = prove(when='["app<3", "lib>=2"]')
    assert status == 1
    assert "the rule still fires after `install app==2.0`" in output


def test_a_boundary_that_is_too_narrow_is_refuted(prove, index):
    index.add("lib", "3.0")
    status, output = prove(when='["app<2", "lib>=3"]')
    assert status == 1
    assert "the rule does not fire on the failing set" in output


def test_a_far_end_that_works_is_refuted(prove, index):
    index.add("app", "0.1", ["lib"])
    status, output = prove()
    assert status == 1
    assert re.search("the end app==0.1, on Python .*, does not show the symptom", output)


def test_both_ends_of_each_range_are_run_and_recorded(prove, index, tmp_path):
    index.add("app", "0.1", ["lib<2"], files={"app/__init__.py": "from lib import Old"})
    index.add("lib", "3.0", date="2026-06-01")
    assert prove()[0] == 0
    [record] = tmp_path.rglob(results.FILE.name)
    assert results.load(record)["old"]["ran"] == ["app==0.1", "app==1.0", "lib==2.0", "lib==3.0"]


def test_torch_is_shared_and_still_seen(prove, index):
    index.add("torch", "2.0", date="2026-06-01")
    status, _ = prove(install='["app==1.0", "lib==2.0", "torch==2.0"]', code="import torch, app")
    assert status == 0


def test_a_set_that_cannot_be_installed_fails_its_proof(prove):
    status, output = prove(install='["app==9.0"]')
    assert status == 1
    assert "could not be set up" in output


def test_a_mistyped_id_gets_a_hint(prove):
    with pytest.raises(BadInput, match="Did you mean old"):
        prove("olde")


IMPORTS = "from lib import Old"


@pytest.fixture
def read(index, write, capsys):
    """Prove that app below 4 needs a name that lib 2 removed. Call it with the code of app 1, 2 and 3."""
    index.add("lib", "1.0", files={"lib/__init__.py": "Old = 1"})
    index.add("lib", "2.0", files={"lib/__init__.py": "New = 1"})

    def run(*codes, lib="lib>=2", more=""):
        for number, code in enumerate(codes, 1):
            index.add("app", f"{number}.0", files={"app/__init__.py": "from . import a", "app/a.py": code})
        rules = write(
            "r.toml", f'format = 1\n[[rule]]\nid = "old"\nwhen = ["app<4", "{lib}"]\nbreaks = "No."'
        )
        proofs = write("p.toml", f'format = 1\n[proof.old]\nload = "app"\nneeds = "lib.Old"\n{more}')
        main(["--source", "--rules", str(rules), "--proofs", str(proofs)])
        return capsys.readouterr().out, results.load(proofs.with_name(results.FILE.name))

    yield run
    for cached in (default_index, by_source._releases, by_source._contents):
        cached.cache_clear()


def test_a_proof_by_source_reads_both_ends_and_is_recorded(read):
    _, record = read(IMPORTS, IMPORTS, "import lib as l\nx = l.Old")
    assert record == {"old": {"when": ["app<4", "lib>=2"], "read": ["app==1.0", "app==3.0", "lib==2.0"]}}


@pytest.mark.parametrize(
    "harmless",
    [
        f"try:\n    {IMPORTS}\nexcept ImportError:\n    pass",
        f"if old_torch:\n    {IMPORTS}",
        f"def unnamed():\n    {IMPORTS}",
        f"@catching\ndef start():\n    {IMPORTS}",
    ],
)
def test_a_range_that_starts_too_early_is_refuted_with_its_real_start(read, harmless):
    output, record = read(harmless, f"def start():\n    {IMPORTS}", IMPORTS, more='called = "start"')
    assert "app runs `lib.Old` only from 2.0" in output
    assert record == {}


def test_a_release_that_has_the_name_refutes_the_other_range(read):
    output, _ = read(IMPORTS, lib="lib")
    assert "lib lacks lib.Old only from 2.0" in output
