"""What Modal and Hugging Face's Spaces build, and what they refuse."""

import pytest

from tests.builds.support import build_of, exactly, found

PRIVATE = "https://private.test/simple"
FILES = {
    "r.txt": "six\n",
    "nested.txt": "-r r.txt\n",
    "pyproject.toml": '[project]\ndependencies = ["six"]\noptional-dependencies = { a = ["lib"] }\n',
}


def modal(write, steps, decorator=""):
    script = f"import modal\nimage = modal.Image.{steps}\napp = modal.App(image=image)\n"
    script += f"@app.function()\n{decorator}\ndef train():\n    import six\n"
    return build_of(write, {**FILES, "job.py": script}, "job.py")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ('pip_install("six", "lib")', ["lib", "six"]),
        ('pip_install_from_requirements(requirements_txt="r.txt")', ["six"]),
        ('uv_pip_install(requirements=["r.txt"])', ["six"]),
        ('pip_install_from_pyproject("pyproject.toml", optional_dependencies=["a"])', ["six", "lib"]),
        ('uv_sync(extras=["a"])', ["six", "lib"]),
        ('add_local_file("r.txt", "/r.txt", copy=True).run_commands("pip install -r /r.txt")', ["six"]),
        ('run_commands("pip install $NAME", env={"NAME": "six"})', ["six"]),
    ],
)
def test_modals_steps_install_as_modal_does(write, steps, expected):
    assert exactly(modal(write, f'debian_slim("3.12").{steps}')) == expected


def test_a_steps_variables_and_secrets_count_for_that_step(write):
    steps = f'pip_install("a", env={{"PIP_EXTRA_INDEX_URL": "{PRIVATE}"}}).pip_install("b", secrets=[s])'
    installs = modal(write, f'debian_slim().{steps}.pip_install("c")').installs
    assert [(len(each.index_options), each.has_unknown_index) for each in installs] == [
        (1, False),
        (0, True),
        (0, False),
    ]


def test_modal_provides_local_modules_and_needs_fastapi_for_an_endpoint(write):
    start = modal(write, 'debian_slim().add_local_python_source("six")', "@modal.fastapi_endpoint()").start
    assert ("six" in start.modules, [module for module, _ in start.imports]) == (True, ["fastapi"])


@pytest.mark.parametrize(
    ("steps", "errors"),
    [
        ('debian_slim().add_local_dir(".", "/a").pip_install("six")', ["modal-setting:2"]),
        ('debian_slim().add_local_python_source("a").env({"A": "1"})', ["modal-setting:2"]),
        ('debian_slim().add_local_dir(".", "/a", copy=True).pip_install("six")', []),
        ('debian_slim().add_local_dir(".", "/a").add_local_file("r.txt", "/r")', []),
        ("debian_slim(python_version=3.11)", ["modal-setting:2"]),
        ('from_registry("ubuntu:22.04", add_python=3.11)', ["modal-setting:2"]),
        ('debian_slim().pip_install_from_requirements("nested.txt")', ["missing-file:1"]),
    ],
)
def test_what_modal_refuses(write, steps, errors):
    assert found(modal(write, steps)) == errors


def space(write, front_matter="", requirements="", app="", gpu=""):
    files = {"README.md": f"---\nsdk: gradio\n{front_matter}\n---\n", "requirements.txt": requirements}
    return build_of(write, {**files, "app.py": app}, gpu=gpu)


@pytest.mark.parametrize(
    ("front_matter", "errors"),
    [
        ("colorFrom: orange", ["space-setting:3"]),
        ("colorTo: 'indigo'", []),
        (f"short_description: {'a' * 61}", ["space-setting:3"]),
        (f'short_description: "{"a" * 60}"', []),
    ],
)
def test_what_the_hub_refuses_in_the_front_matter(write, front_matter, errors):
    assert found(space(write, front_matter)) == errors


@pytest.mark.parametrize(
    ("torch", "gpu", "app", "expected"),
    [
        ("2.9.0", "zero-a10g", "", (["space-setting:1"], [])),
        ("2.9.1", "zero-a10g", "", ([], [])),
        ("2.9.*", "zero-a10g", "", ([], [])),
        ("2.4.0", "", "@spaces.GPU\ndef run(): ...", ([], ["space-setting:1"])),
        ("2.4.0", "l4x1", "@spaces.GPU\ndef run(): ...", ([], [])),
        ("2.4.0", "", "", ([], [])),
    ],
)
def test_zerogpu_takes_only_some_releases_of_torch(write, torch, gpu, app, expected):
    build = space(write, requirements=f"torch=={torch}\n", app=app, gpu=gpu)
    assert (found(build), found(build, "warning")) == expected


def test_a_space_on_zerogpu_gets_one_of_its_pythons(write):
    assert space(write, gpu="zero-a10g").base.pythons == ("3.10", "3.12")


def test_an_image_may_come_from_another_module_whose_functions_run_elsewhere(write):
    files = {
        "src/common.py": 'import modal\napp = modal.App()\nweb = Image.debian_slim().pip_install("six")',
        "src/model.py": (
            "import modal\nfrom .common import app\ngpu = modal.Image.debian_slim()\n"
            "with gpu.imports():\n    import torch\n@app.cls(image=gpu)\nclass Model: ...\n"
        ),
        "src/web.py": (
            "from . import model\nfrom .common import app, web\n"
            "@app.function(image=web)\ndef page():\n    return 1\n"
        ),
    }
    build = build_of(write, files, "src/web.py")
    assert (exactly(build), str(build.lines[0].place)) == (["six"], "src/common.py:3")
    assert build.start.foreign_lines["src/model.py"] == [range(7, 8), range(4, 6)]
