"""A Dockerfile is followed exactly, or what it may have changed is unknown."""

import pytest

from pinsmith.base import confinement
from pinsmith.base.errors import BadInput
from pinsmith.builds import tables
from pinsmith.knowledge.toml import SHIPPED
from tests.builds.support import APP, PYTHON, build_of, exactly, found, lines

UBUNTU = "FROM ubuntu:22.04\nCOPY . .\n"
NOBLE = "FROM ubuntu:noble\nRUN apt-get install -y python3-pip python3-venv\n"
PRIVATE = "https://private.test/simple"
PIP_CONF = f"[global]\nextra_index_url =\n    {PRIVATE}\n"


@pytest.mark.parametrize(
    "commands",
    [
        "RUN echo six > r.txt",
        "RUN printf 'six\\n' > r.txt",
        "RUN printf '%s\\n' six > r.txt",
        "RUN echo -e '# pins\\nsix' > /app/r.txt",
        "RUN echo lib > r.txt && : > r.txt && echo six >> r.txt",
        "RUN echo six | tee r.txt",
        "RUN cat <<EOF > r.txt\nsix\nEOF",
        "ARG NAME=six\nCOPY <<EOF r.txt\n$NAME\nEOF",
        "COPY deps/six.txt /tmp/\nRUN cp /tmp/six.txt r.txt",
        "COPY deps /deps\nRUN mv /deps/six.txt /app/r.txt",
        "COPY deps /deps\nRUN cp -r /deps /other && cp /other/six.txt r.txt",
        "COPY deps/six.txt r.txt\nRUN sed -i s/a/b/ other.txt && wget http://h.test/weights && ls -l",
        "COPY deps/six.txt r.txt\nRUN (cd /tmp && ls) && find . -name '*.pyc' -delete",
        "COPY deps/six.txt r.txt\nRUN sed -i 's/\\r$//' r.txt && cp *.txt /backup/",
        "COPY deps/six.txt r.txt\nRUN git config --global --add safe.directory /app",
        "WORKDIR $HOME/app\nCOPY deps/six.txt $HOME/app/r.txt",
        "RUN useradd u\nUSER u\nWORKDIR /home/u\nRUN echo six > ~/r.txt",
        "FROM python:3.12 AS one\nRUN echo six > /r.txt\nFROM python:3.12\nCOPY --from=one /r.txt .",
        'RUN echo "use <<EOF here"\nRUN echo $((1<<2)) && echo six > r.txt',
        "RUN <<EOF\nset -e\necho six > r.txt\nEOF",
        "RUN <<-'END' bash\n\techo six > r.txt\n\tEND",
    ],
)
def test_a_file_that_the_build_writes_or_copies_is_known(write, commands):
    files = {"deps/six.txt": "six\n", "Dockerfile": f"{PYTHON}{commands}\nRUN pip install -r r.txt\n"}
    assert exactly(build_of(write, files)) == ["six"]


@pytest.mark.parametrize(
    "commands",
    [
        "sed -i '/alpha/d' r.txt",
        "sed -i.bak /alpha/d *.txt",
        "perl -pi -e 's/alpha.*//' /app/r.txt",
        "grep -v alpha r.txt > s.txt && mv s.txt r.txt",
        "cat r.txt | sort > r.txt",
        "{ echo a; echo b; } > r.txt",
        "curl -o r.txt http://h.test/r",
        "find . -name r.txt -exec sed -i /alpha/d {} +",
        "unheard-of --fix r.txt",
        "if [ -n $X ]; then echo six > r.txt; fi",
        "uv pip compile pyproject.toml -o r.txt",
    ],
)
def test_a_file_that_the_build_changes_is_not_known(write, commands):
    dockerfile = f"{PYTHON}COPY . .\nRUN {commands} && pip install -r r.txt\n"
    build = build_of(write, {"r.txt": "alpha==9\n", "Dockerfile": dockerfile})
    assert (found(build), lines(build)) == ([], [])
    assert "r.txt, which the build makes or changes" in str(build.unknowns[-1])


