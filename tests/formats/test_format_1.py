"""What users stored with a release opens whole in every later one. The files in 1/ are never rewritten."""

import json
import shutil
from pathlib import Path

from pinsmith.image import saved, serial
from pinsmith.image.snapshot import Choices
from pinsmith.knowledge import profiles, rules
from pinsmith.planner.locks import reader

SAMPLES = Path(__file__).parent / "1"


def holds(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


def test_a_snapshot():
    stored = json.loads((SAMPLES / "snapshot.json").read_text())
    loaded = json.loads(json.dumps(serial.to_json(saved.load(str(SAMPLES / "snapshot.json")))))
    reported = ("schema", "ok", "findings", "skipped", "origin")
    assert holds(loaded, {key: value for key, value in stored.items() if key not in reported})


def test_recorded_choices():
    choices = serial.from_json(Choices, (SAMPLES / "choices.json").read_text(), "choices.json")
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
    lock = reader.load(str(SAMPLES / "pylock.toml"))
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
