import shlex

import pytest

from pinsmith.base import credentials
from pinsmith.base.advice import Command
from pinsmith.base.credentials import is_secret, redact, strip_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://token@host.org/a", "https://host.org/a"),
        ("https://first.last:pw@host/a", "https://host/a"),
        ("https://me@mail.org:pw@host.org/a", "https://host.org/a"),
        ("https://me:12/34@host.org/a", "https://host.org/a"),
        ("https://ab/cd@host.org/a", "https://host.org/a"),
        ('https://me:a"b?c#d@mirror:8080/a', "https://mirror:8080/a"),
        ("https://me:pw@[::1]:80/a", "https://[::1]:80/a"),
        ("git+https://me:pw@host.org/a.git@v1.0", "git+https://host.org/a.git@v1.0"),
        ("(`https://me:pw@a.org`),https://me:pw@b.org.", "(`https://a.org`),https://b.org."),
        (
            "https://a.org/x?X-Amz-Signature=a'b&page=2#sha256=1",
            "https://a.org/x?X-Amz-Signature=***&page=2#sha256=1",
        ),
    ],
)
def test_a_url_loses_its_credentials(text, expected):
    assert strip_credentials(text) == strip_credentials(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@github.com/a/b@main",
        "git+http://127.0.0.1:8000/repo@release.candidate",
        "git+https://gitserver/repo@main",
        "git+https://gitserver/repo@release.candidate",
        "git+file:///srv/me@host.org/repo@main",
        '["https://host.org","me@mail.org"]',
        "https://host.org/${TOKEN}/simple?key=${KEY}",
    ],
)
def test_a_url_without_credentials_is_unchanged(text):
    assert strip_credentials(text) == text


@pytest.mark.parametrize("name", ["HF_TOKEN", "HF_TOKEN_WRITE", "WANDB_API_KEY", "GH_PAT", "MYSQL_PWD"])
def test_the_names_of_secrets(name):
    assert is_secret(name, "value") and not is_secret(name, "1")


@pytest.mark.parametrize("name", ["TOKENIZERS_PARALLELISM", "HF_TOKEN_PATH", "PWD", "MAX_TOKENS", "PATH"])
def test_other_names(name):
    assert not is_secret(name, "value")


@pytest.mark.parametrize("piece", ["://", "a@", "a.", "?key=", "hf_", "a:", "a/"])
def test_a_huge_url_is_redacted_in_linear_time(piece):
    assert "pw" not in redact("https://me:pw@host.org/?" + piece * 100_000)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://dl.cloudsmith.io/{}/acme/ml/python/lib-1-py3-none-any.whl", "CLOUDSMITH_TOKEN"),
        ("https://pypi.fury.io/{}/acme/", "GEMFURY_TOKEN"),
        ("https://pypi.anaconda.org/t/{}/acme/simple", "ANACONDA_TOKEN"),
        ("https://packagecloud.io/priv/{}/acme/ml/pypi/simple", "PACKAGECLOUD_TOKEN"),
        ("https://www.myget.org/F/ml/auth/{}/python/", "MYGET_TOKEN"),
        ("https://dl.example.com/{}/ml/python/simple/", "INDEX_TOKEN"),
    ],
)
def test_a_token_in_a_services_path_becomes_a_variable(url, name):
    stripped = credentials.strip_credentials(url.format("x7Kq2LmZ9aTb4WcE"))
    assert stripped == url.format("${" + name + "}") == credentials.strip_credentials(stripped)


@pytest.mark.parametrize(
    "url",
    [
        "https://dl.cloudsmith.io/public/acme/ml/python/simple/",
        "https://pypi.fury.io/arrow-nightlies/",
        "https://pypi.fury.io/a-long-name-of-an-account/lib/",
        "https://wheels.example.com/33f460b17a54acb3b6cc0b03f4a17876cff5eafd/simple",
        "https://pkgs.example.com/MyCompanyMLTeam2024/_packaging/PyTorchFeed/pypi/simple/",
    ],
)
def test_a_public_path_stays_as_it_is(url):
    assert credentials.strip_credentials(credentials.remember_index(url)) == url


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("--api-key=sk-123 --password pig --lr 3", "--api-key=*** --password *** --lr 3"),
        ("--wandb_api_key abc hub.token=plain", "--wandb_api_key *** hub.token=***"),
        ("'--password=two words' --secret 'a b'", "--password=*** --secret ***"),
        ("--env=HF_TOKEN=abc", "--env=HF_TOKEN=***"),
        (
            "sh -c 'DB_PASSWORD=job python job.py; a --token x'",
            "sh -c 'DB_PASSWORD=*** python job.py; a --token ***'",
        ),
        ("--eos_token '<eos>' --text_key caption --max_token 512 --use_auth_token --token true", None),
        ("sh -c 'HF_TOKEN=$MINE python job.py'", None),
    ],
)
def test_a_suggested_command_repeats_no_secret(typed, shown):
    command = Command("fix", program=tuple(shlex.split(typed)))
    assert command.words == ["fix", "--", *shlex.split(shown or typed)]
