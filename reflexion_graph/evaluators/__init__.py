"""Ready-made evaluators. Any callable that takes an `Attempt` is one too."""

from reflexion_graph.evaluators.all_of import AllOf
from reflexion_graph.evaluators.environment import EnvironmentReward
from reflexion_graph.evaluators.exact_match import ExactMatch
from reflexion_graph.evaluators.human import Human
from reflexion_graph.evaluators.judge import Judge
from reflexion_graph.evaluators.repository import RepositoryCheck
from reflexion_graph.evaluators.shell_check import ShellCheck
from reflexion_graph.evaluators.unit_tests import UnitTests

__all__ = [
    "AllOf",
    "EnvironmentReward",
    "ExactMatch",
    "Human",
    "Judge",
    "RepositoryCheck",
    "ShellCheck",
    "UnitTests",
]
