"""A review page for the person who owns the policy, and an API and MCP tools for agents in any language."""

from importlib.util import find_spec

if not all(map(find_spec, ("fastapi", "mcp", "python_multipart", "uvicorn"))):
    raise ImportError("Serving needs the `serve` extra: pip install 'path/to/clone[serve]'")

from reflexion_graph.serve.app import create_app
from reflexion_graph.serve.limits import Limits
from reflexion_graph.serve.tokens import Token, read_tokens

__all__ = ["Limits", "Token", "create_app", "read_tokens"]
