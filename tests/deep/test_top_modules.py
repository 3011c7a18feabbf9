import pytest

from pinsmith.deep.own_code import top_modules
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import step_table


@pytest.mark.parametrize(
    ("name", "files", "modules"),
    [
        ("pyyaml", "yaml/__init__.py yaml/loader.py _yaml/__init__.py", "yaml"),
        ("attrs", "attr/__init__.py attrs/__init__.py", "attr attrs"),
        ("six", "six.py __pycache__/six.cpython-311.pyc ../../../bin/tool.py", "six"),
        ("ujson", "ujson.cpython-311-x86_64-linux-gnu.so libhelper.so ujson.libs/libz.so", "ujson"),
        ("app", "app/__init__.py tests/__init__.py setup.py __main__.py test_app.py conftest.py", "app"),
        ("app", "app/__init__.py docs/conf.py Examples/__init__.py data/make.py my-script.py", "app"),
        ("benchmark", "benchmark/__init__.py", "benchmark"),
        ("tests", "tests/__init__.py", ""),
        ("protobuf", "google/protobuf/__init__.py google/_upb/_message.abi3.so", "google.protobuf"),
        ("acme-store", "acme/cloud/store/__init__.py acme/cloud/store/blob.py", "acme.cloud.store"),
        ("acme-audio", "acme/__init__.py acme/audio/__init__.py", "acme.audio"),
        ("meta", "", ""),
    ],
)
def test_a_package_stands_for_its_public_top_level_modules(image, name, files, modules):
    image.add(name, "1.0", files=dict.fromkeys(files.split(), ""))
    (info,) = image.site.glob("*.dist-info")
    package = Package(name, "1.0", location=str(image.site), info=info.name)
    assert top_modules(package, step_table.load().stray_modules) == modules.split()
