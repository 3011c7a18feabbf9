import pytest
from uv import find_uv_bin

from pinsmith.knowledge.rules import Fix
from pinsmith.output import console
from pinsmith.planner import planner
from pinsmith.planner.requests import ChosenFix
from pinsmith.repair import kept_lines
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tests.support.images import Image, run

ASKS = {"asker/__init__.py": "from base import helper\n"}
UV_PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["asker"]\n\n[tool.uv]\n'


@pytest.fixture(autouse=True)
def broken(image, index):
    """base 2.0 removed what asker uses."""
    index.add("base", "1.2", files={"base/__init__.py": "helper = 1\n"})
    index.add("base", "2.0", date="2026-03-01")
    index.add("asker", "1.0", ["base"], date="2026-02-01", files=ASKS)
    index.add("extra", "3.0")
    image.add("base", "2.0").add("asker", "1.0", ["base"], files=ASKS)


@pytest.fixture
def save(image):
    """Call it with a fix's actions. It returns a function that saves that repair."""

    def plan_for(*actions, **options):
        fix = Fix.parse(actions)
        context = load_context(Options(python=str(image.python), no_rules=True, **options))
        with plans.index_session(context, console) as session:
            plan = planner.plan(context.case, session, (ChosenFix("", fix),))
        return lambda: kept_lines.record(plan, fix, context, save=True)

    return plan_for


def test_the_line_is_printed_and_no_file_is_written(image, tmp_path):
    result = image.pinsmith("fix", "--", "python", "-c", "import asker")
    assert "put this in requirements.txt" in result.out and " base<=1.2\n" in result.out
    assert not (tmp_path / "requirements.txt").exists()


def test_a_cold_start_from_the_saved_file_has_the_repair(image, write, tmp_path):
    file = write("deps/gpu.txt", "asker  # the job\n")
    result = image.pinsmith("fix", "--json", "--save", "-r", file, "--", "python", "-c", "import asker")
    assert (result.json["keep"], result.json["saved"]) == (["base<=1.2"], [str(file)])
    assert file.read_text() == "asker  # the job\nbase<=1.2\n"
    fresh = Image(tmp_path / "fresh")
    assert run(find_uv_bin(), "pip", "install", "--python", fresh.python, "-r", file).code == 0
    assert fresh.run("import asker").code == 0


def test_a_missing_file_is_created_and_saving_again_changes_nothing(save, tmp_path):
    record = save("base==1.2", "extra")
    assert "Created requirements.txt" in record().notes[0]
    assert "already keeps" in record().notes[0]
    assert (tmp_path / "requirements.txt").read_text() == "base<=1.2\nextra==3.0\n"


def test_a_file_that_cannot_take_the_line_stays_as_it_is(save, write):
    record = save("base==1.2")
    write("pins.txt", "Base>=2\n")
    reasons = {
        "base==2.0\n": "requirements.txt:1 asks for base==2.0, and the repair needs base 1.2",
        "-c pins.txt\n": "pins.txt:1 asks for Base>=2",
        "base @ git+https://example.invalid/base\n": "That pin is yours",
        "base>=2; os_name == 'other'\n": "needs a marker",
        f"asker==1.0 \\\n  --hash=sha256:{'0' * 64}\n": "it has hashes",
        "not a requirement\n": "is not a requirement",
    }
    for text, reason in reasons.items():
        file = write("requirements.txt", text)
        kept = record()
        assert (file.read_text(), kept.files) == (text, ())
        assert reason in kept.warnings[0] and "base<=1.2" in kept.warnings[0]


def test_a_removal_and_a_variable_get_a_message_and_no_file(save, tmp_path):
    removal, variable = save("remove asker", "set MODE=slow")().warnings
    assert "Take asker out" in removal and "set MODE=slow" in variable
    assert not (tmp_path / "requirements.txt").exists()


def test_of_two_files_the_one_that_names_the_package_is_narrowed(save, write):
    first, second = write("a.txt", "asker\n"), write("b.txt", "base>=1\n")
    save("base==1.2", requirement_files=("a.txt", "b.txt"))()
    assert (first.read_text(), second.read_text()) == ("asker\n", "base>=1,<=1.2\n")


def test_in_a_workspace_the_root_gets_the_constraint_and_the_member_the_addition(save, write):
    workspace = '[tool.uv.workspace]\nmembers = ["apps/*"]\n'
    root, member = write("pyproject.toml", workspace), write("apps/app/pyproject.toml", UV_PROJECT)
    record = save("base==1.2", "extra", project=("apps/app",))
    other = write("apps/other/pyproject.toml", '[dependency-groups]\ndev = ["base>=2"]\n')
    assert "apps/other/pyproject.toml:2 asks for base>=2" in record().warnings[0]
    other.unlink()
    record()
    assert "already keeps" in record().notes[0]
    assert root.read_text() == workspace + '\n[tool.uv]\nconstraint-dependencies = ["base<=1.2"]\n'
    assert member.read_text() == UV_PROJECT.replace('"asker"', '"asker", "extra==3.0"')
