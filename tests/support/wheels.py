import base64
import hashlib
import io
import tarfile
import zipfile
from pathlib import Path


def wheel_files(name, version, requires=(), files=None, scripts=None, python=None, cuda=None):
    """`files` maps paths to their text; by default there is one module that knows its version."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    content = {f"{module}/__init__.py": f"__version__ = {version!r}\n"} if files is None else dict(files)
    if name in ("torch", "torchvision", "torchaudio"):
        label = version.partition("+")[2] or (cuda and "cu" + cuda.replace(".", ""))
        text = f"__version__ = {version.partition('+')[0] + ('+' + label if label else '')!r}\n"
        if name == "torch":
            cuda = cuda or (f"{label[2:-1]}.{label[-1]}" if label and label.startswith("cu") else None)
            text += f"cuda: Optional[str] = {cuda!r}\nhip: Optional[str] = None\n"
        content.setdefault(f"{module}/version.py", "from typing import Optional\n" + text)
    extras = sorted(
        {line.split("extra ==")[1].split()[0].strip("'\")") for line in requires if "extra ==" in line}
    )
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Python: {python}"] * bool(python)
    headers += [f"Requires-Dist: {line}" for line in requires] + [f"Provides-Extra: {e}" for e in extras]
    content[f"{info}/METADATA"] = "\n".join(headers) + "\n\n"
    content[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    if scripts:
        lines = "".join(f"{script} = {target}\n" for script, target in scripts.items())
        content[f"{info}/entry_points.txt"] = "[console_scripts]\n" + lines
    content = {path: text if isinstance(text, bytes) else text.encode() for path, text in content.items()}
    rows = [f"{path},sha256={_digest(data)},{len(data)}" for path, data in content.items()]
    content[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,", ""]).encode()
    return content


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def build_wheel(folder, name, version, requires=(), **more):
    path = Path(folder) / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in wheel_files(name, version, requires, **more).items():
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
    return path


def source_files(name, version, requires=(), before_build=""):
    """A project with its own build backend, so that building it needs no index."""
    wheel = f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    backend = (
        "import zipfile\n"
        "def build_wheel(folder, config_settings=None, metadata_directory=None):\n"
        f"    exec({before_build!r})\n"
        f"    with zipfile.ZipFile(folder + '/{wheel}', 'w') as archive:\n"
        f"        for path, data in {wheel_files(name, version, requires)!r}.items():\n"
        "            archive.writestr(path, data)\n"
        f"    return '{wheel}'\n"
        "build_editable = build_wheel\n"
    )
    build_system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {"pyproject.toml": build_system, "backend.py": backend}


def build_sdist(folder, name, version, requires=(), before_build="", static=True):
    """`before_build` is code that the build runs first. `static` metadata resolves without a build."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = source_files(name, version, requires, before_build)
    headers = [f"Metadata-Version: {2.2 if static else 1.1}", f"Name: {name}", f"Version: {version}"]
    files["PKG-INFO"] = "\n".join(headers + [f"Requires-Dist: {line}" for line in requires]) + "\n"
    path = Path(folder) / f"{stem}.tar.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for member, text in files.items():
            entry = tarfile.TarInfo(f"{stem}/{member}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path
