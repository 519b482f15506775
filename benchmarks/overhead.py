"""What the loop itself costs, with a model that costs nothing: python benchmarks/overhead.py [PART]...

The parts are cpu, rivals, calls, checkpoints, prefix, concurrency, trials and memory.
`rivals` needs dspy and deepagents.
"""

import asyncio
import functools
import gc
import itertools
import logging
import operator
import os
import resource
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, get_buffer_string
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from reflexion_graph import Prompts, ReflexionMiddleware, create_reflexion
from reflexion_graph.memory import ChromaMemory, WindowMemory

TASK = "Write a function that returns the {n}th term of the sequence, and explain each step of it briefly."
PROMPTS = Prompts()
SERIALS = itertools.count()


class StandInModel(BaseChatModel):
    """Replies with a text that is new each time, at once or, on the async path, after `delay` seconds."""

    delay: float = 0
    tool_call: dict | None = None

    @property
    def _llm_type(self):
        return "stand-in"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        serial = next(SERIALS)
        prompt = sum(len(message.text) for message in messages)
        reply = AIMessage(
            f"I misread step {serial:07}, so I will check it.\nRule: Check step {serial:07} first.",
            tool_calls=[{**self.tool_call, "id": str(serial)}] if self.tool_call else [],
            usage_metadata={"input_tokens": prompt, "output_tokens": 20, "total_tokens": prompt + 20},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        await asyncio.sleep(self.delay)
        return self._generate(messages)


class Bare(TypedDict, total=False):
    task: str
    answer: str
    passed: bool
    lesson: str
    lessons: list[str]
    trial: int


def bare_loop(model, trials, *, is_async=False):
    """The least that LangGraph needs for the same model calls. The last trial passes."""

    def attempt_prompt(state):
        notes = [*state.get("lessons", [])[-3:], state.get("answer", "")]
        return [SystemMessage(PROMPTS.actor), HumanMessage("\n".join([state["task"], *notes]))]

    def act(state):
        return {"answer": model.invoke(attempt_prompt(state)).text, "trial": state.get("trial", 0) + 1}

    def reflect(state):
        return {"lesson": model.invoke(f"{state['task']}\n{state['answer']}").text}

    async def aact(state):
        return {
            "answer": (await model.ainvoke(attempt_prompt(state))).text,
            "trial": state.get("trial", 0) + 1,
        }

    async def areflect(state):
        return {"lesson": (await model.ainvoke(f"{state['task']}\n{state['answer']}")).text}

    def inline(function):
        async def awaited(state):
            return function(state)

        return awaited if is_async else function

    graph = StateGraph(Bare)
    graph.add_node("act", aact if is_async else act)
    graph.add_node("evaluate", inline(lambda state: {"passed": state["trial"] == trials}))
    graph.add_node("reflect", areflect if is_async else reflect)
    graph.add_node(
        "remember", inline(lambda state: {"lessons": [*state.get("lessons", []), state["lesson"]]})
    )
    graph.add_edge(START, "act").add_edge("act", "evaluate").add_edge("reflect", "remember")
    graph.add_conditional_edges("evaluate", inline(lambda state: END if state["passed"] else "reflect"))
    return graph.add_edge("remember", "act").compile()


def passing_on(trial):
    return lambda attempt: len(attempt.trials) + 1 == trial


def our_loop(model, trials, memory=None):
    return create_reflexion(
        model, evaluator=passing_on(trials), memory=memory or WindowMemory(), max_trials=trials
    )


LOOPS = {
    "create_reflexion": lambda model, tools, saver, **options: create_reflexion(
        model, tools=tools, checkpointer=saver, **options
    ),
    "ReflexionMiddleware": lambda model, tools, saver, **options: create_agent(
        model, tools, middleware=[ReflexionMiddleware(**options)], checkpointer=saver
    ),
}


def cpu_ms_per_trial(contenders, trials, rounds=100, runs=3):
    """The first contender's median, times each one's median ratio to it within a round.

    Rounds are short, so that a change in the machine's speed hits all alike.
    """
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            started = time.process_time()
            for _ in range(runs):
                run()
            samples[name].append((time.process_time() - started) * 1000 / runs / trials)
    first = next(iter(samples.values()))
    ratios = {name: statistics.median(map(operator.truediv, taken, first)) for name, taken in samples.items()}
    return {name: ratio * statistics.median(first) for name, ratio in ratios.items()}


def print_beside_the_first(figures, unit):
    first = next(iter(figures.values()))
    for name, figure in figures.items():
        print(f"  {name:<42}{figure:9.2f} {unit}  {figure / first:5.2f}x")


def five_trial_contenders():
    model, task = StandInModel(), TASK.format(n=1)
    bare, ours = bare_loop(model, 5), our_loop(model, 5)
    agent = create_agent(
        model, middleware=[ReflexionMiddleware(evaluator=passing_on(5), memory=WindowMemory())]
    )
    return {
        "bare LangGraph loop": lambda: bare.invoke({"task": task}),
        "create_reflexion": lambda: ours.invoke({"task": task}),
        "ReflexionMiddleware": lambda: agent.invoke({"messages": [("user", task)]}),
    }


def cpu():
    print("CPU per trial, in runs of five trials")
    print_beside_the_first(cpu_ms_per_trial(five_trial_contenders(), 5), "ms")


def calls():
    """The agent with no middleware is run once for each model call that the others make."""
    model, given = StandInModel(), {"messages": [("user", TASK.format(n=1))]}
    with tempfile.TemporaryDirectory() as folder:
        memory = ChromaMemory(folder)
        memory.add_all([{"text": f"The word number {n} is {secrets.token_hex(20)}."} for n in range(30)])
        plain = create_agent(model)
        empty = create_agent(model, middleware=[ReflexionMiddleware(memory=WindowMemory())])
        serving = create_agent(model, middleware=[ReflexionMiddleware(memory=memory)])
        contenders = {
            "agent with no middleware": lambda: [plain.invoke(given) for _ in range(9)],
            "middleware, five trials": five_trial_contenders()["ReflexionMiddleware"],
            "middleware, no evaluator, no rules": lambda: [empty.invoke(given) for _ in range(9)],
            "middleware, no evaluator, 30 in Chroma": lambda: [serving.invoke(given) for _ in range(9)],
        }
        print("CPU per model call")
        print_beside_the_first(cpu_ms_per_trial(contenders, 9, runs=1), "ms")

        def on_new_threads(*middleware):
            agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
            return lambda: agent.invoke(given, {"configurable": {"thread_id": secrets.token_hex()}})

        contenders = {
            "agent with no middleware": on_new_threads(),
            "middleware, no evaluator, 30 in Chroma": on_new_threads(ReflexionMiddleware(memory=memory)),
        }
        print("The same with a checkpointer, each call on a new thread")
        print_beside_the_first(cpu_ms_per_trial(contenders, 1, runs=9), "ms")


def checkpoints():
    """Both runs allow 50 trials, so that both are stored in the same way."""

    def kilobytes(build, trials):
        def evaluator(attempt):
            return len(attempt.trials) + 1 == trials, secrets.token_hex(2_000)

        with SqliteSaver.from_conn_string(":memory:") as saver:
            loop = build(saver, evaluator=evaluator, memory=WindowMemory(), max_trials=50)
            loop.invoke({"messages": [("user", TASK.format(n=1))]}, {"configurable": {"thread_id": "1"}})
            sizes = "length(checkpoint) + length(metadata)) FROM checkpoints", "length(value)) FROM writes"
            return sum(saver.conn.execute(f"SELECT sum({size}").fetchone()[0] for size in sizes) / 1000

    for name, build in LOOPS.items():
        print(f"{name}: checkpoints in SQLite, with 4,000 characters of feedback")
        build = functools.partial(build, StandInModel(), [])
        print_beside_the_first({f"{trials} trials": kilobytes(build, trials) for trials in (5, 50)}, "kB")


def prefix():
    """What a prompt cache can reuse. The system prompt and the tool result have 4,000 characters each."""

    def read() -> str:
        """Read the file."""
        return "A line of the file. " * 200

    class Recorder(StandInModel):
        prompts: list[str] = []  # noqa: RUF012

        def _generate(self, messages, *args, **kwargs):
            self.prompts.append(get_buffer_string(messages))
            has_read = any(message.type == "tool" for message in messages)
            return StandInModel(tool_call=None if has_read else {"name": "read", "args": {}})._generate(
                messages
            )

    given = {"messages": [("system", "A line of policy.   " * 200), ("user", TASK.format(n=1))]}
    print("The share of a retry's first prompt that repeats the start of the prompt before it")
    for (name, build), retry in itertools.product(LOOPS.items(), ("restart", "revise")):
        model, ends = Recorder(), []

        def evaluator(attempt, model=model, ends=ends):
            ends.append(len(model.prompts))
            return False, "That is not the term that was asked for."

        options = {"reflector": StandInModel(), "memory": WindowMemory(), "retry": retry}
        build(model, [read], None, evaluator=evaluator, **options).invoke(given)
        pairs = [model.prompts[end - 1 : end + 1] for end in ends[:-1]]
        share = statistics.mean(len(os.path.commonprefix(pair)) / len(pair[1]) for pair in pairs)  # noqa: RUF071
        print(f"  {name}, {retry}: {share:.0%}")


def rivals():
    import dspy
    from deepagents.middleware.rubric import RubricMiddleware
    from dspy.utils.dummies import DummyLM

    def never(inputs, prediction):
        return 0.0

    logging.getLogger("dspy").setLevel(logging.ERROR)
    adapter = dspy.ChatAdapter()
    stand_in = DummyLM([], adapter=adapter)
    stand_in.answers = itertools.repeat({"answer": "No.", "discussion": "No.", "advice": {"self": "Check."}})
    dspy.configure(lm=stand_in, adapter=adapter, disable_history=True)
    refine = dspy.Refine(dspy.Predict("task -> answer"), N=5, reward_fn=never, threshold=1.0)

    criteria = [{"name": "It is right.", "passed": False, "gap": "It is wrong."}]
    ruling = {"result": "needs_revision", "explanation": "Wrong.", "criteria": criteria}
    grader = StandInModel(tool_call={"name": "GraderResponse", "args": ruling})
    graded = create_agent(StandInModel(), middleware=[RubricMiddleware(model=grader, max_iterations=5)])
    given = {"messages": [("user", TASK.format(n=1))], "rubric": "It is right."}
    assert sum(message.type == "ai" for message in graded.invoke(given)["messages"]) == 5

    others = {
        "dspy.Refine": lambda: refine(task=TASK.format(n=1)),
        "deepagents RubricMiddleware": lambda: graded.invoke(given),
    }
    print("CPU per trial, in runs of five trials")
    print_beside_the_first(cpu_ms_per_trial({**five_trial_contenders(), **others}, 5), "ms")


async def under_load(graph, first):
    """The seconds for 200 runs at once, and the longest that the event loop was held."""
    runs = asyncio.gather(*(graph.ainvoke({"task": TASK.format(n=first + n)}) for n in range(200)))
    started, longest = time.perf_counter(), 0.0
    while not runs.done():
        before = time.perf_counter()
        await asyncio.sleep(0.01)
        longest = max(longest, time.perf_counter() - before - 0.01)
    runs.result()
    return time.perf_counter() - started, longest


def concurrency():
    print("200 concurrent runs of three trials, on a model that takes 2 s")
    model = StandInModel(delay=2)
    with tempfile.TemporaryDirectory() as folder:
        memory = ChromaMemory(folder)
        our_loop(StandInModel(), 3, memory).invoke({"task": "Open the store and load the embedder."})
        graphs = {
            "bare LangGraph loop": bare_loop(model, 3, is_async=True),
            "ChromaMemory": our_loop(model, 3, memory),
        }
        rounds = [
            {name: asyncio.run(under_load(graph, 200 * n)) for name, graph in graphs.items()}
            for n in range(3)
        ]
        print_beside_the_first({name: statistics.median(r[name][0] for r in rounds) for name in graphs}, "s")
        print("The longest wait for the event loop")
        print_beside_the_first(
            {name: 1000 * statistics.median(r[name][1] for r in rounds) for name in graphs}, "ms"
        )
        print(f"  {len(memory.lessons())} of {2 * 601} lessons are stored")


def trials():
    task = {"task": TASK.format(n=1)}
    graphs = {count: our_loop(StandInModel(), count) for count in (5, 50)}
    print("CPU per trial")
    runs = {
        f"{count} trials": lambda count=count: [graphs[count].invoke(task) for _ in range(50 // count)]
        for count in graphs
    }
    print_beside_the_first(cpu_ms_per_trial(runs, 50, rounds=60, runs=1), "ms")
    print("The actor's prompt in the last trial")
    last = {
        f"{count} trials": graph.invoke(task)["trials"][-1]["usage"]["input_tokens"]
        for count, graph in graphs.items()
    }
    print_beside_the_first(last, "characters")


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def memory():
    with tempfile.TemporaryDirectory() as folder:
        for kept in (WindowMemory(), ChromaMemory(folder)):
            print(f"Resident memory with {type(kept).__name__}, each run a new task of two trials")
            graph, sizes = our_loop(StandInModel(), 2, kept), {}
            for run in range(1, 5001):
                graph.invoke({"task": TASK.format(n=run)})
                if run in (500, 2500, 5000):
                    sizes[f"after {run:,} runs"] = resident_mb()
            print_beside_the_first(sizes, "MB")


PARTS = {
    part.__name__: part for part in (cpu, rivals, calls, checkpoints, prefix, concurrency, trials, memory)
}

if __name__ == "__main__":
    logging.getLogger("reflexion_graph").setLevel(logging.ERROR)
    for name in sys.argv[1:] or [name for name in PARTS if name != "rivals"]:
        PARTS[name]()