@pytest.mark.parametrize(
    ("commands", "is_missing"),
    [
        ("RUN sed -i s/a/b/ other.txt && echo a > b.txt && apt-get install -y git", True),
        ("COPY r.txt .\nRUN rm r.txt", True),
        ("COPY r.txt .\nRUN mv r.txt s.txt", True),
        ("RUN --mount=source=r.txt,target=r.txt ls", True),
        ("RUN cd /other && git clone http://h.test/x", True),
        ("RUN git clone http://h.test/x .", False),
        ("RUN make", False),
        ("ADD files.tar.gz .", False),
    ],
)
def test_a_file_is_missing_only_if_nothing_can_have_made_it(write, commands, is_missing):
    build = build_of(write, {"r.txt": "", "Dockerfile": f"{PYTHON}{commands}\nRUN pip install -r r.txt\n"})
    assert [each.partition(":")[0] for each in found(build)] == ["missing-file"] * is_missing


@pytest.mark.parametrize(
    ("ignored", "copy", "errors"),
    [
        ("*.txt", ". .", ["missing-file:4"]),
        ("**/r.*", ". .", ["missing-file:4"]),
        ("\ufeff# all\r\n/*\r\n", ". .", ["missing-file:4"]),
        ("*.txt", "r.txt .", ["missing-file:3"]),
        ("*\n!r.txt", ". .", []),
        ("sub/r.txt", ". .", []),
    ],
)
def test_dockerignore_leaves_files_out(write, ignored, copy, errors):
    dockerfile = f"{PYTHON}COPY {copy}\nRUN pip install -r r.txt\n"
    build = build_of(write, {".dockerignore": ignored, "r.txt": "six\n", "Dockerfile": dockerfile})
    assert found(build) == errors


def test_a_pattern_of_dockerignore_starts_at_the_top(write):
    dockerfile = f"{PYTHON}COPY . .\nRUN pip install -r sub/r.txt\n"
    files = {".dockerignore": "*.txt", "sub/r.txt": "six\n", "Dockerfile": dockerfile}
    assert exactly(build_of(write, files)) == ["six"]


@pytest.mark.parametrize(
    ("command", "adds", "changes"),
    [
        ("ls && chmod +x app.py && curl -LsSf https://astral.sh/uv/install.sh | sh", False, False),
        ("python app.py && python -c 'import lib; print(\"pip\")' && python -m compileall .", False, False),
        ("python -m spacy download en", True, False),
        ("curl -sSL https://install.python-poetry.org | python3 - && make", False, False),
        ("cd /other && make install", True, True),
        ("pip install --new-option value", True, True),
        ("curl http://h.test/x | bash", True, True),
        ("python installs.py", True, True),
        ("sed -i s/a/b/ /usr/local/lib/python3.12/site-packages/lib/core.py", True, True),
        ("test -n $X && pip install other", True, True),
    ],
)
def test_a_command_makes_unknown_only_what_it_can_reach(write, command, adds, changes):
    files = {"installs.py": "os.system('pip install x')", "Makefile": "all:\n\tcc a.c"}
    dockerfile = f"{PYTHON}COPY . .\nRUN pip install lib==1\nRUN {command}\n{APP}"
    build = build_of(write, {**files, "Dockerfile": dockerfile})
    assert (bool(build.unknowns), bool(build.unknown_behind("lib"))) == (adds, changes)


def test_a_pin_after_an_unknown_command_is_certain(write):
    build = build_of(write, f"{PYTHON}RUN make\nRUN pip install lib==1 other\n")
    assert (build.unknown_behind("lib"), build.unknown_behind("other").place.line) == (None, 3)
    assert not build.installs[0].has_unknown_index


def test_what_a_container_starts_last_cannot_change_its_packages(write):
    assert exactly(build_of(write, f'{PYTHON}RUN pip install lib\nCMD ["jupyter", "lab"]\n')) == ["lib"]


@pytest.mark.parametrize(
    "commands",
    [
        "COPY pip.conf /etc/pip.conf\nRUN",
        "COPY pip.conf /root/.config/pip/\nRUN",
        "COPY pip.conf /p.ini\nENV PIP_CONFIG_FILE=/p.ini\nRUN",
        f"RUN mkdir ~/.pip && printf '[install]\\nextra-index-url={PRIVATE}\\n' > ~/.pip/pip.conf &&",
        f"RUN pip config set global.extra-index-url {PRIVATE}\nRUN",
        f"ARG PIP_EXTRA_INDEX_URL={PRIVATE}\nRUN",
        f"RUN sudo -E env PIP_EXTRA_INDEX_URL={PRIVATE}",
        f"RUN printf '[[index]]\\nurl = \"{PRIVATE}\"\\n' > uv.toml && UV_SYSTEM_PYTHON=1 uv",
    ],
)
def test_the_installers_settings_are_read_wherever_they_are(write, commands):
    build = build_of(write, {"pip.conf": PIP_CONF, "Dockerfile": f"{PYTHON}{commands} pip install own\n"})
    [install] = build.installs
    assert (install.index_options, install.has_unknown_index) == ((("extra-index-url", PRIVATE),), False)
    assert exactly(build) == ["own"]


