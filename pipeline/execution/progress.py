"""Telling the user how a run is going: a bar on a terminal, occasional lines in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from .feeder import Feeder

FIRST_LINE_SECONDS, LONGEST_SILENCE = 10, 300


class Reporter:
    def __init__(self, shown: bool) -> None:
        self._console = console = Console(stderr=True, quiet=not shown)
        self._live = shown and (console.is_terminal or console.is_jupyter)
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            auto_refresh=False,
            disable=not self._live,
        )
        self._task = self._bar.add_task("")
        self._began = time.monotonic()
        self._due = 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self, feeder: Feeder, last: bool = False) -> None:
        elapsed = time.monotonic() - self._began
        if not last and (elapsed < self._due or not feeder.left):
            return
        done = feeder.total - feeder.left
        text = (
            f"{done:,} of {feeder.total:,} replications in {clock(elapsed)}"
            if last
            else outlook(feeder)
        )
        if self._live:
            self._bar.update(
                self._task, description=text, completed=done, total=feeder.total, refresh=True
            )
            self._due = elapsed + 0.5
        else:
            self.say(f"{time.strftime('%H:%M:%S')} {text}")
            self._due = elapsed + min(max(FIRST_LINE_SECONDS, elapsed / 2), LONGEST_SILENCE)


def outlook(feeder: Feeder) -> str:
    """Say how many replications are done, and how long the others will take."""
    text = f"{feeder.total - feeder.left:,} of {feeder.total:,} replications"
    if not feeder.threads:
        return f"{text}, waiting for workers"
    if not feeder.work:
        return f"{text}, starting (a first run also compiles)"
    span = " in this round" if feeder.more_may_follow else ""
    return f"{text}, {clock(feeder.work / feeder.threads)} left{span} (workers: {feeder.threads})"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
