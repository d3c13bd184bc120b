"""The LTA search beside dynamax and hmmlearn, on one core.

    python -m benchmarks.lta [N ...]

All fit 3, 4 and 5 classes to one data set of the `lta` study, with stationary transitions, since
the peers have no others. All take our 400 starting values. The peers give each 10 iterations, and
run the best 100 on until less than 1e-4 is gained. Compiling is not timed. hmmlearn would take
hours, so its time is that of its passes, times the number that dynamax needed.
"""

import logging
import sys
from typing import Any

import numpy as np

import latentcube as lc
from latentcube.kernels.mixture.measure import NARROWNESS

from .common import draw, one_core, timed

CLASSES = (3, 4, 5)
STARTS, FINALS, SCREEN, TOLERANCE = 400, 100, 10, 1e-4


def dynamax_search(z: Any, means: Any, variances: Any) -> tuple[float, float, int]:
    """Return the seconds, the best log-likelihood and the passes."""
    import jax
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import DiagonalGaussianHMM

    _, k, size = means.shape
    # Flat priors, so that it maximises the likelihood.
    hmm = DiagonalGaussianHMM(k, size, 1 + 1e-6, 1 + 1e-6, 0.0, 0.0, 1e-6, 1e-6, 1e-6)
    even, z = jnp.full((k, k), 1 / k), jnp.asarray(z, jnp.float32)
    chain = {"initial_probs": even[0], "transition_matrix": even}
    template, properties = hmm.initialize(jax.random.PRNGKey(0), **chain)

    def step(parameters: Any) -> Any:
        stats, logliks = jax.vmap(lambda person: hmm.e_step(parameters, person))(z)
        return hmm.m_step(parameters, properties, stats, (None, None, None))[0], logliks

    def screen(start: Any) -> Any:
        emissions = template.emissions._replace(means=start[0], scale_diags=start[1])
        first = template._replace(emissions=emissions)
        last, logliks = jax.lax.scan(lambda each, _: step(each), first, length=SCREEN)
        return last, logliks[-1]

    def finish(start: Any) -> Any:
        def advance(state: Any) -> Any:
            parameters, logliks = step(state[0])
            # Subtracting before summing keeps the gain exact in single precision.
            return parameters, logliks, jnp.sum(logliks - state[1]), state[3] + 1

        end = jax.lax.while_loop(lambda state: state[2] > TOLERANCE, advance, (*start, jnp.inf, 0))
        admissible = end[0].emissions.scale_diags.min() ** 2 > NARROWNESS
        return jnp.where(admissible, end[1], jnp.nan), end[3]

    def search(starts: Any) -> Any:
        screened = jax.lax.map(screen, starts)  # faster than a vmap over the starts
        best = jnp.argsort(-jnp.nan_to_num(screened[1].sum(axis=1), nan=-jnp.inf))[:FINALS]
        return jax.lax.map(finish, jax.tree.map(lambda each: each[best], screened))

    starts = jnp.asarray(means, jnp.float32), jnp.asarray(np.sqrt(variances), jnp.float32)
    compiled = jax.jit(search).lower(starts).compile()
    seconds, (logliks, passes) = timed(lambda: jax.block_until_ready(compiled(starts)))
    best = np.nanmax(np.asarray(logliks, float).sum(axis=1))
    return seconds, best, STARTS * SCREEN + int(passes.sum())


def hmmlearn_pass(z: Any, means: Any, variances: Any) -> float:
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    (n, waves, size), k = z.shape, len(means)
    hmm = GaussianHMM(k, n_iter=SCREEN, tol=-np.inf, init_params="", implementation="scaling")
    hmm.startprob_, hmm.transmat_ = np.full(k, 1 / k), np.full((k, k), 1 / k)
    hmm.means_, hmm.covars_ = means, variances
    return timed(lambda: hmm.fit(z.reshape(-1, size), [waves] * n))[0] / SCREEN


def compare(y: Any, k: int) -> Any:
    def ours() -> Any:
        return lc.fit_lta(y, k, transitions="stationary", starts=STARTS, finals=FINALS, threads=1)

    model = ours().model
    seconds, fit = timed(ours, repeats=5)
    means, spreads, _ = model.tables(model.draw(np.random.default_rng(0), STARTS), model.scores)
    z, means, variances = model.standardised(), means[:, 0], spreads[:, 0]
    peer, loglik, passes = dynamax_search(z, means, variances)
    slowest = hmmlearn_pass(z, means[0], variances[0]) * passes
    print(
        f"  K = {k}: {1000 * seconds:4.0f} ms, {fit.starts.n_passes:,} passes; dynamax "
        f"{peer:5.1f} s, {passes:,} passes; our log-likelihood less its "
        f"{fit.loglik - loglik - model.offset:+.3f}",
        flush=True,
    )
    return seconds, peer, slowest


def main(sizes: list[int]) -> None:
    one_core()
    for n in sizes:
        print(f"N = {n}")
        y = draw("lta", n=n, entropy=0.73, attrition=0.0)
        ours, dynamax, hmmlearn = np.sum([compare(y, k) for k in CLASSES], axis=0)
        print(f"  in all: {dynamax / ours:.0f}x dynamax, about {hmmlearn / ours:,.0f}x hmmlearn")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [100, 1000])
