"""The review page: one module for each screen, as plain forms that act through `Playbook`."""

from reflexion_graph.serve.page import actions, handbook, preview, queue, rules, session, users
from reflexion_graph.serve.page.session import is_for_a_person, problem

ROUTERS = [screen.router for screen in (session, queue, rules, actions, preview, handbook, users)]

__all__ = ["ROUTERS", "is_for_a_person", "problem"]
