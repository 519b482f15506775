"""One strategy's run on one task, taken a node at a time so that it can be logged, shared and stopped."""

import hashlib
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from langchain_core.messages import messages_from_dict
from langchain_core.runnables import RunnableConfig, RunnableLambda

from reflexion_graph.bench.experiment import UNCHECKED, Experiment
from reflexion_graph.bench.run_folder import RunFolder
from reflexion_graph.bench.schema import Cost
from reflexion_graph.bench.strategies import Strategy
from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.core import decisions
from reflexion_graph.core.transcript import transcript
from reflexion_graph.memory import Playbook
from reflexion_graph.nodes.reflect import RAISE_REFLECTOR_ERRORS
from reflexion_graph.runtime.usage import Meter

MAX_TRAJECTORY = 20_000

_WRITTEN_BY = {"act": ("latest_work",), "evaluate": ("trials", "error", "best_work")}


class Stepper:
    def __init__(
        self, experiment: Experiment, folder: RunFolder, task: Task, strategy: Strategy, memory: Playbook
    ) -> None:
        self._experiment = experiment
        self._folder = folder
        self._task = task
        self._strategy = strategy
        self._graph_with = partial(
            experiment.graph, task=task, strategy=strategy, memory=memory, saver=folder.checkpoints
        )
        self._graph = self._graph_with(experiment.models.first)
        self._thread = json.dumps([task.id, strategy.name])
        # A failed reflection is tried again on resuming, which is fairer than going on without its lesson.
        self._config = RunnableConfig(configurable={"thread_id": self._thread, RAISE_REFLECTOR_ERRORS: True})
        self._state: dict[str, Any] = {}
        self._new_meter = partial(Meter, prices=experiment.settings["prices"], budget=experiment.budget)
        self._meter = self._new_meter()

    def steps(self) -> Iterator[None]:
        """Take the run from its checkpoint to its end. Yields before each step, where it is safe to stop."""
        while node := self._catch_up():
            yield
            self._take(node)
        self._log_result()
        self._folder.checkpoints.delete_thread(self._thread)

    def log_error(self, error: Exception) -> None:
        cost = Cost.of(self._meter.usage)
        self.log("error", error=f"{type(error).__name__}: {error}", cost=cost.model_dump())

    def log(self, kind: str, **fields: Any) -> None:
        """Append an event, with what was paid since the one before."""
        usage = self._meter.usage
        self._meter = self._new_meter()
        event = {"type": kind, "task": self._task.id, "strategy": self._strategy.name, **fields}
        self._folder.append({**event, "paid": usage["total_tokens"], "paid_dollars": usage["cost"]})

    def _catch_up(self) -> str | None:
        """Log the step that the checkpoint ends with, and return the next node."""
        snapshot = self._graph.get_state(self._config)
        if snapshot.interrupts:
            raise ValueError("The run paused for a person, and a comparison runs unattended.")
        state = self._state = snapshot.values
        if not snapshot.tasks:
            return None if state else "recall"
        node = snapshot.tasks[0].name
        if node == "act" and state["recalled"] and not state["trials"]:
            lessons = {each["id"]: each["text"] for each in state["recalled"]}
            self.log("recall", lessons=list(lessons.values()), ids=list(lessons))
        elif node == "evaluate":
            self._log_attempt()
        elif node in ("reflect", "remember"):
            self._log_verdict_or_lesson()
        return node

    def _take(self, node: str) -> None:
        trial = len(self._state.get("trials", [])) + 1
        name = self._shared_name(node, trial)
        if name and (output := self._folder.checkpoints.shared(self._task.id, name)):
            self._graph.update_state(self._config, output, as_node=node)
            return
        chat = self._experiment.model(self._strategy, trial if node == "act" else 1)
        graph = self._graph if chat is self._experiment.models.first else self._graph_with(chat)
        given = {**self._task.given, "task_id": self._task.id} if node == "recall" else None
        graph.invoke(
            given, {**self._config, "callbacks": [self._meter]}, interrupt_after="*", durability="sync"
        )

    def _shared_name(self, node: str, trial: int) -> str | None:
        """With nothing recalled, every strategy's first trial is the same, so it is paid for once."""
        if node not in _WRITTEN_BY or trial > 1 or self._state["recalled"]:
            return None
        if node == "act":
            return "attempt"
        # Equal in two runs only if one took its attempt from the other.
        attempt = hashlib.sha256(ascii(self._state["latest_work"]).encode()).hexdigest()
        return f"{self._task.critic(self._strategy)} verdict on {attempt}"

    def _share(self, node: str, trial: int) -> None:
        if name := self._shared_name(node, trial):
            output = {key: self._state[key] for key in _WRITTEN_BY[node]}
            self._folder.checkpoints.share(self._task.id, name, output)

    def _log_attempt(self) -> None:
        work = self._state["latest_work"]
        self._share("act", work["number"])
        steps = messages_from_dict(work["trajectory"])
        shows_more = len(steps) > 1 or (steps and not work["answer"])
        trajectory = transcript(steps, MAX_TRAJECTORY) if shows_more else ""
        fields = {"number": work["number"], "answer": work["answer"], "trajectory": trajectory}
        self.log("attempt", trial=fields, cost=Cost.of(work["usage"]).model_dump())

    def _log_verdict_or_lesson(self) -> None:
        trial = self._state["trials"][-1]
        logged = self._folder.run(self._task.id, self._strategy.name).trials[trial["number"] - 1].costs
        cost = Cost.of(trial["usage"]) - logged["attempt"]
        fields = {"number": trial["number"]}
        if "verdict" not in logged:
            self._share("evaluate", trial["number"])
        elif trial["lesson"]:
            cost -= logged["verdict"]
            self.log("lesson", trial={**fields, "lesson": trial["lesson"]}, cost=cost.model_dump())
            return
        if not self._state["error"] and trial["evidence"] != UNCHECKED:
            fields |= {key: trial[key] for key in ("passed", "score", "feedback", "evidence")}
        self.log("verdict", trial=fields, cost=cost.model_dump())

    def _log_result(self) -> None:
        """Grade what the strategy would have returned after each trial. No model sees these grades."""
        trials = self._state["trials"]
        returned = [decisions.best_trial(trials[:n], self._strategy.pick) for n in range(1, len(trials) + 1)]
        self.log(
            "result",
            grades={each["number"]: self._grade(each["answer"], bool(each["passed"])) for each in returned},
            returned=[each["number"] for each in returned],
            stop_reason=self._state["stop_reason"],
            error=self._state["error"],
        )

    def _grade(self, answer: str, passed: bool) -> bool:
        if self._task.grader is None:
            return passed
        # A grader may call a model, which counts against the cap.
        return RunnableLambda(self._task.grader).invoke(answer, {"callbacks": [self._meter]})
