"""Whose rules a client gets from the real `langgraph dev`, under an app's own authentication."""

import json

import pytest
from langgraph_sdk import get_sync_client

from tests.graphs.dev_server import langgraph_dev

pytestmark = pytest.mark.integration

APP = """
from langchain.agents import create_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import ParrotFakeChatModel
from langgraph.store.memory import InMemoryStore
from langgraph_sdk import Auth

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.memory import StoreMemory

memory = StoreMemory(InMemoryStore(), embeddings=DeterministicFakeEmbedding(size=64))
memory.add("Call me Ann.", user="ann")
memory.add("Quote euros.", namespace="acme")
agent = create_agent(ParrotFakeChatModel(), middleware=[ReflexionMiddleware(memory=memory)])
auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    permissions = {"backend": ["reflexion:any_user"], "ann": ["reflexion:namespace:acme"]}
    return {"identity": authorization, "permissions": permissions.get(authorization, [])}
"""
AS_ANN = {"reflexion": {"user": "ann"}}
AT_ACME = {"reflexion": {"namespace": "acme"}}


def test_a_client_gets_the_rules_of_another_user_or_a_tenant_only_with_permission(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    project = {
        "dependencies": ["."],
        "graphs": {"agent": "./app.py:agent"},
        "auth": {"path": "./app.py:auth"},
    }
    (tmp_path / "langgraph.json").write_text(json.dumps(project))

    with langgraph_dev(tmp_path) as url:

        def shown(headers, configurable):
            client = get_sync_client(url=url, api_key=None, headers=headers)
            ask = {"messages": [("user", "Hello.")]}
            result = client.runs.wait(None, "agent", input=ask, config={"configurable": configurable})
            assert "__error__" not in result, result
            return [rule["text"] for rule in result["reflexion"]["recalled"]]

        assert shown({"authorization": "ann"}, {}) == ["Call me Ann."]
        assert shown({"authorization": "backend"}, AS_ANN) == ["Call me Ann."]
        assert shown({"x-auth-scheme": "langsmith"}, AS_ANN) == ["Call me Ann."]
        assert shown({"authorization": "bob"}, {"user_id": "ann"}) == []
        with pytest.raises(Exception, match="grant 'reflexion:any_user'"):
            shown({"authorization": "bob"}, AS_ANN)

        assert shown({"authorization": "ann"}, AT_ACME) == ["Quote euros."]
        claimed = {"langgraph_auth_permissions": ["reflexion:any_namespace"]}
        with pytest.raises(Exception, match="grant 'reflexion:namespace:acme'"):
            shown({"authorization": "bob"}, AT_ACME | claimed)
