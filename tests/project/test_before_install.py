"""`check PATH` on an image that does not have the project's packages yet."""

from tests.project.stack import add_stack

CALL = "from trl import SFTTrainer\nSFTTrainer('m', gone=1)\n"


def test_unmet_requirements_are_one_line_of_text_and_each_a_finding_in_json(image, write):
    write("project/requirements.txt", "a\nb\nc\n")
    text, as_json = image.pinsmith("check", "project"), image.pinsmith("check", "--json", "project")
    assert (text.code, text.out.count("[unmet-requirement]"), "pinsmith preflight" in text.out) == (
        1,
        1,
        True,
    )
    assert as_json.findings == {("unmet-requirement", name): "error" for name in "abc"}


def test_a_release_that_the_project_replaces_does_not_judge_its_script(image, write):
    add_stack(image)
    write("project/train.py", CALL)
    assert "unknown-keyword" in image.pinsmith("check", "project").out
    for line in ("trl==0.0.1", "git+https://host.example/huggingface/trl.git@v0.0.1"):
        write("project/requirements.txt", line)
        ids = [id for id, _ in image.pinsmith("check", "--json", "project").findings]
        assert "unmet-requirement" in ids and "unknown-keyword" not in ids


def test_an_import_that_the_dockerfile_installs_is_not_missing(image, write):
    write("project/main.py", "import prometheus_client\n")
    write("project/Dockerfile", "FROM python:3.11\nRUN pip install prometheus_client\n")
    assert "[missing-import]" not in image.pinsmith("check", "project").out
    assert image.pinsmith("run", "--", "python", "project/main.py").code == 125