@pytest.mark.parametrize(
    "commands",
    [
        "RUN --mount=type=secret,id=pip,target=/etc/pip.conf",
        "RUN --mount=type=secret,id=url,env=PIP_INDEX_URL",
        "RUN --mount=type=secret,id=url PIP_INDEX_URL=$(cat /run/secrets/url)",
        "ARG PIP_EXTRA_INDEX_URL\nRUN",
        "RUN curl -o /etc/pip.conf http://h.test/conf &&",
        "RUN aws codeartifact login --tool pip &&",
        "FROM company/base\nRUN",
    ],
)
def test_settings_that_cannot_be_read_may_name_any_index(write, commands):
    [install] = build_of(write, f"{PYTHON}{commands} pip install own\n").installs
    assert install.has_unknown_index


def test_a_secret_is_there_for_one_command_only(write):
    secret = "--mount=type=secret,id=r --mount=type=secret,id=c,target=/etc/pip.conf"
    build = build_of(write, f"{PYTHON}RUN {secret} pip install -r /run/secrets/r\nRUN pip install lib\n")
    assert (found(build), [each.has_unknown_index for each in build.installs]) == ([], [True, False])


@pytest.mark.parametrize(
    ("command", "field", "value"),
    [
        ("PIP_NO_DEPS=1 pip install lib", "no_deps", True),
        ("PIP_NO_DEPS=0 pip install lib", "no_deps", False),
        ("UV_NO_DEPS=1 pip install lib", "no_deps", False),
        ("PIP_PRE=1 pip install lib", "index_options", (("pre", ""),)),
        ("PIP_UPGRADE=yes pip install lib", "upgraded", {"lib"}),
        ("pip install --ignore-requires-python lib", "ignores_python", True),
        ("pip install --use-deprecated legacy-resolver lib", "allows_conflicts", True),
        ("echo 'lib==1 --hash=sha256:aa' > r.txt && pip install -r r.txt", "requires_hashes", True),
    ],
)
def test_each_option_of_pip_can_come_from_a_variable(write, command, field, value):
    [install] = build_of(write, f"{PYTHON}RUN {command}\n").installs
    assert getattr(install, field) == value


def test_pip_refuses_a_constraint_with_an_extra(write):
    dockerfile = f"{PYTHON}RUN echo 'lib[x]<2' > c.txt\nRUN pip install -c c.txt lib\n"
    assert found(build_of(write, dockerfile)) == ["invalid-line:3"]


@pytest.mark.parametrize(
    ("start", "severity"),
    [("python:3.10", "warning"), ("python:3.10\nRUN pip install -U pip", "error"), ("python:3.13", "error")],
)
def test_only_a_new_pip_refuses_a_star_after_a_bound(write, start, severity):
    build = build_of(write, f"FROM {start}\nRUN pip install 'lib>=1.0.*'\n")
    assert [each.partition(":")[0] for each in found(build, severity)] == ["invalid-line"]


@pytest.mark.parametrize(
    ("start", "errors"),
    [
        (NOBLE, ["refused-install:3"]),
        ("FROM pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime\n", ["refused-install:2"]),
        ("FROM pytorch/pytorch:2.9.0-cuda12.8-cudnn9-runtime\n", []),
        (NOBLE + "RUN cd /usr/lib/python3.12 && mv EXTERNALLY-MANAGED EXTERNALLY-MANAGED.old\n", []),
        (NOBLE + "RUN find /usr/lib -name EXTERNALLY-MANAGED -delete\n", []),
        (NOBLE + "RUN rm -f /usr/lib/python3*/EXTERNALLY-MANAGED\n", []),
        (NOBLE + "RUN printf '[global]\\nbreak-system-packages = true\\n' > /etc/pip.conf\n", []),
        (NOBLE + "RUN python3 -m pip config set global.break-system-packages true\n", []),
        (NOBLE + "RUN python3 -m venv /v\nENV PATH=/v/bin:$PATH\n", []),
        (NOBLE + "RUN python3 -m venv /v\n", ["refused-install:4"]),
    ],
)
def test_an_externally_managed_python_refuses_pip(write, start, errors):
    assert found(build_of(write, f"{start}RUN pip install six\n")) == errors


