import os
import signal
import socket
import sys
import tempfile

import pytest
from hypothesis import settings
from uv import find_uv_bin

from tests.support import warm
from tests.support.images import Image
from tests.support.index import Index
from tests.support.systems import copy_pinsmith

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """No test sees this machine's pip or uv settings, caches, GPU or network, but those of the real stack."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every start compiles pinsmith anew
    if request.node.get_closest_marker("stack"):
        return
    for name in list(os.environ):
        if name.upper().startswith(
            ("PIP_", "UV_", "HF_", "XDG_", "CUDA_", "PINSMITH_", "VIRTUAL_ENV", "CONDA")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    warm.prepare()
    for folder in ("home", "bin", "temp"):
        (tmp_path / folder).mkdir()
    environment = {
        "HOME": tmp_path / "home",
        "TMPDIR": tmp_path / "temp",
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PIP_CONFIG_FILE": os.devnull,
        "UV_NO_CONFIG": "1",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_RETRIES": "0",
        "UV_DEFAULT_INDEX": (tmp_path / "temp").as_uri(),
        "PINSMITH_TORCH_INDEX": "default",
        "PINSMITH_WHEEL_HOST": "none",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "bin" / "python{}.{}".format(*sys.version_info)).symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setattr(tempfile, "tempdir", None)
    _write_nvidia_smi(tmp_path, "echo No devices were found; exit 6")


def _write_nvidia_smi(folder, script):
    (folder / "bin" / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / "nvidia-smi").chmod(0o755)


@pytest.fixture
def nvidia_smi(tmp_path):
    """Call it with the shell script that stands in for nvidia-smi. By default there is no GPU."""
    return lambda script: _write_nvidia_smi(tmp_path, script)


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path / "image")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The default index."""
    served = Index(tmp_path / "index")
    monkeypatch.setenv("UV_DEFAULT_INDEX", served.url)
    yield served
    served.stop()


@pytest.fixture
def torch_index(tmp_path, monkeypatch):
    """The pinned index."""
    served = Index(tmp_path / "torch-index")
    served.unknown_status = 403
    monkeypatch.setenv("PINSMITH_TORCH_INDEX", served.url)
    yield served
    served.stop()


@pytest.fixture
def extra(tmp_path):
    """A second index, which no setting names yet."""
    served = Index(tmp_path / "extra")
    yield served
    served.stop()


@pytest.fixture
def dead_url():
    """An index on a loopback port that this test holds, and on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}/simple"


@pytest.fixture
def no_pypi(dead_url, monkeypatch):
    """If a setting is lost and uv turns to PyPI, the request ends at a closed loopback port."""
    for name, value in {"https_proxy": dead_url.removesuffix("/simple"), "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)


@pytest.fixture
def write(tmp_path):
    """Call it with a relative path and text; it returns the file."""

    def write_file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def home_of_pinsmith(image, tmp_path):
    """An image with pinsmith in it, on PATH."""
    copy_pinsmith(image.site)
    (tmp_path / "bin" / "uv").symlink_to(find_uv_bin())
    (tmp_path / "bin" / "pinsmith").write_text(f'#!/bin/sh\nexec {image.python} -m pinsmith "$@"\n')
    (tmp_path / "bin" / "pinsmith").chmod(0o755)
    return {"PATH": f"{image.python.parent}{os.pathsep}{os.environ['PATH']}"}
