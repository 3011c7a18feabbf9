"""`profiles certify` writes a set only after the job has passed, and names the release that breaks it."""

import sys
from datetime import date
from pathlib import Path

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.commands.profiles import proof, scratch_image
from pinsmith.commands.profiles.certify import certify
from pinsmith.commands.profiles.scratch_image import StartImage
from pinsmith.knowledge import profiles, proven
from pinsmith.output import console
from pinsmith.session.options import Options
from tests.support.images import pinsmith

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture(autouse=True)
def team(index, write):
    """A team's profile, whose job imports app and lib."""
    index.add("app", "1.0", ["lib", "other"])
    index.add("lib", "1.0")
    index.add("other", "1.0")
    write("ours.toml", 'format = 1\nimports = ["app"]\n[packages.app]\n[env]\nOURS = "on"\n')
    write("train.py", "import os, app, lib\nassert os.environ['OURS'] == 'on'\n")


def run(*program, profile="ours.toml", start=None):
    options = Options(no_rules=True, program=program, python_version=PYTHON)
    return certify(profile, start or StartImage(), options, console)


def test_a_teams_command_proves_a_set_that_the_next_install_follows(index, image):
    result = pinsmith(
        "profiles", "certify", "ours.toml", "--json", "--", "python", "train.py", "--key", "s3cret"
    )
    assert result.code == 0, result.err
    (written,) = proven.own_sets(profiles.load("ours.toml"))
    assert written.packages == {"app": "1.0", "lib": "1.0", "other": "1.0"}
    assert (written.day, written.device, written.jobs) == (date.today(), "CPU", ("python train.py",))
    assert "s3cret" not in Path(result.json["certified"][0]["path"]).read_text() + result.out

    index.add("lib", "1.1")
    assert image.pinsmith("plan", "--profile", "ours.toml", "--json").changes["lib"] == (None, "1.0")


def test_a_set_without_a_real_step_is_imports_only(image):
    assert run().proven.loaded == ("app",)
    assert "(imports only)" in image.pinsmith("plan", "--profile", "ours.toml").out


def test_a_failed_job_writes_nothing():
    certificate = run("python", "-c", "raise ValueError('the loss is nan')")
    assert "the loss is nan" in certificate.failure
    assert not Path("proven").exists()


def test_a_new_run_takes_the_newest_releases(index):
    run()
    index.add("lib", "1.1")
    assert run().proven.packages["lib"] == "1.1"


def test_the_release_that_broke_the_job_is_named_and_the_set_stays(index):
    path = Path(run("python", "train.py").path)
    before = path.read_text()
    index.add("app", "1.1", ["lib", "other"])
    index.add("lib", "1.1", files={"lib.py": "raise ImportError('broken')"})
    index.add("other", "1.1")
    assert run("python", "train.py").broken_by == ("lib==1.1",)
    assert path.read_text() == before


def test_no_release_is_blamed_if_the_earlier_set_fails_too(index):
    run()
    index.add("lib", "1.1")
    certificate = run("python", "-c", "exit(1)")
    assert certificate.failure and certificate.broken_by == ()


def test_a_command_that_runs_another_python_proves_nothing():
    with pytest.raises(BadInput, match="did not start the Python that has the profile"):
        run(sys.executable, "-c", "pass")


def test_a_profile_with_nothing_to_run_proves_nothing(write):
    write("bare.toml", "format = 1\n[packages.lib]\n")
    with pytest.raises(BadInput, match="nothing to run"):
        run(profile="bare.toml")


def test_from_a_list_only_what_the_job_touches_is_installed_and_it_stays(index, write):
    index.add("lib", "2.0")
    listed = write("our image.txt", "lib==1.0\nunrelated==3.0\n")
    certificate = run(start=scratch_image.read_start(str(listed)))
    assert certificate.proven.packages == {"app": "1.0", "lib": "1.0", "other": "1.0"}
    assert certificate.path.endswith("proven/ours.our-image.toml")
    assert "unrelated" not in index.asked_about


def test_a_set_says_which_build_its_torch_stands_in_for(index, write):
    index.add("torch", "2.11.0", ["nvidia-cuda-runtime==13.0.96"], cuda="13.0")
    index.add("nvidia-cuda-runtime", "13.0.96")
    write("gpu.toml", 'format = 1\n[torch]\naccept = ">=2"\n')
    start = scratch_image.read_start(
        str(write("list.txt", "torch==2.11.0+cu128\nnvidia-cuda-runtime==12.8.90\n"))
    )
    options = Options(no_rules=True, profile="gpu.toml", python_version=PYTHON)
    with scratch_image.built(options, start, False, console) as built:
        described = proof.describe(built, start)
    assert described.torch == {"nvidia-cuda-runtime": "13.0.96", "torch": "2.11.0+cu130"}
    assert (described.packages, described.torch_stands_in_for) == ({}, "2.11.0+cu128")


def test_a_list_gets_its_own_build_of_torch_where_that_can_be_had(torch_index, write):
    torch_index.add("torch", "2.11.0+cu128")
    torch_index.add("torchvision", "0.26.0+cu128", ["torch==2.11.0"])
    start = scratch_image.read_start(
        str(write("list.txt", "torch==2.11.0+cu128\ntorchvision==0.26.0+cu128\n"))
    )
    with scratch_image.built(
        Options(profile="ours.toml", python_version=PYTHON), start, False, console
    ) as built:
        assert built.context.snapshot.packages["torchvision"].version == "0.26.0+cu128"
        assert proof.describe(built, start).torch_stands_in_for == ""


def test_the_same_job_in_the_same_image_is_not_run_twice(index, write, tmp_path):
    index.add("lib", "1.1", files={"lib.py": f"open({str(tmp_path / 'runs')!r}, 'a').write('x')"})
    write("ours.toml", 'format = 1\nimports = ["lib"]\n[packages.lib]\n')
    write("twin.toml", 'format = 1\nextends = "ours.toml"\n')
    assert run().proven.packages == run(profile="twin.toml").proven.packages
    assert (tmp_path / "runs").read_text() == "x"
