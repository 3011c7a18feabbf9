import os
import shutil
import sys
from importlib.util import cache_from_source
from pathlib import Path

from tests.support.images import Image, run

_WHERE = "import sysconfig; print(sysconfig.get_path('stdlib')); print(sysconfig.get_path('purelib'))"


def system_python(root, base=None):
    """An interpreter that is no venv: a copy of the program, over links to its standard library."""
    base = os.path.realpath(base or sys._base_executable)
    stdlib = Path(run(base, "-c", _WHERE).out.splitlines()[0])
    own = Path(root, "lib", stdlib.name)
    own.mkdir(parents=True)
    for entry in stdlib.iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED", "__pycache__"):
            (own / entry.name).symlink_to(entry)
    for library in stdlib.parent.glob("libpython*"):
        (own.parent / library.name).symlink_to(library)
    image = Image(root, create=False)
    image.python.parent.mkdir()
    shutil.copy(base, image.python)
    image.stdlib, image.site = map(Path, run(image.python, "-c", _WHERE).out.splitlines())
    assert image.site.is_relative_to(root), "the copy would install into the original"
    image.site.mkdir(parents=True)
    return image


def copy_pinsmith(site):
    """Put pinsmith and what it depends on into a site folder, as files of that folder's own."""
    from importlib.metadata import PackageNotFoundError, distribution

    import pinsmith
    from pinsmith.knowledge.toml import _PARSED, SHIPPED

    # With the bytecode and the parsed tables, or each start would spend seconds on making them.
    shutil.copytree(Path(pinsmith.__file__).parent, site / "pinsmith")
    shutil.copytree(SHIPPED, site / "pinsmith" / "profiles", dirs_exist_ok=True)
    if os.path.isdir(_PARSED):
        shutil.copytree(_PARSED, site / "pinsmith" / "profiles" / "parsed", dirs_exist_ok=True)
    names = ["packaging", "pathspec", "requests", "urllib3", "idna", "certifi", "charset-normalizer", "tomli"]
    for name in names:
        try:
            found = distribution(name)
        except PackageNotFoundError:
            continue
        for file in found.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), site / file)
                _copy_bytecode(file.locate(), site / file)
        (record,) = site.glob(f"{name.replace('-', '_')}-*.dist-info/RECORD")
        record.write_text("".join(line for line in record.open() if not line.startswith("..")))


def _copy_bytecode(source, copy):
    if source.suffix == ".py" and os.path.exists(cache_from_source(source)):
        os.makedirs(copy.parent / "__pycache__", exist_ok=True)
        shutil.copy2(cache_from_source(source), cache_from_source(copy))
