"""Show the rules in a graph of your own, whose search uses the user's words alone."""

import os

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph

from reflexion_graph.memory import ChromaMemory

FAQ = {"tune-up": "A tune-up is 69.", "helmet": "Helmets start at 40."}

model = init_chat_model(os.getenv("REFLEXION_MODEL", "openai:gpt-6-luna"))
memory = ChromaMemory()
memory.add("A tune-up is 79.")
memory.add("Call me Ann.", user="ann")


class State(MessagesState):
    found: str


def retrieve(state):
    return {"found": " ".join(text for topic, text in FAQ.items() if topic in state["messages"][-1].text)}


def answer(state, config):
    *earlier, asked = state["messages"]
    brief = memory.brief(state["messages"], user=config["configurable"]["user_id"])
    system = f"You sell bikes. The FAQ says: {state['found']}\n\n{brief.policy}"
    reply = model.invoke([("system", system), *earlier, ("user", f"{brief.notes}\n\n{asked.text}")])
    # So that a later rating counts for the rules that were shown.
    reply.response_metadata["reflexion"] = brief.mark
    return {"messages": [reply]}


graph = StateGraph(State).add_sequence([retrieve, answer]).add_edge(START, "retrieve").compile()
result = graph.invoke({"messages": [("user", "What is a tune-up?")]}, {"configurable": {"user_id": "ann"}})
print(result["messages"][-1].text)