@pytest.mark.parametrize(
    ("commands", "errors"),
    [
        ("RUN pip install six", ["missing-tool:3"]),
        ("RUN apt-get install -y python3-pip && python3 -m venv /v", ["missing-tool:3"]),
        ("RUN apt-get install -y python3 && python3 -m pip install six", ["missing-tool:3"]),
        (f"RUN apt-get install -y python3 python3-pip\n{APP}", ["missing-tool:4"]),
        (f"RUN apt-get install -y python3-pip python-is-python3\n{APP}", []),
        (f"RUN apt-get install -y python3-pip && ln -s /usr/bin/python3 /usr/bin/python\n{APP}", []),
        (f"RUN apt-get install -y python3-venv && python3 -m venv /v\nENV PATH=/v/bin\n{APP}", []),
        (f"RUN bash Miniconda3.sh -p /opt/conda\nENV PATH=/opt/conda/bin\nRUN pip install six\n{APP}", []),
        ("RUN apt-get install python3 && curl http://h.test/get-pip.py | python3 && pip install six", []),
    ],
)
def test_ubuntu_has_no_python_and_no_pip(write, commands, errors):
    assert found(build_of(write, UBUNTU + commands)) == errors


@pytest.mark.parametrize(
    ("commands", "python", "expected"),
    [
        ("pip install six", "python3", (("3.10",), ["six"])),
        ("pip install six", "python3.11", (("3.11",), [])),
        ("python3.11 -m pip install six", "python3.11", (("3.11",), ["six"])),
        ("ln -sf /usr/bin/python3.11 /usr/bin/python && pip install six", "python", (("3.11",), [])),
        ("ln -s python3 python; ln -f python3.11 python3; pip install six", "python", (("3.11",), ["six"])),
        ("ln -sf python3.11 /usr/bin/python3 && pip install six", "python3", (("3.11",), ["six"])),
        (
            "update-alternatives --install /usr/bin/python3 python3 /usr/bin/python3.11 1; pip3 install six",
            "python3",
            (("3.11",), ["six"]),
        ),
        ("python3.11 -m pip install -U pip && pip install six", "python3.11", (("3.11",), ["pip", "six"])),
    ],
)
def test_a_second_python_has_packages_of_its_own(write, commands, python, expected):
    text = f"{UBUNTU}RUN apt-get install -y python3.11 python3-pip\nRUN {commands}\nCMD {python} app.py\n"
    build = build_of(write, text)
    assert (build.base.pythons, exactly(build)) == expected


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("uv venv /v\nENV PATH=/v/bin:$PATH\nRUN pip install six", []),
        ("uv venv --seed /v\nENV PATH=/v/bin:$PATH\nRUN pip install six", ["six"]),
        ("uv venv /v\nENV PATH=/v/bin:$PATH\nRUN uv pip install six", ["six"]),
        ("python -m venv /v && . /v/bin/activate && pip install six", []),
        ("python -m venv /v && /v/bin/pip install six\nENV PATH=/v/bin:$PATH", ["six"]),
        ("python -m venv /v && /v/bin/pip install six\nENV PATH=$PATH:/v/bin", []),
    ],
)
def test_the_job_gets_the_environment_that_starts_it(write, commands, expected):
    build = build_of(write, f"{PYTHON}COPY . .\nRUN {commands}\n{APP}")
    assert (exactly(build), bool(found(build, "warning"))) == (expected, not expected)


def test_a_venv_of_uv_has_no_pip_module(write):
    text = f"{PYTHON}RUN uv venv /v && /v/bin/python -m pip install six\n"
    assert found(build_of(write, text)) == ["missing-tool:3"]


@pytest.mark.parametrize(("python", "errors"), [("3.11", []), ("3.12", ["other-python:4"])])
@pytest.mark.parametrize(
    ("install", "folder"),
    [
        ("pip install six", "/usr/local/lib/python3.11/site-packages"),
        ("pip install --user six", "/root/.local"),
        ("python -m venv /v && /v/bin/pip install six", "/v"),
    ],
)
def test_packages_from_another_stage_need_the_same_python(write, install, folder, python, errors):
    text = f"FROM python:3.11\nRUN {install}\nFROM python:{python}-slim\nCOPY --from=0 {folder} {folder}"
    build = build_of(write, text)
    assert (found(build), lines(build)) == (errors, ["six"])


