import json

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.builds.reader import read_file
from pinsmith.knowledge.requirement import COMMAND_LINE
from pinsmith.requirements.argument import add
from pinsmith.requirements.model import RequirementSet


@pytest.fixture
def read(write):
    def read_text(name, text, **more):
        write(name, text)
        found = RequirementSet()
        read_file(name, found, **more)
        return found

    return read_text


def lines(requirements):
    return [
        (requirement.text, int(requirement.origin.text.rpartition(":")[2])) for requirement in requirements
    ]


def notebook(*cells, indent=1):
    rows = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": rows, "nbformat": 4}, indent=indent)


def test_comments_markers_hashes_and_continuations_are_read_as_pip_reads_them(read):
    found = read(
        "requirements.txt",
        "# a \\\n\ntrl>=0.18,\\\n<0.25  # why\npeft==0.19.1 \\\n  --hash=sha256:aa \\\n  --hash=sha256:bb\n"
        'triton ; sys_platform == "linux"\n',
    )
    assert lines(found.required) == [
        ("trl>=0.18,<0.25", 3),
        ("peft==0.19.1", 5),
        ('triton ; sys_platform == "linux"', 8),
    ]
    assert [line.origin.hashes for line in found.required] == [(), ("sha256:aa", "sha256:bb"), ()]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "r.txt").write_bytes("TRL==0.24.0 \r\n\r\npeft\r\n".encode(encoding))
    read_file("r.txt", found := RequirementSet())
    assert [requirement.name for requirement in found.required] == ["trl", "peft"]


def test_includes_are_relative_to_their_file_and_read_once(read, write):
    write("sub/base.txt", "trl\n-c limits.txt\n")
    write("sub/limits.txt", "peft<1\n")
    found = read("r.txt", "-r sub/base.txt\n--requirement=sub/base.txt\n-rsub/base.txt\n")
    assert [str(each) for each in found.required] == ["trl (from sub/base.txt:1)"]
    assert [str(each) for each in found.constraints] == ["peft<1 (from sub/limits.txt:1)"]


def test_a_constraints_file_asks_for_nothing(read):
    found = read("c.txt", "torch==2.10.0\n", constraints=True)
    assert (found.required, lines(found.constraints)) == ([], [("torch==2.10.0", 1)])


def test_index_options_keep_their_long_names(read, write, tmp_path, monkeypatch):
    monkeypatch.setenv("MIRROR", "mirror.test")
    write("wheels/x", "")
    found = read("r.txt", "-i https://${MIRROR}/simple --pre\n--no-index\n-f wheels\n--prefer-binary\n")
    assert found.index_options == [
        ("index-url", "https://mirror.test/simple"),
        ("pre", ""),
        ("no-index", ""),
        ("find-links", str(tmp_path / "wheels")),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("trl @ git+https://h.test/trl@main", "trl @ git+https://h.test/trl@main"),
        ("trl[vllm]@git+https://h.test/trl", "trl[vllm] @ git+https://h.test/trl"),
        ("git+https://h.test/r#egg=a-b[x]&subdirectory=s", "a-b[x] @ git+https://h.test/r#subdirectory=s"),
        (
            "https://h.test/a_b-1.0%2Bcu12-py3-none-any.whl",
            "a_b @ https://h.test/a_b-1.0%2Bcu12-py3-none-any.whl",
        ),
        ("a @ https://h.test/a.zip ; os_name == 'nt'", "a @ https://h.test/a.zip ; os_name == 'nt'"),
    ],
)
def test_a_url_is_named_where_no_build_is_needed(line, expected):
    add(line, COMMAND_LINE, found := RequirementSet())
    assert [requirement.text for requirement in found.required] == [expected]


def test_paths_become_urls_and_editable_ones_are_recorded(read, write, tmp_path):
    write("my lib/pyproject.toml", '[project]\nname = "mine"\n')
    write("old/setup.py", "")
    found = read("r.txt", "-e ./my lib[train]\n./old\ngit+ssh://git@h.test/r.git\n")
    url = (tmp_path / "my lib").as_uri()
    assert (lines(found.required), found.editable) == ([(f"mine[train] @ {url}", 1)], {url})
    assert [(url, str(origin)) for url, origin in found.unnamed] == [
        ((tmp_path / "old").as_uri(), "r.txt:2"),
        ("git+ssh://git@h.test/r.git", "r.txt:3"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.txt", "trl\ntrl=0.24\n", "r.txt:2: 'trl=0.24' is not a requirement"),
        ("r.txt", "--no-deps trl\n", "r.txt:1: '--no-deps' is not an option"),
        ("r.txt", "- trl\n", "r.txt:1: '-' is not an option"),
        ("r.txt", "-r\n", "--requirement needs a value"),
        ("r.txt", "--pre trl\n", "--pre takes no value"),
        ("r.txt", "-r gone.txt\n", "r.txt:1: there is no file gone.txt"),
        ("r.txt", "./gone\n", "r.txt:1: './gone' is not a requirement, a URL, or the path"),
        ("r.txt", "-r r.txt\n", "r.txt includes itself: r.txt -> r.txt"),
        pytest.param("r.txt", "#" * 2**20 + "\n", "larger than the limit of 1 MB", id="large"),
        ("pyproject.toml", "[project\n", "not valid TOML"),
        ("a.py", "# /// script\n# dependencies = []\nimport a\n", "a.py:1: the `# /// script` block is not"),
        ("a.py", "\n\n# /// script\n# dependencies = ?\n# ///\n", "line 4"),
        ("a.ipynb", "{\n,", "a.ipynb:2: the notebook is not valid JSON"),
        ("a.ipynb", "[]", "not a notebook of format 4"),
        ("README.md", "Hi\n---\nsdk: gradio\n---\n", "README.md:2: there is text above the front matter"),
        ("README.md", "---\nsdk: gradio\n", "the front matter is not closed"),
        ("README.md", "---\nsdk: gradio\nsdk_version: 4,43\n---\n", "README.md:3: sdk_version is '4,43'"),
    ],
)
def test_bad_input_names_the_cause(read, name, text, message):
    with pytest.raises(BadInput) as raised:
        read(name, text)
    assert message in raised.value.message


