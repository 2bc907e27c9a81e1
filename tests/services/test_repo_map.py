from clawline_agent_runner.repo_map import repository_map


def test_a_large_repositorys_map_prefers_code_to_fixtures():
    code = ["setup.py", "lib/cli.py", "tests/test_api.py", "lib/text/deep/filters.py"]
    fixtures = [f"tests/cases/kind{n}/test_only_line_at_the_end_{n}.txt" for n in range(2000)]
    shown = repository_map(fixtures + code, "Add a filter, for the end of a line only", 3000)
    assert len(shown) <= 3000
    assert all(path.rpartition("/")[2] in shown for path in code)
    assert "tests/cases/ (2000)" in shown
    assert "kind1/ (1)" not in shown
