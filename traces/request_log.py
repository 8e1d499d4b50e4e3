"""The table that `replay --requests` writes: each request's recorded and replayed latency, by trace id."""

from pathlib import Path
from typing import Any

import numpy as np

from tailtwin.model.deployment import Deployment
from tailtwin.model.recording import OUTCOMES
from tailtwin.model.sheets import save_table
from tailtwin.model.units import US
from tailtwin.traces.forest import Forest
from tailtwin.traces.spans import NO_TIME


class RequestLog:
    def __init__(self, path: Path, forest: Forest) -> None:
        self._path, self._requests, self._trace_ids = path, forest.requests, forest.trace_ids
        self._names = list(forest.origins)
        self._functions = forest.calls["function"][forest.requests["first_call"]]
        self.answers: list[tuple[int, int, int, int]] = []  # number, due time, latency, outcome

    def add(self, answer: Any) -> None:
        if answer.measured:
            self.answers.append(
                (answer.request, answer.due_ns, answer.latency_ns, OUTCOMES.index(answer.outcome))
            )

    def write(self, deployment: Deployment) -> None:
        """A loop has a row for each time that a request was answered."""
        import polars as pl  # It is slow to load.

        schema = dict.fromkeys(["request", "due_ns", "latency_ns", "outcome"], pl.Int64)
        answers = pl.DataFrame(self.answers, schema, orient="row").sort("request")
        if not deployment.scenario.load.rates:
            answers = pl.DataFrame({"request": np.arange(len(self._requests))}).join(
                answers, "request", "left", maintain_order="left"
            )
        rows = answers["request"].to_numpy() % len(self._requests)
        requests = self._requests[rows]
        table = answers.select(
            trace_id=pl.Series(
                [self._trace_ids[code] for code in requests["trace"].tolist()], dtype=pl.String
            ),
            function=pl.Series(self._names).gather(self._functions[rows]),
            rooted=requests["is_rooted"] == 1,
            due_us=pl.col("due_ns") / US,
            recorded_us=pl.Series(requests["recorded_ns"]).replace(NO_TIME, None) / US,
            replayed_us=pl.when(outcome=OUTCOMES.index("completed")).then(pl.col("latency_ns") / US),
            outcome=pl.col("outcome").replace_strict(dict(enumerate(OUTCOMES)), default="unfinished"),
        ).with_columns(pl.col(pl.Float64).round(3))
        save_table(table, self._path)
