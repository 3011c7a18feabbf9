"""Nothing that runs in the trial environment changes the image."""

import pytest

from pinsmith.output import console
from pinsmith.planner.plan import Plan
from pinsmith.repair.environment import TrialEnvironment
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.options import Options
from tests.support.images import run

LARGE = 5 << 20
FILES = {
    "lib/cache.db": b"x" * LARGE,
    "lib/native.so": b"\x7fELF" + b"x" * LARGE,
    "lib/include/lib.h": "",
    "lib/small.txt": "old",
}
WRITES = [
    "open(here + '/cache.db', 'w').write('rebuilt')",
    "open(here + '/native.so', 'r+b').write(b'patched')",
    "open(here + '/include/lib.h', 'w').write('patched')",
    "open(os.path.realpath(here) + '/new.txt', 'w')",
    "os.system(f'echo new > {here}/small.txt; echo new > {here}/cache.db')",
    "open(os.path.dirname(here) + '/other/__init__.py', 'a').write('#')",
    "os.remove(os.path.dirname(here) + '/other/data.txt')",
]


@pytest.mark.parametrize("is_command", [False, True])
def test_a_write_at_import_reaches_only_the_copy_and_not_the_next_trial(image, is_command):
    lines = [
        "import os",
        "here = os.path.dirname(__file__)",
        "assert open(here + '/small.txt').read() == 'old'",
    ]
    image.add("lib", "1", files={"lib/__init__.py": "\n".join([*lines, *WRITES]), **FILES})
    image.add("other", "1", files={"other/__init__.py": "", "other/data.txt": ""})
    before = (image.tree(), sorted(image.root.rglob("*")))
    context = load_context(Options(python=str(image.python)))
    plan = Plan(context.snapshot, context.snapshot, context.case.goal)
    with plans.index_session(context, console) as session:
        environment = TrialEnvironment(context, session.resolver, console)
        for _ in range(2):
            if is_command:
                ended = environment.run_command(plan, {}, ["python", "-c", "import lib"], 60, ())
            else:
                ended = environment.run_code(plan, {}, "import lib", 60)
            assert ended.passed, ended.log
    assert (image.tree(), sorted(image.root.rglob("*"))) == before


def test_the_job_need_not_compile_what_a_trial_has(image, index, write):
    write("rows", "")
    write("job.py", "open('rows', 'a').write('1')\nimport app")  # so that it is not started again
    image.add("lib", "2").add("app", "1", files={"app.py": "from lib import old"})
    index.add("lib", "1", files={"lib/__init__.py": "old = 1", "lib/unused.py": ""})
    command = ["run", "--fix", "--", "python", "job.py"]
    assert (image.pinsmith(*command).code, image.versions()["lib"]) == (1, "1")
    [compiled] = image.site.glob("lib/__pycache__/*")
    assert f"{compiled} matches" in run(image.python, "-v", "-c", "import lib").err
