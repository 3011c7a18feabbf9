"""The faults of one real training run, each found and then gone after the edit that is suggested."""

import pytest

from tests.project.stack import add_stack

SPACE = "---\nsdk: docker\n---\n"
SFT = "from trl import SFTConfig, SFTTrainer\n"


@pytest.fixture
def check(image):
    add_stack(image)

    def run(*more):
        result = image.pinsmith("check", "--no-rules", "--json", *more)
        return result.code, [each for each in result.json["findings"] if "file" in each]

    return run


def places(findings):
    return [(each["id"], each["file"], each["line"]) for each in findings]


def test_no_deps_without_a_pin(check, write):
    write("p/Dockerfile", "FROM python\nRUN pip install --no-deps trl\n")
    _, found = check("p", "--profile", "unsloth-l4")
    assert places(found) == [("unpinned-no-deps", "p/Dockerfile", 2)]
    write(
        "p/Dockerfile", f"FROM python\nRUN pip install --no-deps {found[0]['fix'].removeprefix('write ')}\n"
    )
    assert check("p", "--profile", "unsloth-l4")[1] == []


def test_an_extra_for_another_cuda(check, write):
    write("p/requirements.txt", "trl\nunsloth[cu121]\n")
    assert places(check("p")[1]) == [("cuda-extra-mismatch", "p/requirements.txt", 2)]
    write("p/requirements.txt", "trl\nunsloth\n")
    assert check("p") == (0, [])


def test_unsloth_after_trl(check, write):
    write("train.py", text := SFT + "from unsloth import FastLanguageModel\n")
    code, found = check("train.py")
    assert (code, places(found)) == (1, [("import-order", "train.py", 2)])
    write("train.py", "import unsloth\n" + text)
    assert check("train.py") == (0, [])


def test_arguments_that_the_trainer_lost(check, write):
    write("train.py", SFT + "SFTTrainer(\n  m,\n  tokenizer=t,\n  max_seq_length=512,\n  packing=True,\n)\n")
    code, found = check("train.py")
    assert (code, places(found)) == (1, [("unknown-keyword", "train.py", line) for line in (4, 5, 6)])
    write(
        "train.py", SFT + "SFTTrainer(m, processing_class=t, args=SFTConfig(max_length=512, packing=True))\n"
    )
    assert check("train.py") == (0, [])


@pytest.mark.parametrize(
    ("requirer", "needs", "pin"),
    [
        ("gradio==4.43.0", "fastapi<0.113.0", "fastapi==0.115.5"),
        ("openenv-core==0.2.2", "httpx>=0.28.1", "httpx==0.27.2"),
    ],
)
def test_pins_that_collide(check, write, image, requirer, needs, pin):
    image.add(*requirer.split("=="), [needs]).add(*pin.split("=="))
    write("requirements.txt", f"{requirer}\n{pin}\n")
    result = image.pinsmith("check", "--no-rules", "--json", "requirements.txt")
    [found] = [each for each in result.json["findings"] if each["severity"] != "note"]
    assert (result.code, places([found])) == (1, [("colliding-pins", "requirements.txt", 2)])
    assert "requirements.txt:1" in found["message"]
    assert found["fix"].startswith(f"write {needs} here")
    write("requirements.txt", f"{requirer}\n{needs}\n")
    assert "colliding-pins" not in [each["id"] for each in check("requirements.txt")[1]]


def test_results_under_data_on_a_space(check, write):
    write("p/README.md", SPACE)
    write("p/train.py", SFT + "SFTConfig(output_dir='/data/sft')\n")
    assert places(check("p")[1]) == [("ephemeral-output", "p/train.py", 2)]
    write("p/train.py", SFT + "SFTConfig(output_dir='/data/sft', push_to_hub=True, hub_model_id='me/sft')\n")
    assert check("p") == (0, [])


def test_the_users_code_is_never_run(check, write, tmp_path):
    write("p/train.py", "import helper\nopen('ran', 'w')\n")
    write("p/helper.py", "open('ran', 'w')\n")
    write("p/run.sh", "pip install $(touch ran)\n")
    assert check("p") == (0, [])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("-r more.txt\n", "includes itself"), pytest.param("#" * 2**21, "limit of 1 MB", id="large")],
)
def test_an_unreadable_file_is_bad_input_if_named_and_a_finding_if_found(image, write, text, message):
    write("p/requirements.txt", text)
    write("p/more.txt", "-r requirements.txt\n")
    named, found = (image.pinsmith("check", path, "--json") for path in ("p/requirements.txt", "p"))
    assert (named.code, found.code) == (2, 1)
    assert message in named.json["error"]["message"]
    assert message in found.json["findings"][0]["message"]


def test_no_password_reaches_the_report(image, write):
    url = "https://me:hunter2hunter2@h.test"
    write("p/requirements.txt", f"a @ {url}/a.zip\n{url}/b.zip\n-r {url}/r.txt\n")
    write("p/run.sh", f"pip install 'x y {url}/c' -r {url}/r.txt\n")
    for more in ((), ("--json",)):
        result = image.pinsmith("check", "p", *more)
        assert "h.test/a.zip" in result.out
        assert "hunter2" not in result.out + result.err