def test_onbuild_runs_in_the_stage_that_follows(write):
    text = "FROM python:3.12 AS one\nONBUILD RUN pip install six\nFROM one\n"
    assert exactly(build_of(write, text)) == ["six"]
    assert exactly(build_of(write, text, target="one")) == []


@pytest.mark.parametrize(
    "text",
    [
        "ARG V=12.1.0\nRUN pip install lib==${V%.*}",
        "ARG V=3.12.1\nRUN pip install lib==${V#3.}",
        "ARG V=12-1\nRUN pip install lib==${V//-/.}",
        "ARG V=1\nRUN pip install lib${V:+==12.1}",
        "ENV WANTED=lib==12.1 OTHER=a>b\nRUN pip install ${NONE:-${WANTED}}",
        "RUN for name in lib; do pip install $name==12.1; done",
        "RUN bash -euo pipefail -c 'pip install lib==12.1'",
    ],
)
def test_variables_are_filled_in_as_the_shell_does(write, text):
    assert exactly(build_of(write, PYTHON + text)) == ["lib==12.1"]


def test_the_escape_directive_changes_how_a_line_goes_on(write):
    assert exactly(build_of(write, f"# escape=`\n{PYTHON}RUN pip install a `\n  b\n")) == ["a", "b"]


def test_a_heredoc_that_is_not_closed_is_refused(write):
    with pytest.raises(BadInput, match="Dockerfile:3: this here-document is not closed"):
        build_of(write, f"{PYTHON}RUN <<EOF\npip install six\n")


@pytest.mark.parametrize(
    ("start", "scripts"),
    [
        ("CMD gunicorn -c gunicorn.conf.py app:app", ["app.py"]),
        ("CMD python -m tool --out generated.py", ["tool.py"]),
        ('CMD ["uvicorn", "--reload", "app:api", "--port", "80"]', ["app.py"]),
        ("ENV FLASK_APP=tool\nCMD flask run", ["tool.py"]),
        ('ENTRYPOINT ["python"]\nCMD ["app.py"]', ["app.py"]),
        ('ENTRYPOINT ["./entry.sh"]\nCMD ["python", "app.py"]', ["tool.py", "app.py"]),
        ('ENTRYPOINT ["tini", "--", "bash", "-c"]\nCMD ["python app.py"]', ["app.py"]),
        ('ENTRYPOINT python app.py\nCMD ["tool.py"]', ["app.py"]),
        ('CMD ["tool.py"]\nFROM 0\nENTRYPOINT ["python"]', []),
        ('CMD ["tool.py"]\nENTRYPOINT ["python"]', ["tool.py"]),
        ("RUN pip install . && mine --download\nCMD mine", ["tool.py"]),
    ],
)
def test_the_job_is_what_the_container_starts(write, start, scripts):
    files = {
        **dict.fromkeys(["gunicorn.conf.py", "tool.py"], ""),
        "entry.sh": '#!/bin/sh\npython tool.py\nexec "$@"\n',
        "pyproject.toml": '[project]\nname = "mine"\nscripts = { mine = "tool:main" }\n',
        "Dockerfile": f"{PYTHON}COPY . .\n{start}\n",
    }
    build = build_of(write, files)
    assert (build.start.scripts, found(build), build.unknowns) == (scripts, [], [])


@pytest.mark.parametrize(
    ("activation", "pythons"),
    [
        ('SHELL ["conda", "run", "-n", "e", "bash", "-c"]\nRUN', 1),
        ("ENV PATH=/opt/conda/envs/e/bin:$PATH\nRUN", 1),
        ("RUN source activate e &&", 1),
        ("RUN conda run --no-capture-output -n e", 1),
        ('RUN echo "conda activate e" >> ~/.bashrc\nRUN', 1),
        ("RUN", 8),
    ],
)
def test_condas_environment_has_its_own_python_once_it_is_activated(write, activation, pythons):
    text = f"FROM some/conda\nRUN conda create -y -n e python=3.9 numpy=1.26\n{activation} pip install six\n"
    build = build_of(write, text)
    assert (build.base.pythons[0], len(build.base.pythons)) == ("3.9", pythons)
    assert [(install.is_conda, install.lines[0].text) for install in build.installs] == [
        (True, "numpy==1.26.*"),
        (False, "six"),
    ]


