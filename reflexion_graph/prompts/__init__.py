"""The package's prompts. The demo's, and the descriptions of most tools, are beside their code."""

from reflexion_graph.prompts.loop import Prompts

__all__ = ["Prompts"]
