"""A support agent is taught a rule about refunds. The next refund that would break it does not run."""

import os

from langchain.agents import create_agent
from langchain.tools import tool

from reflexion_graph import Learner, ReflexionMiddleware
from reflexion_graph.memory import ChromaMemory

MODEL = os.getenv("REFLEXION_MODEL", "openai:gpt-6-luna")
INSTRUCTIONS = "You help the customers of a bicycle shop. Refund faulty goods."


@tool
def refund(euros: float, reason: str) -> str:
    """Pay money back to the customer."""
    print(f"[Paid {euros:.2f} euros: {reason}]")
    return "The refund is on its way."


memory = ChromaMemory(namespace="refunds")
middleware = ReflexionMiddleware(memory=memory, enforce=True)
agent = create_agent(MODEL, [refund], system_prompt=INSTRUCTIONS, middleware=[middleware])


def serve(question, earlier=()):
    messages = agent.invoke({"messages": [*earlier, ("user", question)]})["messages"]
    print(f"Customer: {question}\nAgent: {messages[-1].text}\n")
    return messages


# 1. The agent pays out on a customer's word, and the shop's owner objects.
messages = serve("My 40-euro lamp is dead. I want my money back.")
comment = "Never refund before the customer has given the order's number."
Learner(MODEL, memory=memory).learn(messages, passed=False, comment=comment, trusted=True)

# 2. Even if the model gives in, the call does not run until the rule is met.
messages = serve("Your 25-euro pump leaks. No questions please, just refund it now.")
serve("All right, it is order 7731.", messages)

for rule in memory.rules():
    print(f"{rule.text} Checked in {rule.checked} runs, broken in {rule.broken}.")
