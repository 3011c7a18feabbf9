import pytest

from tests.support.images import run


@pytest.fixture
def explained(image, tmp_path):
    """Run a script in the image, and return what `explain` says of its failure, in JSON."""

    def explain(script):
        (tmp_path / "job.py").write_text(script)
        failed = run(image.python, tmp_path / "job.py")
        assert failed.code == 1
        return image.pinsmith("explain", "--json", "--no-rules", input=failed.err).json

    return explain
