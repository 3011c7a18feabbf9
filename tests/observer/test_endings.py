"""Which exception a stage died of."""

from pathlib import Path

import pytest

from pinsmith.diagnosis.failure import Subject

START = "import json, logging, multiprocessing, subprocess, sys, threading, traceback\n"
START += "def work(*_): json.gone\n"
CHILD = "[sys.executable, 'child.py']"


@pytest.fixture
def dies_of(observe):
    Path("child.py").write_text("import json\njson.gone")

    def run(code):
        death = observe(START + code).death
        return death and death.failure.root.kind

    return run


@pytest.mark.parametrize(
    "code",
    [
        "work()",
        "sys.excepthook = lambda *_: sys.exit(4)\nwork()",
        "try: work()\nexcept Exception: sys.exit(1)",
        "import os\ntry: work()\nexcept Exception: os._exit(5)",
        "try: work()\nexcept Exception:\n traceback.print_exc()\n code = 2\nsys.exit(code)",
        "try: work()\nexcept Exception as error: raise SystemExit(f'failed: {error}')",
        "def main():\n try: work()\n except Exception:\n  logging.exception('x')\n  return 2\n"
        "sys.exit(main())",
        f"subprocess.run({CHILD}, check=True, capture_output=True)",
        f"sys.exit(subprocess.call({CHILD}))",
        f"if subprocess.run({CHILD}).returncode: raise RuntimeError('the worker failed')",
        f"done = subprocess.run({CHILD}, capture_output=True)\nif done.returncode != 0:\n sys.exit('failed')",
        f"status = subprocess.Popen({CHILD}, stderr=subprocess.PIPE).wait()\nif status: sys.exit(7)",
        "import os\nassert os.system(f'{sys.executable} child.py') == 0",
        "multiprocessing.get_context('fork').Pool(1).map(work, [1])",
        "p = multiprocessing.get_context('fork').Process(target=work); p.start(); p.join()\n"
        "sys.exit(p.exitcode)",
    ],
)
def test_an_exception_counts_if_the_stage_ends_because_of_it(dies_of, code):
    assert dies_of(code) == "AttributeError"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("try: work()\nexcept Exception: logging.exception('x')\nsys.exit(1)", None),
        ("try: work()\nexcept Exception: sys.exit(0)", None),
        ("try: work()\nexcept Exception:\n traceback.print_exc()\n code = 2\nlen([])\nexit(code)", None),
        ("t = threading.Thread(target=work); t.start(); t.join(); sys.exit(1)", None),
        (f"subprocess.run({CHILD}, capture_output=True); sys.exit(1)", None),
        (f"subprocess.run({CHILD}); sys.exit(3)", None),
        (f"subprocess.run({CHILD}); 1 / 0", "ZeroDivisionError"),
        (f"if subprocess.run({CHILD}).returncode: 1 / 0", "ZeroDivisionError"),
        (f"subprocess.run({CHILD})\nif subprocess.run(['false']).returncode: raise KeyError", "KeyError"),
        ("if subprocess.call([sys.executable, '-c', 'import absent']): raise KeyError", "KeyError"),
        (f"subprocess.run({CHILD}); subprocess.run(['false'], check=True)", "subprocess.CalledProcessError"),
        ("try: work()\nexcept Exception: traceback.print_exc()\n1 / 0", "ZeroDivisionError"),
    ],
)
def test_an_exception_that_was_survived_does_not_count(dies_of, code, kind):
    assert dies_of(code) == kind


@pytest.mark.parametrize(
    "code",
    [
        "try: work()\nexcept Exception: logging.exception('x')",
        "t = threading.Thread(target=work); t.start(); t.join()",
        "try: work()\nexcept Exception as error: kept = error\nlogging.error('x', exc_info=kept)",
    ],
)
def test_an_exception_that_is_logged_is_noted_once(observe, code):
    ((chain, _),) = observe(f"{START}{code}\n{code}").stages[0].first.shown
    assert chain[0]["subject"] == ("json", "", "gone", False)


@pytest.mark.parametrize(
    ("script", "is_expected"),
    [
        ("python -c 'import nothing' || echo absent", True),
        ("python -c 'import nothing' && echo there", True),
        ("if ! python job.py; then echo other way; fi", True),
        ("python job.py && echo yes || echo no", True),
        ('has() { python -c "import $1"; }\nif has nothing; then echo yes; fi', True),
        ("timeout 9 python job.py --quick || true\npython job.py --full", True),
        ("python job.py\necho next || true", False),
        ("python job.py && echo done", False),
        ("python job.py || exit 1", False),
        ("python job.py || { echo failed; exit 1; }", False),
        ("if true; then python job.py; fi", False),
        ("set -e\npython -c 'import nothing'\necho next", False),
    ],
)
def test_a_failure_that_the_shell_tests_for_is_expected(observe, script, is_expected):
    Path("start.sh").write_text(script)
    assert observe("import nothing", ("sh", "start.sh")).is_expected is is_expected


LIBRARY = """
import functools, inspect
def __getattr__(name): raise AttributeError(name)
def checked(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        inspect.signature(function).bind(*arguments, **keywords)
    return wrapper
@checked
def score(y): pass
class Model:
    def fit(self): pass
"""


@pytest.mark.parametrize(
    ("code", "subject"),
    [
        ("library.gone", Subject("library", "", "gone")),
        ("library.Model().gone", Subject("library", "Model", "gone")),
        ("from library import gone", Subject("library", "", "gone")),
        ("print(library.score(len([]),\n    squared = 1))", Subject("library", "score", "squared", True)),
        ("model = library.Model(); model.fit(old=1)", Subject("library", "Model.fit", "old", True)),
    ],
)
def test_the_live_objects_say_who_lacks_what(observe, code, subject):
    Path("library.py").write_text(LIBRARY)
    assert observe(f"import library\n{code}").death.failure.last.subject == subject
