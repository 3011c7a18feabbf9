import os
import shutil

import pytest

from tests.support.systems import system_python


@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_egg_is_seen_and_can_be_upgraded(image, index, write, tmp_path, is_zipped):
    write("egg/aa/__init__.py", "__version__ = '1'")
    write("egg/EGG-INFO/PKG-INFO", "Name: aa\nVersion: 1\n")
    write("egg/EGG-INFO/requires.txt", "lib>=2\n")
    egg = shutil.make_archive("egg", "zip", "egg") if is_zipped else tmp_path / "egg"
    shutil.move(egg, image.site / "aa-1-py3.egg")
    (image.site / "easy-install.pth").write_text("./aa-1-py3.egg\n")
    package = image.pinsmith("probe", "--json").json["packages"]["aa"]
    assert (package["version"], package["requires"]) == ("1", ["lib>=2"])
    index.add("aa", "2")
    assert image.pinsmith("install", "--json", "aa==2").changes == {"aa": ("1", "2")}
    assert image.run("import aa; print(aa.__version__)").out == "2\n"


def test_the_newest_choices_win_over_old_ones_in_the_user_site(tmp_path, index, write):
    image = system_python(tmp_path / "system")
    user_site = image.run("import site; print(site.getusersitepackages())").out.strip()
    old = write(f"{user_site}/.pinsmith/choices.json", '{"format": 1, "omits": ["old"]}')
    os.utime(old, (1e9, 1e9))
    index.add("aa", "1")
    assert image.pinsmith("install", "--no-verify", "--forget", "aa").code == 0
    choices = image.pinsmith("probe", "--json").json["choices"]
    assert (choices["requirements"], choices["omits"]) == (["aa"], [])
