"""A second process compiles ahead of the steps, and runs nothing."""

import os

import pytest

WAIT = """
import glob, os, time
end = time.time() + {seconds}
while time.time() < end and not glob.glob(os.path.dirname(__file__) + "/__pycache__/deeper.*.pyc"):
    time.sleep(0.02)
raise ImportError("stop here")
from . import later
def lazy():
    from . import never
"""


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="it needs a second core")
@pytest.mark.parametrize(
    ("env", "seconds", "expected"),
    [({}, 30, ["__init__", "deeper", "later"]), ({"PYTHONDONTWRITEBYTECODE": "1"}, 0.6, [])],
)
def test_what_will_be_imported_is_compiled_and_not_run(image, write, tmp_path, env, seconds, expected):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    modules = {"__init__": WAIT.format(seconds=seconds), "later": mark + "import app.deeper"}
    modules |= {"deeper": mark, "never": mark}
    image.add("app", "1", files={f"app/{name}.py": text for name, text in modules.items()})
    assert image.pinsmith("check", "--deep", write("job.py", "import app"), env=env).code == 1
    assert sorted(path.name.partition(".")[0] for path in image.site.glob("app/__pycache__/*")) == expected
    assert not (tmp_path / "ran").exists()
