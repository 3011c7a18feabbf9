import io
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from pinsmith.diagnosis import tracebacks
from pinsmith.diagnosis.failure import CRASH, Failure, Raised
from tests.support.images import run

CHAINED = """\
Traceback (most recent call last):
  File "/env/site-packages/inner/core.py", line 3, in <module>
    from base import gone
    ^^^^^^^^^^^^^^^^^^^^^
ImportError: cannot import name 'gone' from 'base'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "train.py", line 1, in <module>
    import outer
  File "/env/site-packages/outer/__init__.py", line 9, in load
    except ImportError: raise Broken("it failed") from error
outer.errors.Broken: it failed
"""
PREFIXES = {
    "plain": lambda n: "",
    "torchrun": lambda n: "[rank0]: ",
    "torchrun --tee": lambda n: "[default3]:",
    "timestamps": lambda n: f"2026-04-25T10:00:{n:02}.{n * 7}Z ",
    "docker build": lambda n: f"#12 {n * 1.5:.2f} ",
    "compose": lambda n: "trainer-1  | ",
    "kaggle": lambda n: f"{n * 9.1:.1f}s {n} ",
    "vllm": lambda n: f"\x1b[1;36m(EngineCore_DP0 pid=77)\x1b[0;0m ERROR 04-25 10:00:{n:02} [core.py:700] ",
    "quoted": lambda n: "> ",
    "indented": lambda n: "      ",
}


def shape(failure):
    return [(raised.kind, [frame.file for frame in raised.frames]) for raised in failure.chain]


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_a_chain_is_read_root_first_behind_any_loggers_prefix(prefix):
    log = "\n".join(prefix(n) + line for n, line in enumerate(CHAINED.splitlines()))
    [failure] = tracebacks.failures(log)
    assert shape(failure) == [
        ("ImportError", ["/env/site-packages/inner/core.py"]),
        ("outer.errors.Broken", ["train.py", "/env/site-packages/outer/__init__.py"]),
    ]
    assert failure.chain[0].frames[0].source == "from base import gone"


def test_ranks_that_print_through_one_another_give_one_failure():
    log = "\n".join(f"[rank{rank}]: {line}" for line in CHAINED.splitlines() for rank in range(3))
    assert list(map(shape, tracebacks.failures(log))) == list(map(shape, tracebacks.failures(CHAINED)))


def test_a_launchers_report_comes_after_the_workers_own_failure():
    launcher = (
        'Traceback (most recent call last):\n  File "/env/bin/torchrun", line 8, in <module>\n    main()\n'
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\ntrain.py FAILED\n"
    )
    assert tracebacks.ranked_failures(CHAINED + launcher)[0].chain[0].kind == "ImportError"


PRINTERS = {
    "python": ("-c", "import job"),
    "ipython": ("-m", "IPython", "--colors=Linux", "--no-banner", "-c", "import job"),
    "rich": ("-c", "import rich.traceback; rich.traceback.install(width=300); import job"),
    "pytest": ("-m", "pytest", "-p", "no:cacheprovider", "test_job.py"),
    "pytest --tb=short": ("-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "test_job.py"),
}


@pytest.mark.parametrize("arguments", PRINTERS.values(), ids=PRINTERS)
def test_each_tools_own_way_of_printing_a_traceback_is_read(write, arguments):
    write("job.py", "try:\n    import helper\nexcept Exception as error:\n    raise KeyError(1) from error\n")
    write("helper.py", "import json\n\ndef load():\n    return json.gone\n\nload()\n")
    write("test_job.py", "def test_it():\n    import job\n")
    printed = run(sys.executable, *arguments, env={"COLUMNS": "300"})
    root, last = tracebacks.ranked_failures(printed.out + printed.err)[0].chain
    assert (root.kind, last.kind, last.incidental) == ("AttributeError", "KeyError", False)
    assert root.frames[-1].file.endswith("helper.py")
    assert root.frames[-1].source == "return json.gone"


def test_colabs_older_notebook_format_is_read():
    log = (
        "ImportError                               Traceback (most recent call last)\n"
        "<ipython-input-3-1f2e> in <cell line: 0>()\n----> 1 import peft\n\n2 frames\n"
        "/usr/local/lib/python3.12/dist-packages/peft/model.py in <module>\n"
        "     36 import torch\n---> 37 from base import Cache\n     38 \n\n"
        "ImportError: cannot import name 'Cache' from 'base'\n"
    )
    [[raised]] = (failure.chain for failure in tracebacks.failures(log))
    assert [frame.source for frame in raised.frames] == ["import peft", "from base import Cache"]


def test_a_crash_has_the_frames_that_faulthandler_printed(write):
    write("native.py", "import ctypes\nctypes.string_at(0)\n")
    log = run(sys.executable, "-X", "faulthandler", "-c", "import native").err
    [[raised]] = (failure.chain for failure in tracebacks.failures(log))
    assert (raised.kind, raised.frames[0].file) == (CRASH, "<string>")
    assert raised.frames[-2].file.endswith("native.py")


def test_an_error_at_the_end_of_a_very_long_line_is_found():
    [failure] = tracebacks.failures("#" * 3_000_000 + " ValueError: too long")
    assert str(failure.chain[0]) == "ValueError: too long"


def test_a_signature_ignores_paths_and_versions_but_not_names():
    def signature(name, place):
        return tracebacks.failures(f"ImportError: cannot import name '{name}' from 'x' ({place})")[
            0
        ].signature

    assert signature("a", "/one/x.py") == signature("a", "/tmp/copy1/x.py") != signature("b", "/one/x.py")


@given(st.lists(st.sampled_from([*CHAINED.splitlines(), "Fatal Python error: x", "---> 1 x"]) | st.text()))
def test_lines_in_any_order_never_upset_the_reader(lines):
    assert all(failure.chain for failure in tracebacks.failures("\n".join(lines)))


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_message_that_rich_has_wrapped_is_one_line_again(width):
    message = "cannot import name 'split_torch_state_dict_into_shards' from 'huggingface_hub' (a.py)\nSorry."
    console = Console(width=width, file=io.StringIO())
    try:
        raise ImportError(message)
    except ImportError:
        console.print_exception(width=width)
    [failure] = tracebacks.failures(console.file.getvalue())
    assert failure.last.message == message


def test_a_workers_failure_is_taken_out_of_its_parents_message():
    inner = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    x.y\nAttributeError: no y'
    relayed = Failure((Raised("AttributeError", f"Caught AttributeError in worker 0.\nOriginal {inner}"),))
    assert str(tracebacks.unwrapped(relayed).last) == "AttributeError: no y"
