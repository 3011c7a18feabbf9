import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pinsmith.base.errors import BadInput
from pinsmith.project import model_config
from tests.project.stack import Checked, add_stack


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """`files` maps a path to its JSON, its text, or a status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            answer = server.files.get(self.path.replace("/resolve/main", "")[1:], 404)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.asked = {}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("TRANSFORMERS_OFFLINE", raising=False)
    model_config.find.cache_clear()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model_type": "qwen3_5"}, {"transformers": "5.2"}),
        ({"model_type": "glm4", "transformers_version": "4.52.0"}, {"transformers": "4.51.3"}),
        ({"model_type": "llama"}, {}),
        ({"model_type": "next", "transformers_version": "9.3.0.dev0"}, {"transformers": "9.3"}),
        ({"model_type": "private", "transformers_version": "4.40.0"}, {}),
        ({"model_type": "qwen3_5", "auto_map": {"AutoConfig": "mine.Config"}}, {}),
    ],
)
def test_the_floor_is_the_first_release_that_knows_the_type(write, config, expected):
    write("m/config.json", json.dumps(config))
    assert model_config.floors("m") == expected


def test_the_hub_is_asked_once_with_the_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    hub.files["org/m/config.json"] = {"model_type": "gemma4"}
    assert model_config.floors("org/m") == model_config.floors("org/m") == {"transformers": "5.5"}
    assert hub.asked == [("/org/m/resolve/main/config.json", "Bearer secret")]


def test_an_adapter_leads_to_its_base_model(hub, write):
    write("lora/adapter_config.json", '{"base_model_name_or_path": "org/lora"}')
    hub.files["org/lora/adapter_config.json"] = {"base_model_name_or_path": "org/base"}
    hub.files["org/base/config.json"] = {"model_type": "qwen3"}
    assert (model_config.find("lora").base, model_config.floors("lora")) == (
        "org/base",
        {"transformers": "4.51"},
    )


def test_an_adapter_of_itself_ends(write):
    write("lora/adapter_config.json", '{"base_model_name_or_path": "lora"}')
    assert "does not lead to a base model" in model_config.find("lora").problem


def test_offline_only_the_cache_is_read(hub, write, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder = "home/.cache/huggingface/hub/models--org--m"
    write(f"{folder}/refs/main", "abc")
    write(f"{folder}/snapshots/abc/config.json", '{"model_type": "qwen3"}')
    assert model_config.floors("org/m") == {"transformers": "4.51"}
    assert "HF_HUB_OFFLINE is set" in model_config.find("org/other").problem
    assert hub.asked == []


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(401, "set HF_TOKEN"), (503, "HTTP 503"), ("<html>", "not valid JSON"), ({}, "gives no model_type")],
)
def test_a_hub_that_does_not_tell_is_skipped(hub, image, answer, reason):
    hub.files["org/m/config.json"] = answer
    found = Checked(image, model="org/m")
    assert found.findings == []
    assert reason in found.skipped


def test_a_hub_that_is_down_gives_no_floor(hub):
    hub.shutdown()
    hub.server_close()
    assert model_config.floors("org/m") == {}
    assert "could not be reached" in model_config.find("org/m").problem


@pytest.mark.parametrize(
    ("name", "words"), [("org/gone", "has no config.json"), ("./gone", "neither a folder")]
)
def test_a_model_that_is_not_there_is_bad_input(name, words):
    with pytest.raises(BadInput, match=words):
        model_config.floors(name)


@pytest.mark.parametrize(
    ("config", "severities"),
    [
        ({"model_type": "qwen3"}, []),
        ({"model_type": "home_made"}, []),
        ({"model_type": "other"}, ["error"]),
        ({"model_type": "other", "auto_map": {"AutoConfig": "a.B"}}, ["warning"]),
    ],
)
def test_the_installed_registry_decides(image, write, config, severities):
    write("m/config.json", json.dumps(config))
    assert [each.severity for each in Checked(add_stack(image), model="m").findings] == severities


def test_a_model_too_new_for_the_image_is_one_finding(image, write):
    write("m/config.json", '{"model_type": "qwen3_5"}')
    result = add_stack(image).pinsmith("check", "--model", "m", "--no-rules", "--json")
    assert (result.code, result.findings) == (1, {("unsupported-model", "transformers"): "error"})
    assert "transformers has it from 5.2" in result.json["findings"][0]["message"]


@pytest.mark.parametrize(
    ("profile", "fix"),
    [
        ("unsloth-l4", "--profile unsloth-transformers5,"),
        ("unsloth-transformers5", "install 'transformers>=5.2'"),
    ],
)
def test_another_profile_is_named_only_if_this_one_cannot_load_the_model(image, write, profile, fix):
    write("m/config.json", '{"model_type": "qwen3_5"}')
    assert fix in Checked(add_stack(image), model="m", profile=profile).fixes[0]