def test_pyproject_gives_the_line_of_each_dependency(read):
    found = read(
        "pyproject.toml",
        '[build-system]\nrequires = ["trl"]\n[project]\nrequires-python = ">=3.10"\ndependencies = [\n'
        '  # "trl",\n  "trl",\n  "peft; os_name == \'posix\'",\n  "zoo>=1",\n]\n'
        '[project.optional-dependencies]\ndev = ["ruff"]\n[tool.uv]\nconstraint-dependencies = ["numpy<3"]\n'
        '[tool.uv.sources]\nzoo = { git = "https://h.test/zoo", tag = "v1" }\n',
    )
    assert lines(found.required) == [
        ("trl", 7),
        ("peft; os_name == 'posix'", 8),
        ("zoo @ git+https://h.test/zoo@v1", 9),
    ]
    assert lines(found.constraints) == [("numpy<3", 14)]
    assert [(wanted, place.line) for wanted, place in found.pythons] == [(">=3.10", 4)]


def test_a_script_block_is_read_with_its_lines(read):
    text = "#!/bin/python\n# /// script\n# dependencies = [\n"
    text += '#   "trl @ git+https://h.test/trl",\n#   "peft",\n# ]\n# ///\n'
    assert lines(read("train.py", text).required) == [("trl @ git+https://h.test/trl", 4), ("peft", 5)]


def test_a_space_asks_for_its_sdk_and_python(read):
    text = (
        "---\ntitle: 'a: b'\nsdk: gradio\nsdk_version: \"4.43.0\" # old\npython_version: 3.10\n---\nsdk: no\n"
    )
    found = read("README.md", text)
    assert lines(found.required) == [("gradio==4.43.0", 4)]
    assert found.pythons[0][0] == "==3.10.*"
    assert read("README.md", text.replace("gradio", "docker")).required == []


def test_a_dockerfile_is_read_with_its_arguments_comments_and_heredocs(read, write):
    write("requirements.txt", "datasets\n")
    found = read(
        "Dockerfile.gpu",
        "FROM python\nARG TRL=0.24.0\nENV PEFT 0.19.1\n# RUN pip install no\n"
        "RUN --mount=type=cache,target=/c apt-get install git && \\\n  # why\n"
        '  python3 -m pip --no-cache-dir install -qU "trl==${TRL}" \\\n\n  peft==$PEFT > /dev/null 2>&1\n'
        'RUN ["pip", "install", "-r", "/app/requirements.txt"]\n'
        "RUN <<EOF\nuv pip install --system --python 3.11 tyro\nEOF\n"
        "COPY <<EOF /x\nRUN pip install no\nEOF\nCMD echo pip install no\n",
    )
    assert lines(found.required) == [("trl==0.24.0", 7), ("peft==0.19.1", 9), ("datasets", 1), ("tyro", 12)]


def test_a_later_command_replaces_an_earlier_pin_but_a_bare_name_does_not(read):
    text = "pip install a==1 b==1 c\npip install a==2 b\npip uninstall -y c\npip install -t x d\n"
    assert lines(read("run.sh", text).required) == [("b==1", 1), ("a==2", 2), ("b", 2)]


def test_what_depends_on_the_run_is_passed_over_and_said(read):
    found = read(
        "run.sh",
        'if [ -n "$X" ]; then\n  pip install a\n  V=1\nfi\npip install b==$V "$(cat x)" c || pip install d\n'
        "[ -f x ] && pip install e\ncat <<EOF\npip install no\nEOF\necho pip install no\n"
        'setup() {\n pip install f\n}\nALL="g h"\npip install $ALL\n',
    )
    assert lines(found.required) == [("c", 5), ("g", 15), ("h", 15)]
    assert [requirement.name for requirement in found.conditional] == ["a", "d", "e", "f"]
    assert {str(place) for place, _ in found.skipped} == {f"run.sh:{line}" for line in (2, 5, 6, 12)}


def test_the_index_of_one_command_does_not_replace_that_of_the_others(read):
    found = read(
        "run.sh", "pip install torch -i https://t.test/whl/cu121\npip install a -i https://m.test/s\n"
    )
    assert found.index_options == [("extra-index-url", "https://m.test/s")]
    assert [build for build, _ in found.torch_builds] == ["cu121"]


def test_a_range_without_quotes_is_a_redirect(read):
    found = read("run.sh", "pip install trl>=0.18 peft >log\n")
    assert lines(found.required) == [("trl", 1), ("peft", 1)]
    assert [text for text, _ in found.unquoted] == ["trl>=0.18"]


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_gives_the_line_of_its_file_and_the_cell(read, indent):
    text = notebook(
        '%%capture\nh = """\n!pip install no\n"""\n!pip install a \\\n  b {pin}\nif x:\n    %pip install c',
        "%%bash\npip install d",
        "pip install e",
        indent=indent,
    )
    found = read("n.ipynb", text)
    assert [(requirement.text, requirement.place.cell) for requirement in found.required] == [
        ("a", "cell 1, line 5"),
        ("b", "cell 1, line 6"),
        ("d", "cell 2, line 2"),
        ("e", "cell 3, line 1"),
    ]
    assert "b {pin}" in text.split("\n")[found.required[1].place.line - 1]
    assert [requirement.name for requirement in found.conditional] == ["c"]
