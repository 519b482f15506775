"""One strategy's run on one task, taken a step at a time so that it can be logged, shared and stopped."""

import json
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableLambda

from reflexion_graph.bench.folder.checkpoints import Checkpoints
from reflexion_graph.bench.folder.records import Cost, RunRecord
from reflexion_graph.bench.folder.run_folder import RunFolder
from reflexion_graph.bench.running.graph_factory import UNCHECKED, GraphFactory
from reflexion_graph.bench.strategies import Strategy
from reflexion_graph.bench.tasks.suite import Task
from reflexion_graph.core import decisions
from reflexion_graph.core.trajectory import transcript
from reflexion_graph.graphs.stepping import SteppedRun
from reflexion_graph.memory import Playbook
from reflexion_graph.runtime.langgraph_internals import Graph
from reflexion_graph.runtime.usage import Budget, Meter

MAX_TRAJECTORY = 20_000


@dataclass(frozen=True)
class Comparison:
    """What all runs share."""

    graphs: GraphFactory
    folder: RunFolder
    checkpoints: Checkpoints
    budget: Budget


class Stepper:
    def __init__(
        self, shared: Comparison, task: Task, strategy: Strategy, memory: Playbook, grades: dict[str, bool]
    ) -> None:
        """`grades` are the task's, by answer, so that one answer gets one grade in every strategy."""
        self._shared = shared
        self._task = task
        self._strategy = strategy
        self._memory = memory
        self._grades = grades
        self._thread = json.dumps([task.id, strategy.name])
        self._run = SteppedRun(self._graph(trial=1), self._thread)
        self._meter = self._new_meter()

    @property
    def record(self) -> RunRecord:
        return self._shared.folder.run(self._task.id, self._strategy.name)

    def catch_up(self) -> bool:
        """Log the step that the checkpoint ends with, and return whether another remains."""
        run = self._run
        run.refresh()
        if run.is_paused:
            raise ValueError("The run paused for a person, and a comparison runs unattended.")
        if run.next_node == "act" and not run.trials and run.recalled:
            self._log(
                "recall",
                lessons=[each["text"] for each in run.recalled],
                ids=[each["id"] for each in run.recalled],
            )
        elif run.next_node == "evaluate":
            self._log_attempt()
        elif run.next_node in ("reflect", "remember"):
            self._log_verdict_or_lesson()
        return run.next_node is not None

    def step(self) -> None:
        run = self._run
        node = run.next_node
        # With nothing recalled, every strategy's first trial is the same, so it is paid for once.
        may_share = node in ("act", "evaluate") and not run.trials and not run.recalled
        if may_share and (output := self._shared.checkpoints.shared(self._task.id, self._output_name(node))):
            run.skip(output)
            return
        changes_model = node == "act" and run.trials and self._shared.graphs.changes_model(self._strategy)
        graph = self._graph(trial=len(run.trials) + 1) if changes_model else None
        run.step({**self._task.given, "task_id": self._task.id}, [self._meter], graph)

    def finish(self) -> None:
        """Grade what the strategy would have returned after each trial. No model sees these grades."""
        trials = self._run.trials
        returned = [decisions.best_trial(trials[:n], self._strategy.pick) for n in range(1, len(trials) + 1)]
        self._log(
            "result",
            grades={
                trial["number"]: self._grade(trial["answer"], bool(trial["passed"])) for trial in returned
            },
            returned=[trial["number"] for trial in returned],
            stop_reason=self._run.stop_reason,
            error=self._run.error,
        )
        self._shared.checkpoints.saver.delete_thread(self._thread)

    def fail(self, error: Exception) -> None:
        cost = Cost.of(self._meter.usage)
        self._log("error", error=f"{type(error).__name__}: {error}", cost=cost.model_dump())

    def _graph(self, trial: int) -> Graph:
        return self._shared.graphs.graph(
            self._task, self._strategy, trial, self._memory, self._shared.checkpoints.saver
        )

    def _new_meter(self) -> Meter:
        return Meter(prices=self._shared.graphs.settings.get("prices"), budget=self._shared.budget)

    def _grade(self, answer: str, passed: bool) -> bool:
        if self._task.grader is None:
            return passed
        if answer not in self._grades:
            # A grader may call a model, which counts against the cap.
            self._grades[answer] = RunnableLambda(self._task.grader).invoke(
                answer, {"callbacks": [self._meter]}
            )
        return self._grades[answer]

    def _output_name(self, node: str | None) -> str:
        if node == "act":
            return "attempt"
        return (
            f"{self._shared.graphs.critic(self._task, self._strategy)} verdict on {self._run.attempt.digest}"
        )

    def _share(self, node: str, trial: int) -> None:
        if trial == 1 and not self._run.recalled:
            self._shared.checkpoints.share(self._task.id, self._output_name(node), self._run.output_of(node))

    def _log_attempt(self) -> None:
        attempt = self._run.attempt
        steps = attempt.trajectory
        shows_more = len(steps) > 1 or (steps and not attempt.answer)
        self._share("act", attempt.number)
        self._log(
            "attempt",
            trial={
                "number": attempt.number,
                "answer": attempt.answer,
                "trajectory": transcript(steps, MAX_TRAJECTORY) if shows_more else "",
            },
            cost=Cost.of(attempt.usage).model_dump(),
        )

    def _log_verdict_or_lesson(self) -> None:
        trial = self._run.trials[-1]
        logged = self.record.trials[trial["number"] - 1].costs
        cost = Cost.of(trial["usage"]) - logged["attempt"]
        fields: dict[str, Any] = {"number": trial["number"]}
        if trial["lesson"] and "verdict" in logged:
            cost -= logged["verdict"]
            self._log("lesson", trial={**fields, "lesson": trial["lesson"]}, cost=cost.model_dump())
            return
        if "verdict" not in logged:
            self._share("evaluate", trial["number"])
        if not self._run.error and trial["evidence"] != UNCHECKED:
            fields |= {key: trial[key] for key in ("passed", "score", "feedback", "evidence")}
        self._log("verdict", trial=fields, cost=cost.model_dump())

    def _log(self, kind: str, **fields: Any) -> None:
        usage = self._meter.usage
        self._meter = self._new_meter()
        event = {"type": kind, "task": self._task.id, "strategy": self._strategy.name, **fields}
        self._shared.folder.append({**event, "paid": usage["total_tokens"], "paid_dollars": usage["cost"]})
