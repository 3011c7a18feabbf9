"""What users stored with a release opens whole in every later one. The files in 1/ are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from pinsmith.image import saved, snapshot
from pinsmith.image.snapshot import Choices
from pinsmith.knowledge import profiles, rules
from pinsmith.lock import pylock

SAMPLES = Path(__file__).parent / "1"


def holds(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


def test_a_snapshot():
    stored = json.loads((SAMPLES / "snapshot.json").read_text())
    loaded = json.loads(json.dumps(snapshot.to_json(saved.load(str(SAMPLES / "snapshot.json")))))
    reported = ("schema", "ok", "findings", "skipped", "origin")
    assert holds(loaded, {key: value for key, value in stored.items() if key not in reported})


def test_recorded_choices():
    choices = snapshot.from_json(Choices, (SAMPLES / "choices.json").read_text(), "choices.json")
    env = {"SWITCH": "0", "GONE": None}
    assert choices == Choices("/app/profile.toml", ("app>=2",), ("early==1",), ("heavy",), ("some-id",), env)


def test_a_profile():
    profile = profiles.load(str(SAMPLES / "profile.toml"))
    app, early, optional, xformers = profile.windows.values()
    assert (app.versions, app.tested, app.extras, app.no_deps) == (">=2", "<=2", ("web",), True)
    assert early.first and optional.only_if_installed and xformers.omit
    assert (profile.torch.versions, profile.torch_install, profile.gpu) == (">=2.6", "2.10.0+cu128", "L4")
    assert profile.env == {"SWITCH": "0", "GONE": None}


def test_rules():
    (rule,) = rules.load(str(SAMPLES / "rules.toml"))
    assert rule.subjects == ("app", "torch", "cure", "SWITCH", "gpu", "python")
    assert rule.fixes == (rules.Fix(("app>=2",), ("old",), ("torch",), (("SWITCH", "0"), ("GONE", None))),)


def test_a_lock():
    lock = pylock.load(str(SAMPLES / "pylock.toml"))
    assert [(str(pin), len(pin.file.sha256)) for pin in lock.pins] == [("app==2", 64), ("early==1", 64)]
    assert (lock.supplied, lock.first, lock.last) == ({"torch": "2.10.0+cu128"}, ("early",), ("app",))
    assert (lock.env, lock.choices.omits) == ({"SWITCH": "0", "GONE": None}, ("heavy",))


def test_an_open_journal_is_rolled_back(image):
    before = image.add("app", "1").tree()
    folder = image.site / ".pinsmith" / "open"
    (folder / "files").mkdir(parents=True)
    journal = json.loads(Path(shutil.copy(SAMPLES / "journal.json", folder)).read_text())
    for number, path in enumerate(journal["outgoing"]):
        (image.site / path).rename(folder / "files" / str(number))
    (image.site / "app-1.dist-info").rmdir()
    image.add("app", "2").add("early", "1")
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)


def site_from(sample, image=None):
    """Each `site-*.json` is all of site-packages at one moment of `install app==2`, as path -> text."""
    files = json.loads((SAMPLES / f"site-{sample}.json").read_text())
    for path, text in files.items() if image else ():
        (image.site / path).parent.mkdir(parents=True, exist_ok=True)
        (image.site / path).write_text(text)
    return files


def files_in(image):
    files = (path for path in image.site.rglob("*") if path.is_file())
    return {str(path.relative_to(image.site)): path.read_text() for path in files}


@pytest.mark.parametrize("sample", ["installed", "killed-early", "killed-late"])
def test_a_journal_with_its_backup_and_choices_is_undone_or_recovered(image, sample):
    site_from(sample, image)
    assert image.pinsmith("undo", "--json").changes == {"app": ("2", "1"), "lib": ("1", None)}
    assert files_in(image) == site_from("before")


def test_the_backup_outlives_a_change_of_choices_and_of_variables(image, write):
    site_from("installed", image)
    profile = write("p.toml", 'format = 1\n[env]\nSWITCH = "1"')
    assert image.pinsmith("install", "lib").code == 0
    assert image.pinsmith("install", "--profile", profile, "--persist-env").code == 0
    assert [image.pinsmith("undo").code for _ in range(2)] == [0, 0]
    assert files_in(image) == site_from("before")


def test_recovery_keeps_what_pip_installed_after_the_kill(image, index):
    site_from("killed-late", image)
    image.pip("install", "--ignore-installed", index.add("app", "3"))
    assert (image.pinsmith("undo").code, image.versions()) == (0, {"app": "3"})
    assert sorted(path.name for path in image.site.glob("app/*.py")) == ["__init__.py"]
    assert image.pinsmith("check", "--files", "--forget").code == 0
