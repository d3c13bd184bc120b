"""Long fits of curves, trees and forests show their progress, and stop at Ctrl-C."""

import logging
import signal
import threading
import time
from _thread import interrupt_main
from functools import partial

import numpy as np
import pandas as pd
import pytest
from curves import outcomes

import latentcube as lc
from latentcube.kernels.growth import groups
from latentcube.models import long_work
from latentcube.models.trees import node_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
Y = outcomes(2.0 * (X.a > 0).to_numpy(), np.zeros(len(X)))
TIMES = np.arange(4) + np.random.default_rng(1).random(Y.shape) / 2
TREE, FOREST = partial(lc.fit_tree, Y, X), partial(lc.fit_forest, Y, X, n_trees=100, threads=1)


@pytest.mark.parametrize(
    "fit, module, kernel",
    [
        (TREE, node_model, "by_moments"),
        (FOREST, node_model, "by_moments"),
        (partial(lc.fit_growth, Y, TIMES), groups, "by_persons"),
    ],
)
def test_ctrl_c_is_heard_during_a_kernel_and_ends_the_work(
    fit, module, kernel, monkeypatch, request
):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, usual))
    compiled, workers, logliks = getattr(module, kernel), [], []

    def interrupted(task, *arguments):
        *_, stop, out = arguments
        if task != groups.FIT:
            return compiled(task, *arguments)
        workers.append(threading.current_thread())
        interrupt_main()
        deadline = time.monotonic() + 30
        while not stop[0] and time.monotonic() < deadline:
            time.sleep(0.01)
        compiled(task, *arguments)
        return logliks.append(out)

    monkeypatch.setattr(module, kernel, interrupted)
    monkeypatch.setattr(long_work, "LONG", 0)
    with pytest.raises(KeyboardInterrupt):
        fit()
    workers[0].join()
    assert len(logliks) == 1 and np.isnan(logliks[0]).all()
    assert not long_work.STOP.get()[0]


def test_only_slow_work_shows_its_progress(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "latentcube.models")
    monkeypatch.setattr(long_work, "PAUSE", 1e9)
    TREE(resamples=2)
    assert not caplog.messages
    monkeypatch.setattr(long_work.Progress, "tell", lambda _, news: long_work.log.info(news))
    TREE(look_ahead=True)
    FOREST()
    assert caplog.messages[:2] == ["Depth 1: tested the covariates", "Depth 1: split 1 of 1 nodes"]
    assert "Depth 2: looked ahead in 1 of 2 nodes" in caplog.messages
    assert caplog.messages[-3:] == [f"Grew {n} of 100 trees on subsamples" for n in (44, 88, 100)]


def test_messages_come_ever_more_rarely(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "latentcube.models")
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", iter(range(3601)).__next__)
        progress = long_work.Progress()
        for second in range(1, 3601):
            progress.tell(str(second))
    assert list(map(int, caplog.messages[:3])) == [2, 4, 6] and 40 < len(caplog.messages) < 70
