"""Each agent's model, from the settings."""

import pytest

from clawline_agent_runner.openclaw.config import environment
from clawline_agent_runner.openclaw.routes import routes
from clawline_shared.errors import ClawlineError
from tests.support.stack import Stack

GENERIC = {"OPENCLAW_LLM_MODEL": "org/small", "OPENCLAW_LLM_BASE_URL": "http://127.0.0.1:9/v1"}


def test_one_agent_overrides_the_rest():
    routed = routes(
        GENERIC
        | {
            "OPENCLAW_AGENT_ARCHITECT_AGENT_PROVIDER": "Anthropic",
            "OPENCLAW_AGENT_ARCHITECT_AGENT_MODEL": "large",
            "OPENCLAW_AGENT_TEST_AGENT_THINKING_LEVEL": "HIGH ",
        }
    )
    architect, tester = routed["architect-agent"], routed["test-agent"]
    assert (architect.provider, architect.model, architect.base_url) == ("anthropic", "large", None)
    assert (tester.model, tester.thinking_level) == ("org/small", "high")
    assert (tester.context_window_tokens, tester.max_output_tokens) == (128_000, 49_152)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "Set OPENCLAW_LLM_MODEL"),
        ({"OPENCLAW_LLM_MODEL": "small"}, "names no provider"),
        (GENERIC | {"OPENCLAW_AGENT_TESTER_MODEL": "x"}, "Is it OPENCLAW_AGENT_TEST_AGENT_MODEL?"),
        (GENERIC | {"OPENCLAW_LLM_MAX_OUTPUT_TOKENS": "8k"}, "OPENCLAW_LLM_MAX_OUTPUT_TOKENS:"),
        (GENERIC | {"OPENCLAW_LLM_BASE_URL": "example.invalid"}, "OPENCLAW_LLM_BASE_URL:"),
    ],
)
def test_a_mistake_is_named(variables, words):
    with pytest.raises(ClawlineError) as raised:
        routes(variables)
    assert words in raised.value.message


def test_the_gateway_gets_only_the_keys_of_its_models(tmp_path):
    stack = Stack(
        tmp_path,
        **GENERIC,
        OPENCLAW_LLM_API_KEY="mine",
        OPENCLAW_AGENT_TEST_AGENT_PROVIDER="anthropic",
        OTHER_API_KEY="unrelated",
    )
    stack.cli("init")
    given = environment(stack.settings)
    assert [name for name, value in given.items() if value == "mine"] == ["OPENCLAW_LLM_API_KEY"]
    assert "unrelated" not in given.values()
