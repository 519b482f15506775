"""Give a deepagents subagent the same rules as its parent. Needs `pip install deepagents`."""

import os

from deepagents import create_deep_agent

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.memory import ChromaMemory

memory = ChromaMemory()
memory.add("Quote prices in EUR.")

pricer = {
    "name": "pricer",
    "description": "Knows the workshop's prices.",
    "system_prompt": "A tune-up is 79.",
    "middleware": [ReflexionMiddleware(memory=memory)],
}
agent = create_deep_agent(
    os.getenv("REFLEXION_MODEL", "openai:gpt-6-luna"),
    subagents=[pricer],
    middleware=[ReflexionMiddleware(memory=memory)],
)
print(agent.invoke({"messages": [("user", "What is a tune-up?")]})["messages"][-1].text)
