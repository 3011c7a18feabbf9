import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from pinsmith.base.versions import overlap


@pytest.fixture
def profile(write):
    text = 'format = 1\npython = ">=3.10"\n[packages.trl]\nversions = ">=0.18,<=0.24.0"\n'
    return str(write("mine.toml", text))


def test_the_main_files_bind_the_image_and_the_others_only_warn(image, check):
    image.add("a", "1.0").add("met", "1.0")
    found = check(
        {
            "requirements.txt": "met\na>=2\nb; sys_platform == 'nowhere'",
            "Dockerfile": "RUN pip install -r requirements.txt c",
            "serve/requirements.txt": "d",
            "requirements-dev.txt": "e",
            "constraints.txt": "f==1",
        }
    )
    assert found.rows == [
        ("unmet-requirement", "warning", "p/Dockerfile:1"),
        ("unmet-requirement", "error", "p/requirements.txt:2"),
        ("unmet-requirement", "warning", "p/serve/requirements.txt:1"),
    ]
    assert "pinsmith plan -r p/requirements.txt" in found.skipped


def test_a_pin_outside_the_profile_is_an_error_until_it_is_overridden(image, check, profile):
    image.add("trl", "1.2.0")
    found = check({"requirements.txt": "trl>=1"}, profile=profile)
    assert found.rows == [("pin-outside-window", "error", "p/requirements.txt:1")]
    assert found.fixes == ["write trl>=0.18,<=0.24.0, or pass --override 'trl>=1'"]
    assert check({}, profile=profile, overrides=("trl>=1",)).rows == []


def test_two_lines_that_exclude_each_other_are_one_finding(check):
    found = check(
        {"README.md": "---\nsdk: gradio\nsdk_version: 4.43.0\n---", "requirements.txt": "gradio>=5"}
    )
    assert found.rows == [("colliding-pins", "error", "p/requirements.txt:1")]
    assert found.findings[0].what == "gradio>=5 collides with gradio==4.43.0 (from p/README.md:3)"


def test_what_a_requested_package_needs_is_part_of_the_job(image, check):
    image.add("app", "1.0", ["lib"]).add("lib", "1.0", ["deep>=2"]).add("deep", "1.0").add("other", "1.0")
    found = check({"requirements.txt": "other\napp"})
    assert found.rows == [("version-conflict", "error", "p/requirements.txt:2")]


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("pip install --no-deps trl 'peft>=0.1' a==1 'b<2'", [("trl", "peft")]),
        ("pip install --no-deps trl && pip install trl==0.24.0", []),
        ("pip install trl peft", []),
        ("pip install --no-deps 'trl @ git+https://h.test/trl'", [("trl",)]),
        ("pip install --no-deps 'trl @ git+https://h.test/trl@v1'", []),
    ],
)
def test_no_deps_needs_an_upper_limit(stack, check, line, names):
    found = check({"run.sh": line}).findings
    assert [each.subjects for each in found if each.id == "unpinned-no-deps"] == names


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("unsloth[colab-new,cu121]", ["cuda-extra-mismatch"]),
        ("unsloth[cu128-ampere-torch280]", ["cuda-extra-mismatch"]),
        ("unsloth[cu128-torch2100]", []),
        ("--extra-index-url https://t.test/whl/cu121", ["torch-index-mismatch"]),
        ("--extra-index-url https://t.test/whl/cu128", []),
    ],
)
def test_an_extra_or_index_must_be_for_the_images_torch(stack, check, line, expected):
    assert [each.id for each in check({"requirements.txt": line}).findings] == expected


def test_a_range_that_the_shell_swallows_is_a_warning(stack, check):
    assert check({"Dockerfile": "RUN pip install trl>=0.18"}).fixes == ["write 'trl>=0.18'"]


def test_the_python_of_a_space_is_held_against_the_image_and_the_profile(image, check, profile):
    image.add("gradio", "5.0")
    files = {"README.md": "---\nsdk: gradio\npython_version: '3.9'\n---"}
    assert check(files).rows == [("project-python", "warning", "p/README.md:3")]
    assert check(files, profile=profile).rows == [("project-python", "error", "p/README.md:3")]


@pytest.mark.parametrize(
    ("flavour", "gpu", "words"),
    [("l4x1", "L4", None), ("l4x1", "T4", "the GPU here is T4"), ("l4", "L4", "not a hardware flavour")],
)
def test_suggested_hardware_is_held_against_the_gpu(check, flavour, gpu, words):
    found = check({"README.md": f"---\nsdk: docker\nsuggested_hardware: {flavour}\n---"}, gpu=gpu).findings
    assert [words in each.what for each in found] == [True] * bool(words)


def test_without_a_gpu_the_image_is_tried_on_the_suggested_one(image, check):
    image.add("torch", "2.5.1+cu121")
    found = check({"README.md": "---\nsdk: docker\nsuggested_hardware: rtx-pro-6000\n---"})
    assert found.rows == [("suggested-hardware", "warning", "p/README.md:3")]


RELEASES = [f"{a}.{b}.{c}" for a in range(4) for b in range(4) for c in range(4)]
CLAUSES = [
    *(
        f"{operator}{bound}"
        for operator in ("==", "!=", "<", "<=", ">", ">=", "~=")
        for bound in ("1.0", "1.2.1", "2.1")
    ),
    *("==1.*", "!=1.2.*", "!=1.*"),
]
RANGES = st.lists(st.sampled_from(CLAUSES), max_size=3).map(lambda clauses: SpecifierSet(",".join(clauses)))


@given(RANGES, RANGES)
def test_ranges_overlap_exactly_when_some_release_is_in_both(first, second):
    assert overlap(first, second) == any(each in first and each in second for each in RELEASES)
