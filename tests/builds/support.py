from pinsmith.checks.finding import Finding
from pinsmith.commands.preflight import discovery

PYTHON = "FROM python:3.12\nWORKDIR /app\n"
APP = 'CMD ["python", "app.py"]\n'


def build_of(write, files, path=".", **stated):
    """The main Build of a project. A text stands for its Dockerfile."""
    if isinstance(files, str):
        files = {"Dockerfile": files}
    for name, text in {"app.py": "import six\n", **files}.items():
        write(name, text)
    return discovery.builds_of(path, ".", discovery.Stated(**stated))[0]


def found(build, severity="error"):
    """As ["id:line"]."""
    findings = [each for each in build.outcomes if isinstance(each, Finding) and each.severity == severity]
    return [f"{finding.id}:{finding.line}" for finding in findings]


def lines(build):
    return [line.text for line in build.lines]


def exactly(build):
    """The lines of a build that has no fault, and of which all is known."""
    assert (found(build), list(map(str, build.unknowns))) == ([], [])
    return lines(build)
