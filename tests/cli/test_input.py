"""A request, and settings, as people really save them."""

import pytest
import typer

from clawline.request import read_request
from clawline_shared.errors import ClawlineError
from clawline_shared.project_file import parse_project_file
from clawline_shared.settings import load_settings

REQUEST = "Add a café\n\n加一个选项\n"


@pytest.mark.parametrize("saved", [REQUEST, "\ufeff" + REQUEST.replace("\n", "\r\n")])
def test_a_request_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (file := tmp_path / "request.md").write_bytes(saved.encode())
    assert read_request(None, file) == REQUEST


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_request_file_in_another_encoding_is_refused(tmp_path, encoding):
    (file := tmp_path / "request.md").write_text("Add a flag" + "é" * ("c" in encoding), encoding)
    with pytest.raises(ClawlineError, match=r"request\.md is not UTF-8"):
        read_request(None, file)


def test_a_files_name_is_not_taken_for_the_request(tmp_path):
    (file := tmp_path / "request.md").write_text(REQUEST)
    with pytest.raises(typer.BadParameter, match="--file"):
        read_request(str(file), None)
    assert read_request("Too long for a file's name. " * 50, None)


def test_an_empty_line_of_the_template_does_not_undo_a_setting_above_it(tmp_path):
    (tmp_path / ".env").write_text("OPENCLAW_LLM_MODEL=a/b\n\nOPENCLAW_LLM_MODEL=\n")
    with pytest.raises(ClawlineError, match="line 3: the empty OPENCLAW_LLM_MODEL undoes line 1"):
        load_settings(tmp_path)


def test_a_no_break_space_in_a_command_is_named():
    with pytest.raises(ClawlineError, match="line 2 has a no-break space"):
        parse_project_file('# a\xa0note\ntest = "make\xa0check"'.encode())
    assert parse_project_file('# a\xa0note\ntest = "a\\u00A0b"'.encode()).test == "a\xa0b"
