import gzip

import pytest

from pinsmith.knowledge import symptoms


@pytest.fixture
def log(image):
    """Of a real failure. Neither package is named as its module is."""
    image.add("the-asker", "1.0", ["the-base"], files={"front.py": "from back.tools import old_helper\n"})
    image.add("the-base", "2.0", files={"back/__init__.py": "", "back/tools.py": "def new(): pass\n"})
    return image.run("import front").err


def test_both_packages_are_named_and_their_files_confirm_it(image, log):
    result = image.pinsmith("explain", "-", "--json", input=log)
    [cause] = result.json["causes"]
    assert (result.code, cause["subjects"], cause["confirmed"]) == (0, ["the-asker", "the-base"], True)
    assert "the-asker 1.0 asks for back.tools.old_helper, which the-base 2.0" in cause["message"]
    assert cause["command"] == f"pinsmith fix --python {image.python} -- COMMAND"


def test_the_last_line_alone_finds_the_asker_in_the_source(image, log):
    result = image.pinsmith("explain", "--json", input=log.splitlines()[-1])
    assert result.json["causes"][0]["subjects"] == ["the-asker", "the-base"]


def test_an_image_that_has_been_fixed_since_does_not_confirm_it(image, log, write):
    (image.site / "back/tools.py").write_text("def old_helper(): pass\n")
    result = image.pinsmith("explain", write("old.log", log))
    assert result.out.startswith("possibly")


def test_a_companion_is_confirmed_with_the_command_that_repairs_it(image):
    image.add("torch", "2.10.0+cu128").add("torchvision", "0.26.0").add("transformers", "4.57.6")
    result = image.pinsmith("explain", input="RuntimeError: operator torchvision::nms does not exist")
    assert "fix: install torchvision==0.25.0" in result.out
    assert f"run: pinsmith install --python {image.python}" in result.out


def test_it_says_when_it_does_not_know(image):
    result = image.pinsmith("explain", "--json", input=image.run("1 / 0").err)
    assert (result.code, result.json["causes"]) == (1, [])
    assert "your own code" in result.json["reason"]


def test_a_logs_secrets_and_control_codes_are_not_repeated(image):
    token = "hf_" + "a" * 34
    result = image.pinsmith("explain", input=f"KeyError: {token} https://me:hunter2@host.test/ \x1b]0;x\x07")
    assert "KeyError" in result.out
    assert not any(text in result.out for text in (token, "hunter2", "\x1b"))


@pytest.mark.parametrize(
    ("name", "words"), [("absent", "cannot read"), ("empty", "is empty"), ("log.gz", "not text")]
)
def test_what_is_no_log_is_refused(image, tmp_path, name, words):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "log.gz").write_bytes(gzip.compress(str(list(range(999))).encode()))
    result = image.pinsmith("explain", name)
    assert result.code == 2
    assert words in result.err


def test_a_command_in_a_symptoms_fix_is_about_the_users_image(image):
    result = image.pinsmith("explain", "--json", input="KeyError: 'qwen9'")
    assert result.json["causes"][0]["fix"] == f"pinsmith install --python {image.python} --model MODEL"


def test_each_symptom_keeps_its_command_out_of_its_text():
    for trouble in symptoms.load().troubles:
        assert "pinsmith " not in trouble.fix
        assert trouble.fix.count("{command}") == (1 if trouble.command else 0)


def test_a_log_is_judged_by_the_python_that_its_paths_name(image):
    image.add("pydub", "0.25.1")
    log = (
        "Traceback (most recent call last):\n"
        '  File "/usr/lib/python3.99/site-packages/pydub/utils.py", line 1, in f\n'
        "    import audioop\nModuleNotFoundError: No module named 'audioop'\n"
    )
    result = image.pinsmith("explain", "--json", input=log).json
    cause = result["causes"][0]
    assert (result["log_python"], cause["id"], cause["confirmed"]) == ("3.99", "pydub-needs-audioop", False)
    assert "Python 3.99" in cause["message"]
