from tests.support.images import pinsmith

SPACE_RECIPE = ("pip", "datasets", "hf-transfer", "protobuf", "click", "spaces", "fastapi")


def preflight(*words, **more):
    return pinsmith("preflight", "--json", *words, **more)


def errors(result):
    """As {id: "file:line"}."""
    found = [finding for finding in result.json["findings"] if finding["severity"] == "error"]
    return {finding["id"]: f"{finding['file']}:{finding['line']}" for finding in found}


def fix_of(result, id):
    return next(finding["fix"] for finding in result.json["findings"] if finding["id"] == id)


def got(result, *names):
    """The predicted versions of these packages."""
    return [result.json["packages"].get(name) for name in names]


def skipped(result):
    return " ".join(item["reason"] for item in result.json["skipped"])


def add_app(index):
    """app 1 needs lib 1, and app 2 needs lib 2."""
    index.add("app", "1.0", ["lib<2"])
    index.add("app", "2.0", ["lib>=2"])
    index.add("lib", "1.0")
    index.add("lib", "2.0")


def add_space_recipe(index):
    """What the platform installs into every Gradio Space."""
    for name in SPACE_RECIPE:
        index.add(name, "0.1")
    for name in ("huggingface-hub", "uvicorn", "websockets"):
        index.add(name, "20.0")