@pytest.mark.parametrize(
    ("before", "warnings"),
    [("", ["base-pin:2"]), ("ENV PIP_CONSTRAINT=\n", []), ("RUN : > /etc/pip/constraint.txt\n", [])],
)
def test_ngc_holds_its_packages_by_a_file_of_constraints(write, before, warnings):
    build = build_of(write, f"FROM nvcr.io/nvidia/pytorch:25.03-py3\n{before}RUN pip install 'pyarrow>=21'\n")
    assert (found(build, "warning"), exactly(build)) == (warnings, ["pyarrow>=21"])


@pytest.mark.parametrize(
    ("tag", "package", "version"),
    [
        ("1.0.2-cu1300-torch271-ubuntu2404", "torch", "2.7.1+cu128"),
        ("1.0.2-cu1281-torch260-ubuntu2204", "torch", "2.6.0+cu126"),
        ("1.0.2-cu1300-torch280-ubuntu2404", "torch", "2.8.0+cu129"),
        ("1.0.2-cu1300-torch290-ubuntu2404", "torch", "2.9.0+cu130"),
        ("1.0.3-cu1281-torch291-ubuntu2404", "torchvision", None),
        ("1.0.3-cu1281-torch291-ubuntu2404", "hf-transfer", ""),
        ("1.0.2-cu1281-torch280-ubuntu2404", "hf-transfer", None),
        ("2.8.0-py3.11-cuda12.8.1-cudnn-devel-ubuntu22.04", "torch", "2.8.0.dev20250319+cu128"),
    ],
)
def test_what_runpods_images_hold(tag, package, version):
    packages = tables.base_of(f"runpod/pytorch:{tag}").packages
    assert {each.name: each.version for each in packages}.get(package) == version


@pytest.mark.parametrize(
    ("image", "python", "glibc"),
    [
        ("ubuntu:noble", "3.12", "2.39"),
        ("ubuntu:jammy", "3.10", "2.35"),
        ("debian:bookworm-slim", "3.11", "2.36"),
        ("ghcr.io/astral-sh/uv:python3.13-bookworm-slim", "3.13", "2.36"),
        ("python:3.9-slim-buster", "3.9", "2.28"),
    ],
)
def test_a_tag_may_name_its_system_by_a_code_name(image, python, glibc):
    assert (tables.base_of(image).pythons, tables.base_of(image).glibc) == ((python,), glibc)


def test_pytorchs_images_start_in_workspace(write):
    text = "FROM pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime\nCOPY . .\nRUN pip install -r /workspace/r.txt"
    assert exactly(build_of(write, {"r.txt": "six", "Dockerfile": text})) == ["six"]


def test_a_copied_file_that_may_not_be_read_is_unknown(write, tmp_path):
    write("pip.conf", PIP_CONF)
    text = f"{PYTHON}COPY pip.conf /etc/\nRUN pip install own\n"
    with confinement.confined_to([str(tmp_path), SHIPPED], is_private=lambda path: path.endswith(".conf")):
        [install] = build_of(write, text).installs
    assert (install.index_options, install.has_unknown_index) == ((), True)


@pytest.mark.parametrize(("text", "severity"), [("lib>=1.2", "warning"), ("lib<2", "error")])
def test_a_cap_without_quotes_stops_the_build(write, text, severity):
    assert found(build_of(write, f"{PYTHON}RUN pip install {text}\n"), severity) == ["unquoted-range:3"]


@pytest.mark.parametrize(
    "install",
    [
        "COPY --from=0 /wheels /wheels\nRUN pip install --no-index --find-links=/wheels/ /wheels/*",
        "RUN --mount=type=bind,from=0,source=/wheels,target=/w pip install /w/*.whl",
    ],
)
def test_wheels_from_another_stage_are_its_lines_and_need_no_compiler(write, install):
    text = f"{PYTHON}RUN pip wheel -w /wheels six==1\nFROM python:3.12-slim\n{install}\n"
    build = build_of(write, text)
    assert (exactly(build), build.installs[0].lacks, build.installs[0].index_options) == (
        ["six==1"],
        set(),
        (),
    )
    assert build_of(write, text.replace("six==1", "$(cat names)")).unknowns
