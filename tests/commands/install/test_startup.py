import os
import signal
import subprocess

import pytest

from tests.support.images import PINSMITH, run
from tests.support.recipes import SHOW, documented

AWKWARD = "a b 'c' \"d\" $(touch pwned) `x` \\ \u00e9"


def test_a_healthy_image_costs_one_line_and_no_network(image, index, profile):
    image.add("app", "2")
    result = image.pinsmith(
        "run", "--profile", profile, "--install", "--", "python", "-c", SHOW, env={"GONE": "1"}
    )
    assert (result.code, result.out, len(result.err.splitlines())) == (0, "2 0 None\n", 1)
    assert "\x1b" not in result.err
    assert index.requests == []


def test_a_broken_image_stops_the_command_unless_it_may_be_repaired(image, profile):
    image.add("app", "1")
    stopped = image.pinsmith("run", "--profile", profile, "--", "python", "-c", SHOW)
    assert (stopped.code, stopped.out) == (125, "")
    assert "pinsmith install --profile" in stopped.err
    assert (
        image.pinsmith("run", "--profile", profile, "--install", "--", "python", "-c", SHOW).out
        == "2 0 None\n"
    )


@pytest.mark.parametrize(
    ("command", "code"),
    [(["sh", "-c", "exit 7"], 7), (["no-such-program"], 127), (["/dev/null"], 126), ([], 125)],
)
def test_exit_codes_are_the_commands_own_or_envs(image, command, code):
    assert image.pinsmith("run", "--", *command).code == code


def test_the_command_takes_over_the_process_with_default_signals(image):
    script = "echo $$; grep SigIgn /proc/$$/status; exec sleep 60"
    command = [*PINSMITH, "run", "--python", image.python, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert int(child.stdout.readline()) == child.pid
        assert not int(child.stdout.readline().split()[1], 16) & 1 << signal.SIGPIPE - 1
        child.terminate()
        assert child.wait() == -signal.SIGTERM


def test_eight_at_once_make_one_install(image, profile):
    image.add("app", "1")
    command = [
        *PINSMITH,
        "run",
        "--python",
        image.python,
        "--profile",
        profile,
        "--install",
        "--",
        "python",
        "-c",
        SHOW,
    ]
    children = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(8)
    ]
    outputs = [child.communicate() for child in children]
    assert [out for out, _ in outputs] == ["2 0 None\n"] * 8
    assert sum("Applying" in err for _, err in outputs) == 1


def test_env_lines_keep_awkward_values_as_text(image, write, tmp_path):
    profile = write("p.toml", f"format = 1\n[env]\nVALUE = '''{AWKWARD}'''\nGONE = false")
    lines = image.pinsmith("env", "--profile", profile).out
    shown = run(
        "sh", "-c", 'eval "$1"; printf "%s|%s" "$VALUE" "${GONE-unset}"', "sh", lines, env={"GONE": "1"}
    )
    assert shown.out == f"{AWKWARD}|unset"
    assert not (tmp_path / "pwned").exists()


def test_a_variable_that_clears_a_rule_is_set_without_any_install(image):
    image.add("huggingface-hub", "0.36.2")
    on = {"HF_HUB_ENABLE_HF_TRANSFER": "1"}
    assert image.pinsmith("check", env=on).code == 1
    assert image.pinsmith("run", "--", "sh", "-c", "echo $HF_HUB_ENABLE_HF_TRANSFER", env=on).out == "0\n"


def test_persisted_variables_hold_for_every_start_until_undo(image, write):
    profile = write("p.toml", f"format = 1\n[env]\nVALUE = '''{AWKWARD}\nmore'''\nGONE = false")
    show = ("import os; print(os.environ.get('VALUE'), os.environ.get('GONE'))",)
    before = image.tree()
    assert image.pinsmith("install", "--profile", profile, "--persist-env").code == 0
    assert image.run(*show, env={"GONE": "1"}).out == f"{AWKWARD}\nmore None\n"
    assert image.pinsmith("check", "--json", env={"GONE": "1"}).findings == {}
    assert (image.pinsmith("undo").code, image.tree()) == (0, before)
    assert image.run(*show, env={"GONE": "1"}).out == "None 1\n"


def test_later_commands_default_to_what_install_recorded_and_say_so(image, index, profile):
    index.add("app", "1")
    assert image.pinsmith("install", "--profile", profile, "--override", "app==1").code == 0
    result = image.pinsmith("check", "--json", env={"SWITCH": "0"})
    assert result.findings == {("overridden", "app"): "note"}
    assert "--override app==1" in result.err
    assert image.pinsmith("check", "--profile", profile, "--forget").code == 1


def test_tool_pinsmith_keeps_the_same_choices_in_a_project(image, profile, write):
    image.add("app", "1")
    write("pyproject.toml", '[tool.pinsmith]\nprofile = "stack.toml"\n')
    assert image.pinsmith("check").code == 1
    write("pyproject.toml", '[tool.pinsmith]\nprofile = "stack.toml"\nignore = ["outside-window:app"]\n')
    assert image.pinsmith("check").code == 0


@pytest.mark.parametrize(
    ("answer", "env", "installed"), [("n", {}, False), ("", {}, True), ("n", {"JPY_PARENT_PID": "1"}, True)]
)
def test_install_asks_at_a_terminal_but_never_under_a_kernel(image, profile, answer, env, installed):
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [*PINSMITH, "install", "--python", image.python, "--profile", profile, "--no-verify"]
    environment = {**os.environ, "TERM": "xterm", **env}
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, env=environment):
        os.close(theirs)
        with pytest.raises(OSError):  # how a terminal reports its end
            while os.read(ours, 4096):
                pass
    assert image.versions() == ({"app": "2"} if installed else {})


def test_the_documented_start_script(image, profile, home_of_pinsmith, write):
    image.add("app", "1")
    write("app.py", "import sys; del sys.path[0]; " + SHOW)
    write("requirements.txt", "app\n")
    assert (
        run("bash", write("start.sh", documented("A Docker Space", profile)), env=home_of_pinsmith).out
        == "2 0 None\n"
    )


@pytest.mark.parametrize(
    ("more_code", "added"),
    [
        ("", {"needed"}),
        ("def later():\n    import seaborn\n", {"needed", "huge"}),
        (None, {"needed", "huge"}),
    ],
)
def test_a_repair_for_a_project_leaves_the_faults_of_other_packages(image, index, write, more_code, added):
    image.add("app", "1", ["needed"]).add("seaborn", "1", ["huge", "app"])
    index.add("needed", "1")
    index.add("huge", "1")
    project = () if more_code is None else ("--project", str(write("job.py", f"import app\n{more_code}")))
    assert image.pinsmith("plan", "--json", *project).changes.keys() == added
