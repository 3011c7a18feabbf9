from tests.support.images import pinsmith
from tests.support.index import Index

LIST = "torch==2.9.0+cu126\ntriton==3.5.0\nlib==1\nprivate==7\nbystander==1\n"


def plan(write, *words, **more):
    return pinsmith(
        "plan", "--json", "--from", write("list", LIST), "--python-version", "3.12", *words, **more
    )


def test_listed_packages_stay_even_if_no_index_has_them(index, write):
    index.add("app", "1", ["torch", "triton", "lib", "private"])
    index.add("lib", "2")
    index.add("triton", "3.6.0")
    result = plan(write, "app")
    assert result.changes == {"app": (None, "1")}
    assert "declared-requirements" in {item["check"] for item in result.json["skipped"]}
    assert index.asked_about.isdisjoint({"torch", "bystander"})


def test_a_listed_version_stays_though_an_extra_index_has_it_for_another_python(index, write, tmp_path):
    extra = Index(tmp_path / "extra")
    wheel = extra.add("lib", "1")
    wheel = wheel.rename(wheel.with_name("lib-1-cp39-cp39-manylinux2014_x86_64.whl"))
    extra.files["lib"] = {wheel.name: "2026-01-01"}
    for name, version, needs in (("app", "1", ["lib"]), ("lib", "1", []), ("lib", "2", [])):
        index.add(name, version, needs)
    assert plan(write, "app", env={"PIP_EXTRA_INDEX_URL": extra.url}).changes == {"app": (None, "1")}


def test_the_plan_is_for_the_lists_python(index, write):
    index.add("app", "1", ["new; python_version >= '3.12'", "old; python_version < '3.12'"])
    index.add("new", "1")
    assert plan(write, "app").changes.keys() == {"app", "new"}


def reasons(result):
    return {change["name"]: change["reason"] for change in result.json["changes"]}


def test_a_listed_version_that_cannot_stay_is_explained_by_its_own_requirement(index, write):
    index.add("app", "1", ["lib", "helper>=2"])
    index.add("lib", "1", ["helper<2"])
    index.add("lib", "2")
    index.add("helper", "2")
    assert reasons(plan(write, "app"))["lib"] == "lib 1 needs helper<2, but the plan has helper 2"


def test_a_package_that_only_a_listed_one_needs_is_explained(index, write):
    index.add("app", "1", ["lib"])
    index.add("lib", "1", ["helper"])
    index.add("helper", "1")
    assert reasons(plan(write, "app"))["helper"] == "needed by lib"
