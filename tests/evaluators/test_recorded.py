"""The critic on recorded outputs of real models."""

import pytest

from benchmarks import critic

pytestmark = pytest.mark.integration


def test_most_of_what_an_oracle_would_return_from_the_codegen_episodes_is_returned(benchmark_data):
    episodes = critic.episodes(benchmark_data)
    assert len(episodes) == 656
    # 249 were measured, of an oracle's 264. A sample that runs close to its timeout can go either way.
    assert critic.right_episodes(episodes, critic.RANKED) >= 246


def test_gating_gpt4_with_its_own_tests_makes_at_most_21_wrong_calls(benchmark_data):
    assert sum(critic.wrong_calls(benchmark_data, critic.RANKED)) <= 21


def test_the_papers_rule_rejects_a_third_of_the_right_solutions(benchmark_data):
    # Run unread, the tests reject one more: one of them compares two variables that nothing defines.
    assert critic.wrong_calls(benchmark_data, critic.PAPER) == (48, 3)
