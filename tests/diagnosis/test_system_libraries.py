import pytest

from tests.diagnosis.test_causes import explain, traceback

IMAGE = {"torch==2.10.0": [], "torchcodec==0.10.0": [], "opencv-python==4.10.0": [], "player==1.0": []}
NO_FFMPEG = "libavutil.so.56: cannot open shared object file: No such file or directory"
UNFIT = "/env/site-packages/torchcodec/core6.so: undefined symbol: _ZN3c105Error"
WRAPPER = "RuntimeError: Could not load libtorchcodec. Likely causes:\n" + "  the version is wrong\n" * 15
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"


def one_try(error):
    wrapped = traceback("OSError: Could not load this library: /a/core.so", "torchcodec", "torch")
    return traceback(f"OSError: {error}", "torch") + CAUSED + wrapped


@pytest.mark.parametrize(
    "log",
    [
        f"OSError: {NO_FFMPEG}",
        traceback(f"{WRAPPER}FFmpeg version 4: {NO_FFMPEG}", "torchcodec"),
        traceback(WRAPPER, "torchcodec") + one_try(NO_FFMPEG),
        traceback("FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'", "player"),
    ],
    ids=["alone", "below a long message", "in a chain inside a message", "a program"],
)
def test_a_missing_system_library_is_no_packages_fault(log):
    explanation = explain(log, IMAGE)
    [cause] = explanation.causes
    assert (cause.finding.id, cause.finding.subjects) == ("missing-system-library", ("ffmpeg",))
    assert cause.finding.fix == "apt-get update && apt-get install -y ffmpeg"
    assert not explanation.blame.is_about_packages


@pytest.mark.parametrize(
    "log",
    [
        traceback(f"{WRAPPER}FFmpeg version 6: {UNFIT}\nFFmpeg version 4: {NO_FFMPEG}", "torchcodec"),
        traceback(WRAPPER, "torchcodec") + one_try(UNFIT) + one_try(NO_FFMPEG),
    ],
    ids=["in one message", "in several tracebacks"],
)
def test_it_is_not_missing_if_the_loader_found_another_release_of_it(log):
    explanation = explain(log, IMAGE)
    assert explanation.blame.names == ("torchcodec", "torch")
    assert "missing-system-library" not in [cause.finding.id for cause in explanation.causes]


@pytest.mark.parametrize(("module", "id"), [("cv2", "no-libgl"), ("player", "missing-system-library")])
def test_the_headless_opencv_is_offered_only_to_opencv(module, id):
    [cause] = explain(
        traceback("ImportError: libGL.so.1: cannot open shared object file", module), IMAGE
    ).causes
    assert cause.finding.id == id
    assert "libgl1" in cause.finding.fix


def test_the_loaders_real_error_is_confirmed(image, explained):
    image.add("player", "1.0", files={"player/__init__.py": "import ctypes\nctypes.CDLL('libavutil.so.1')\n"})
    [cause] = explained("import player")["causes"]
    assert cause["message"].startswith("player 1.0 needs FFmpeg, which the system lacks")
    assert (cause["confirmed"], cause["command"]) == (True, None)
