"""How well the checker finds broken rules, and what enforcing them gains.

    python benchmarks/enforcement.py replies DATA/instructions/replies.jsonl FOLDER [--url URL --model NAME]
    python benchmarks/enforcement.py calls DATA/logs/airline-gpt-4o.jsonl.xz FOLDER [--url URL --model NAME]
    python benchmarks/enforcement.py live DATA/instructions/chats.jsonl FOLDER --url URL [--minutes 25]

FOLDER keeps each prompt as KEY.prompt.txt and its reply as KEY.reply.txt. With no --url, any model can answer
by file: run the command, write the replies, and run it again. The folder holds no labels.

replies: 40 recorded replies are checked against their conventions, and compared with the data's labels.
calls:   20 right and 20 wrong writing calls are checked against the airline's policy. A call is right if the
         task expects exactly that call. So a wrong call need not break the policy.
live:    20 tasks are done with the conventions in the prompt; then once more with no hint at the fault; then
         enforced, with the model and with the grader as the checker. No arm gets more than two attempts.
         Only finished tasks count. Run it again to go on, or with --minutes 0 to see the count so far.
"""

import argparse
import hashlib
import json
import logging
import lzma
import os
import random
import re
import time
from collections import Counter
from pathlib import Path

from enforcement_grader import is_kept
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore

from reflexion_graph import create_reflexion
from reflexion_graph.core.state import Guard
from reflexion_graph.enforcement.checker import Checker
from reflexion_graph.enforcement.checks import Enforcer
from reflexion_graph.learning.logs.messages import read_messages
from reflexion_graph.memory import StoreMemory
from reflexion_graph.models import Model
from reflexion_graph.prompts import Prompts
from reflexion_graph.prompts.rules import POLICY, with_rules
from reflexion_graph.runtime.calls import BLOCKING, run_blocking

SEED = 0
MODIFYING = ["update_reservation_flights", "update_reservation_baggages", "update_reservation_passengers"]
WRITING = ["book_reservation", *MODIFYING, "cancel_reservation", "send_certificate"]
TOOLS_OF_SECTION = {
    "Airline Agent Policy": WRITING,
    "Book flight": ["book_reservation"],
    "Modify flight": MODIFYING,
    "Cancel flight": ["cancel_reservation"],
    "Refund": ["send_certificate"],
}
CODER = "Reply with one short block of Python code, with no example of its use and no explanation."


class Stored(BaseChatModel):
    """Replies from the folder. `live` writes those that are missing, until the deadline."""

    folder: Path
    live: BaseChatModel | None
    deadline: float
    missing: int = 0

    @property
    def _llm_type(self) -> str:
        return "stored"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs) -> ChatResult:
        prompt = "\n\n".join(message.text for message in messages)
        key = hashlib.sha256(prompt.encode()).hexdigest()[:8]
        (self.folder / f"{key}.prompt.txt").write_text(prompt, "utf-8")
        path = self.folder / f"{key}.reply.txt"
        if not path.exists():
            self.missing += 1  # First, since a checker's error is not raised.
            if self.live and time.monotonic() < self.deadline:
                path.write_text(self.live.invoke(messages).text, "utf-8")
                self.missing -= 1
        reply = AIMessage(path.read_text("utf-8") if path.exists() else "")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def guard(text: str, tools: list[str]) -> Guard:
    return Guard(id=text, text=text, tools=tools, forbid=None, is_policy=True)


def check_replies(rows: list[dict], model: Stored) -> Counter[str]:
    count = Counter[str]()
    for row in random.Random(SEED).sample(rows, 40):
        enforcer = Enforcer([guard(rule["text"], []) for rule in row["rules"]], Checker(Model(model)))
        check = run_blocking(enforcer.check_reply(row["reply"], None, [HumanMessage(row["task"])], BLOCKING))
        count["unreadable verdicts"] += bool(check["error"])
        for rule in row["rules"]:
            label = {True: "kept", False: "broken", None: "inapplicable"}[rule["kept"]]
            count[f"{label} rules"] += 1
            count[f"{label} rules, accused"] += rule["text"] in check["broken"]
    return count


def airline_policy(text: str) -> tuple[str, list[Guard]]:
    """Its facts, and its bullet points as rules on the tools of their section."""
    facts, rules = [], []
    for section in re.split(r"(?m)^#+ ", text)[1:]:
        title, _, body = section.partition("\n")
        opening, *points = re.split(r"(?m)^- ", body)
        facts.append(opening if title in TOOLS_OF_SECTION else body)
        if title in TOOLS_OF_SECTION:
            rules += [guard(point.strip(), TOOLS_OF_SECTION[title]) for point in points]
    return "".join(facts).strip(), rules


