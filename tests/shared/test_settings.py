"""Settings as people really write them, and the files that are generated from the models."""

import pytest

from clawline.generated import generated_files
from clawline.home import initialise
from clawline_shared.errors import ClawlineError
from clawline_shared.project_file import parse_project_file
from clawline_shared.settings import load_settings
from tests.support.components import ROOT


@pytest.mark.parametrize(
    "text",
    [
        "CLAWLINE_SANDBOX=bwrap\nCLAWLINE_BUDGET=7000",
        "\ufeffCLAWLINE_SANDBOX=bwrap\r\n\r\nCLAWLINE_BUDGET=7000\r\n",
        "clawline_sandbox = BWRAP  \nexport CLAWLINE_BUDGET='7_000' # all\nCLAWLINE_NATS_PORT=\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(tmp_path, text):
    (tmp_path / ".env").write_bytes(text.encode())
    settings = load_settings(tmp_path)
    assert (settings.sandbox, settings.budget, settings.nats_port) == ("bwrap", 7000, 14222)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"CLAWLINE_SANDBOX=podman", "CLAWLINE_SANDBOX='podman'"),
        (
            b"\n\nCLAWLINE_SANBOX=bwrap",
            "line 3: CLAWLINE_SANBOX is not a setting. Is it CLAWLINE_SANDBOX?",
        ),
        (b"CLAWLINE_BUDGET: 5", "line 1: write it as NAME=value"),
        ("CLAWLINE_BUDGET=5".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, raw, cause):
    (tmp_path / ".env").write_bytes(raw)
    with pytest.raises(ClawlineError) as refused:
        load_settings(tmp_path)
    assert cause in refused.value.message


def test_init_keeps_credentials_private_and_a_second_one_creates_only_what_is_missing(tmp_path):
    settings = load_settings(tmp_path)
    created = {path: path.read_bytes() for path in initialise(settings)}
    assert {path.stat().st_mode & 0o777 for path in created} == {0o600}
    assert load_settings(tmp_path) == settings
    settings.layout.capability.unlink()
    assert initialise(settings) == [settings.layout.capability]
    assert [path for path, old in created.items() if path.read_bytes() != old] == [
        settings.layout.capability
    ]


def test_a_project_file_may_have_a_bom_crlf_and_capitals():
    assert parse_project_file(b'\xef\xbb\xbf\r\nTest = "make"\r\n') == parse_project_file(
        b'test="make"'
    )


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b'tests = "make"', "tests: Extra inputs"),
        (b"test = make", "line 1"),
        (b'junit = "../x.xml"', "inside the repository"),
        (b"a = " + b"[" * 5000, "recursion"),
        ('test = "make"'.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(5),
)
def test_a_bad_project_file_is_named(raw, cause):
    with pytest.raises(ClawlineError, match=cause):
        parse_project_file(raw)


def test_generated_files_match_their_models():
    stale = [
        name for name, text in generated_files().items() if (ROOT / name).read_text("utf-8") != text
    ]
    assert not stale, "run `python -m clawline.generated`"
