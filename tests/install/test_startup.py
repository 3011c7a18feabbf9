import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.images import PINSMITH, run

AWKWARD = "a b 'c' \"d\" $(touch pwned) `x` \\ \u00e9"
SHOW = "import app, os; print(app.__version__, os.environ['SWITCH'], os.environ.get('GONE'))"
DOC = Path(__file__).parents[2] / "docs" / "startup.md"


@pytest.fixture
def profile(write, index):
    index.add("app", "2")
    text = (
        'format = 1\nimports = ["app"]\n[packages.app]\nversions = ">=2"\n[env]\nSWITCH = "0"\nGONE = false\n'
    )
    return write("stack.toml", text)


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


def documented(heading, profile):
    """The first code block under a heading of the manual, less the line that installs pinsmith itself."""
    block = re.search(rf"## {heading}\n.*?```\w+\n(.*?)```", DOC.read_text(), re.DOTALL)[1]
    lines = [line for line in block.splitlines() if "pip install" not in line]
    return "\n".join(lines).replace("unsloth-l4", str(profile)).replace('"auto"', repr(str(profile)))


def test_the_documented_start_script(image, profile, home_of_pinsmith, write):
    image.add("app", "1")
    write("app.py", "import sys; del sys.path[0]; " + SHOW)
    write("requirements.txt", "app\n")
    assert (
        run("bash", write("start.sh", documented("A Space", profile)), env=home_of_pinsmith).out
        == "2 0 None\n"
    )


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


def test_the_documented_cell_in_a_real_kernel(image, profile, home_of_pinsmith):
    from jupyter_client import KernelManager

    image.add("app", "1")
    # The kernel's own packages come from the test environment, behind the image's.
    outer = next(path for path in sys.path if path.endswith("site-packages"))
    launch = f"import sys; sys.path.append({outer!r}); from ipykernel.kernelapp import main; main()"

    def execute(*cells):
        """The status and text of each cell, in a new kernel."""
        manager = KernelManager(ip="127.0.0.1")
        manager.kernel_spec.argv = [str(image.python), "-c", launch, "-f", "{connection_file}"]
        manager.start_kernel()
        client = manager.blocking_client()
        client.start_channels()
        try:
            client.wait_for_ready(120)
            for cell in cells:
                said = []
                reply = client.execute_interactive(cell, timeout=120, output_hook=said.append)["content"]
                text = "".join(reply.get("traceback") or (m["content"].get("text", "") for m in said))
                yield reply["status"], text
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)

    cell = documented("A notebook", profile)
    _, repaired, rerun = execute("import app", cell, cell)
    assert repaired[0] == rerun[0] == "error"
    assert "Restart the kernel" in repaired[1] and "Restart the kernel" in rerun[1]
    assert repaired[1].startswith("PinsmithError: app changed on disk") and "_api.py" not in repaired[1]
    gate, shown = execute(cell, SHOW)
    assert (gate[0], len(gate[1].splitlines()), shown) == ("ok", 1, ("ok", "2 0 None\n"))