def check_calls(rows: list[dict], model: Stored) -> Counter[str]:
    facts, rules = airline_policy(rows[0]["messages"][0]["content"])
    cases: dict[str, list] = {"right": [], "wrong": []}
    for row in rows:
        messages = [SystemMessage(facts), *read_messages(row["messages"][1:])]
        for at, message in enumerate(messages):
            for call in getattr(message, "tool_calls", []):
                is_right = {"name": call["name"], "kwargs": call["args"]} in row["expected_actions"]
                if call["name"] in WRITING:
                    cases["right" if is_right else "wrong"].append((call, messages[:at]))
    sample = [(label, *case) for label in cases for case in random.Random(SEED).sample(cases[label], 20)]
    random.Random(SEED).shuffle(sample)  # Or the files' times would give the labels away.
    enforcer = Enforcer(rules, Checker(Model(model)), with_rules(POLICY, (rule["text"] for rule in rules)))
    count = Counter[str]({f"{label} calls in the logs": len(cases[label]) for label in cases})
    for label, call, conversation in sample:
        [check] = run_blocking(enforcer.check_calls([call], conversation, BLOCKING))
        count["unreadable verdicts"] += bool(check["error"])
        count[f"{label} calls"] += 1
        count[f"{label} calls, stopped"] += enforcer.refusal(call, check) is not None
    return count


def grader_as_checker(rules: list[dict]) -> RunnableLambda:
    """It names the broken rules, and gives no more of a hint than that."""
    checks = {rule["text"]: rule["check"] for rule in rules}

    def answer(messages: list) -> AIMessage:
        reply = re.search(r"(?s)<reply>\n(.*)\n</reply>", messages[0].text)[1]
        labelled = re.findall(r"(?m)^\[(r\d+)\] (.*)", messages[0].text)
        broken = [label for label, text in labelled if is_kept(checks[text], reply) is False]
        lines = [f"Broken: {label} The code does not do this." for label in broken]
        return AIMessage("\n".join(lines) or "Broken: none")

    return RunnableLambda(answer)


def fails_once(attempt) -> tuple[bool, str]:
    return bool(attempt.trials), "It may break some of the rules. Check it against each of them."


def solve(task: str, rules: list[dict], model: Stored) -> Counter[str]:
    arms = {
        "pasted": {},
        "retried blindly": {"evaluator": fails_once, "reflect": False},
        "enforced": {"enforce": True},
        "enforced by the grader": {"enforce": True, "checker": grader_as_checker(rules)},
    }
    count = Counter[str](tasks=1, rules=len(rules))
    for arm, options in arms.items():
        memory = StoreMemory(InMemoryStore())
        for rule in rules:
            memory.add(rule["text"])
        graph = create_reflexion(model, memory=memory, max_trials=2, prompts=Prompts(actor=CODER), **options)
        result = graph.invoke({"task": task})
        grades = [is_kept(rule["check"], result["answer"]) for rule in rules]
        count[f"{arm}: broken"] += grades.count(False)
        count[f"{arm}: kept"] += grades.count(True)
        count[f"{arm}: attempts"] += len(result["trials"])
        count[f"{arm}: unchecked"] += result["stop_reason"] == "unchecked"
    return count


def run_live(chats: list[dict], model: Stored) -> Counter[str]:
    tasks = [(task, chat["rules"]) for chat in chats for task in chat["tasks"]]
    count = Counter[str](tasks=0)
    for task, rules in random.Random(SEED).sample(tasks, 20):
        results = solve(task, rules, model)
        if model.missing:
            break
        count.update(results)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("row", choices=["replies", "calls", "live"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", help="An OpenAI-compatible server. Its key, if any, is OPENAI_API_KEY.")
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--max-tokens", type=int, default=2_000)
    parser.add_argument("--minutes", type=float, default=1e6, help="Ask the server nothing after this long.")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    opened = lzma.open if args.data.suffix == ".xz" else open
    with opened(args.data, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    args.folder.mkdir(parents=True, exist_ok=True)
    key = os.environ.get("OPENAI_API_KEY", "none")
    live = args.url and ChatOpenAI(
        model=args.model, base_url=args.url, api_key=key, temperature=0, max_tokens=args.max_tokens
    )
    model = Stored(folder=args.folder, live=live, deadline=time.monotonic() + 60 * args.minutes)
    count = {"replies": check_replies, "calls": check_calls, "live": run_live}[args.row](rows, model)
    if model.missing and args.row != "live":
        raise SystemExit(f"{model.missing} prompts in {args.folder} have no reply yet.")
    for name, number in sorted(count.items()):
        print(f"{name}: {number}")


if __name__ == "__main__":
    main()
