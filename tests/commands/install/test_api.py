import os

import pytest

from tests.support.images import run
from tests.support.recipes import SHOW, documented
from tests.support.systems import copy_pinsmith, system_python


def test_require_raises_on_errors_and_otherwise_sets_the_variables(image, profile, home_of_pinsmith):
    image.add("app", "1")
    refused = image.run(f"import pinsmith; pinsmith.require({str(profile)!r})")
    assert refused.code == 1 and "outside >=2" in refused.err and "install=True" in refused.err
    image.pinsmith("install", "--profile", profile)
    passed = image.run(f"import pinsmith; pinsmith.require({str(profile)!r}); {SHOW}", env={"GONE": "1"})
    assert (passed.out, len(passed.err.splitlines())) == ("2 0 None\n", 1)


def test_require_offers_no_install_for_a_missing_gpu(write):
    import pinsmith

    with pytest.raises(pinsmith.PinsmithError, match="needs a GPU") as raised:
        pinsmith.require(str(write("gpu.toml", 'format = 1\ngpu = "L4"\n')), no_rules=True)
    assert "install=True" not in str(raised.value)


def test_the_api_returns_what_json_prints(image, profile):
    import pinsmith

    image.add("app", "1")
    assert pinsmith.probe(python=image.python)["packages"]["app"]["version"] == "1"
    assert pinsmith.check(str(profile), python=image.python)["ok"] is False
    assert pinsmith.plan(str(profile), python=image.python)["changes"][0]["to"] == "2"
    with pytest.raises(pinsmith.PinsmithError, match="no profile named"):
        pinsmith.check("no-such-profile")


@pytest.mark.parametrize(
    ("old", "new", "asked", "must_restart"),
    [
        ("", "", "app", False),  # only its version and its data changed
        ("", "", "lib>=2", True),  # the job may read the version of what it asked for
        ("def f(): return 1", "def f(): return 2", "app", True),
    ],
)
def test_a_restart_is_asked_for_only_if_the_job_would_use_stale_code(
    image, index, home_of_pinsmith, old, new, asked, must_restart
):
    image.add("lib", "1", files={"lib/__init__.py": f"__version__ = '1'\n{old}", "lib/data": "a"})
    index.add("lib", "2", files={"lib/__init__.py": f"__version__ = '2'\n{new}", "lib/data": "b"})
    index.add("app", "1", ["lib>=2"])
    result = image.run(f"import lib, pinsmith; pinsmith.require(None, [{asked!r}], install=True)")
    assert image.versions()["lib"] == "2"
    assert ("Restart the kernel" in result.err, result.code) == (must_restart, int(must_restart))


def test_stale_code_is_found_under_any_module_name_and_stops_only_the_job(image, index, home_of_pinsmith):
    image.add("pillow", "1", files={"PIL/__init__.py": "old = 1"}).add("base", "1")
    image.add("tool", "1", ["base<2"], files={"tool.py": "old = 1"})
    index.add("pillow", "2", files={"PIL/__init__.py": "new = 1"})
    index.add("tool", "2", ["base"], files={"tool.py": "new = 1"})
    index.add("base", "2")
    call = "import PIL, tool, pinsmith; pinsmith.require(None, [{!r}], install=True, no_verify=True)"
    bystander = image.run(call.format("base>=2"))
    assert bystander.code == 0 and "tool changed on disk" in bystander.err
    in_job = image.run(call.format("pillow>=2"))
    assert in_job.code == 1 and "pillow changed on disk" in in_job.err


def test_a_user_site_that_the_install_made_is_used_at_once(tmp_path, index):
    image = system_python(tmp_path / "system")
    image.add("app", "1")
    script = (
        "import os, site\n"
        "from pinsmith._api import child\n"
        "os.makedirs(site.getusersitepackages())\n"
        "open(site.getusersitepackages() + '/app.py', 'w').write('__version__ = 2')\n"
        "child._see_new_packages()\n"
        "import app; print(app.__version__)"
    )
    copy_pinsmith(image.site)
    assert image.run(script).out == "2\n"


def test_the_documented_top_of_a_gradio_space_repairs_a_break_at_first_use(
    image, index, profile, home_of_pinsmith, write
):
    files = {"app/__init__.py": "import base\ndef work(): base.helper(old=1)\n"}
    image.add("app", "2", ["base"], files=files).add("base", "2", files={"base.py": "def helper(): pass"})
    index.add("base", "1", date="2024-01-01", files={"base.py": "def helper(old): pass"})
    index.add("base", "2", files={"base.py": "def helper(): pass"})
    write(
        "app.py",
        documented("A Gradio Space", profile, "python") + "\nimport app, sys; app.work(); print(sys.argv)",
    )
    os.rename("app.py", "main.py")
    result = run(image.python, "main.py", "a b")
    assert (result.code, result.out, image.versions()["base"]) == (0, "['main.py', 'a b']\n", "1")


def test_fix_needs_a_script(image, home_of_pinsmith):
    assert "not in a script" in image.run("import pinsmith; pinsmith.require(fix=True)").err


def test_a_second_call_with_fix_checks_its_own_requirements(image, index, home_of_pinsmith, write):
    image.add("lib", "2")
    index.add("lib", "1")
    call = "import pinsmith; pinsmith.require(None, {}, fix=True, max_restarts=2)\n"
    write("child.py", call.format(["lib==1"]) + "import lib; print(lib.__version__)")
    write("main.py", call.format([]) + "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])")
    result = run(image.python, "main.py")
    assert (result.code, result.out) == (0, "1\n"), result.err


@pytest.mark.parametrize("folder", ["", "{}/"])
def test_a_script_that_changed_its_folder_starts_again_in_the_first(
    image, home_of_pinsmith, write, tmp_path, folder
):
    image.add("lib", "1")
    write("sub/needs.txt", "lib\n")
    write(
        "sub/a.py",
        "import os, pinsmith; first = os.getcwd(); os.chdir('sub')\n"
        "pinsmith.require(fix=True, requirement='needs.txt'); print(first)",
    )
    result = run(image.python, folder.format(tmp_path) + "sub/a.py", env={"PWD": str(tmp_path)})
    assert (result.code, result.out) == (0, f"{tmp_path}\n"), result.err
