"""How the notebooks compare losses: one search, one meaning of "hybrid", one rule for a verdict.

**The search** sees training data alone. λ takes the values ..., 10, 3, 1, 0.3, ... At each α the
search tries those of a first range, and goes on past each end for as long as the held-out score
rises there, down to 1e-7. It stops early only for a mixture that has become a CRF. α starts with
both ends and some mixtures, and goes on along `MIXTURES` while the best hybrid's is the outermost.

**The hinge's share.** α does not say how much each part matters. Once λ is small the log loss meets
every margin unaided, and the hinge does nothing at any α. Nor does the hinge's value say: it is 0
too when the hinge alone holds the margins in place. So we drop the hinge and fit again, which gives
the CRF at λ/α. The hinge's share is the part of the objective P that goes with it::

    share = 1 - α P(1, λ/α) / P(α, λ)

It is near 0 for a CRF in disguise. It is near 1 for a hinge in disguise, whose log loss would ask
for next to nothing on its own. **A model is a hybrid if its share is from 10% to 90%.**

**The verdict.** Held-out scores pick three finalists: a hinge, a hybrid and a log-loss model. These
are refitted and tested. The hybrid wins if its 95% intervals over both ends lie above zero, and
loses if either lies below. But a finalist may owe its place to luck. So **a verdict must also stand
for every setting that ties with a finalist**, or it is undecided. A setting ties if its held-out
score is within the 95% interval of their paired difference.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product, tee, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.stats import norm
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from hybridlib.metrics import span_report
from report import PALETTE

# Scores a model on X and y, by a numerator and a denominator for each example.
Count = Callable[[Any, Any, Any], Any]
# A gain and the ends of its 95% interval, from two models' test results.
Lead = Callable[[Any, Any], Any]

KINDS = ("hinge", "hybrid", "log loss")
MIXTURES = (1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)
LEAST_SHARE = 0.1  # of each part of a hybrid
FLAT = 2e-4  # Held-out scores that differ by less than this are level.
LEAST_LAM = 1e-7  # On separable data a score can creep up for ever as λ falls.
SLACK = 3  # A search's fits may stop at this many times the gap of a final fit.
RESAMPLES = 2000


class Trial(NamedTuple):
    """What one α and λ gave: the held-out score, the hinge's share, and the score's counts."""

    held_out: float
    share: float = np.nan
    counts: Any = None


class Finding(NamedTuple):
    """The last two arguments of `Report.claim`."""

    measured: str
    verdict: str


def right_labels(model: Any, X: Any, y: Any) -> np.ndarray:
    """Count each example's right labels, and all its labels."""
    return np.array([(np.sum(np.equal(a, b)), np.size(b)) for a, b in zip(model.predict(X), y)])


def right_examples(model: Any, X: Any, y: Any) -> np.ndarray:
    """Count each example as right, out of 1, if all its labels are."""
    return np.array([(np.array_equal(a, b), 1) for a, b in zip(model.predict(X), y)])


def right_spans(model: Any, X: Any, y: Any) -> np.ndarray:
    """Count twice the correct spans, and all true and predicted ones, so that the score is F1."""
    rows = (span_report([b], [a])["micro avg"] for a, b in zip(model.predict(X), y))
    return np.array([(2 * row["correct"], row["support"] + row["predicted"]) for row in rows])


def climb(evaluate: Callable[[float], Trial], lams: Sequence[float]) -> pd.DataFrame:
    """Return the trial of each λ tried, largest λ first, so that `idxmax` breaks ties its way.

    `lams` holds the two ends of the first range.
    """
    low, high = sorted(round(2 * np.log10(lam)) for lam in lams)
    trials = {step: evaluate(_lam(step)) for step in (high, high - 1)}

    def rises(step: int, before: int) -> bool:
        return trials[step].held_out > trials[before].held_out + FLAT

    def hinge_has_gone(step: int) -> bool:
        return trials[step].share < min(LEAST_SHARE, trials[step + 1].share)

    step = high - 1
    while rises(high, high - 1):
        high += 1
        trials[high] = evaluate(_lam(high))
    while step > low or rises(step, step + 1):
        if hinge_has_gone(step) or _lam(step) <= LEAST_LAM:
            break
        step -= 1
        trials[step] = evaluate(_lam(step))
    steps = sorted(trials, reverse=True)
    return pd.DataFrame([trials[step] for step in steps], pd.Index(map(_lam, steps), name="lam"))


def _lam(step: int) -> float:
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def search(
    model: Any,
    X: Any,
    y: Any,
    cv: Any,
    lams: Sequence[float],
    alphas: Iterable[float],
    count: Count = right_labels,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """`climb` at each α, and `widen` their range. Return a row for each trial.

    It holds alpha, lam, the held-out score, the hinge's share, the kind of model (None for an end
    in disguise), and whether it ties with the best of that kind.
    """
    model = clone(model).set_params(tol=SLACK * model.tol, warm_start=True)
    splits = check_cv(cv, y, classifier=is_classifier(model)).split(X, y)
    folds = [_Fold(model, X, y, split, count) for split in splits]

    def pooled(alpha: float, lam: float) -> Trial:
        shares, parts = zip(*(fold.trial(alpha, lam) for fold in folds))
        counts = np.concatenate(parts)
        return Trial(np.divide(*counts.sum(axis=0)), float(np.mean(shares)), counts)

    def at(alpha: float) -> pd.DataFrame:
        path = climb(lambda lam: pooled(alpha, lam), lams)
        return path.reset_index().assign(alpha=float(alpha))

    trials = pd.concat(Parallel(n_jobs)(map(delayed(at), alphas)), ignore_index=True)
    trials = widen(trials, at).assign(kind=_kinds, tied=False)
    for _, rows in trials.groupby("kind"):
        best = rows.counts[_best(rows.held_out)]
        trials.loc[rows.index, "tied"] = [not is_behind(other, best) for other in rows.counts]
    return trials[["alpha", "lam", "held_out", "share", "kind", "tied"]]


def widen(trials: pd.DataFrame, at: Callable[[float], pd.DataFrame]) -> pd.DataFrame:
    """Add the trials `at` more values of α, until the best hybrid has a mixture on either side."""
    hybrids = trials[_kinds(trials) == "hybrid"]
    if hybrids.empty:
        return trials
    best = hybrids.alpha[_best(hybrids.held_out)]
    for side in ([a for a in reversed(MIXTURES) if a < best], [a for a in MIXTURES if a > best]):
        if side and not trials.alpha.isin(side).any():
            return widen(pd.concat([trials, at(side[0])], ignore_index=True), at)
    return trials


def _kinds(trials: pd.DataFrame) -> pd.Series:
    mixed = trials.share.between(LEAST_SHARE, 1 - LEAST_SHARE)
    cases = zip([trials.alpha == 0, mixed, trials.alpha == 1], KINDS)
    return pd.Series(None, trials.index, dtype=object).case_when(list(cases))


def is_behind(counts: np.ndarray, best: np.ndarray) -> bool:
    """Whether a score is below the best by more than the 95% interval of their difference."""
    scores, influences = [], []
    for numerators, denominators in (best.T, counts.T):
        scores.append(numerators.sum() / denominators.sum())
        influences.append((numerators - scores[-1] * denominators) / denominators.sum())
    standard_error = np.linalg.norm(np.subtract(*influences))  # By the delta method.
    return bool(np.subtract(*scores) > norm.ppf(0.975) * standard_error)


class _Fold:
    """One split's trials. A fit starts from the last at its λ; a CRF, from the very last."""

    def __init__(self, model: Any, X: Any, y: Any, split: Sequence[Any], count: Count) -> None:
        self._train, self._held_out = ([_safe_indexing(a, rows) for a in (X, y)] for rows in split)
        self._model, self._last, self._count = model, model, count
        self._starts: dict[float, Any] = {}
        self._crf_objectives: dict[float, float] = {}

    def trial(self, alpha: float, lam: float) -> tuple[float, np.ndarray]:
        """Return the hinge's share, and the held-out counts."""
        start = self._starts.get(lam, self._last) if alpha < 1 else self._last
        fit = _certified(copy.copy(start).set_params(alpha=alpha, lam=lam), *self._train)
        self._last = self._starts[lam] = fit
        share = 1.0 - alpha
        if 0 < alpha < 1:
            share = 1 - alpha * self._crf_objective(lam / alpha) / fit.objective_
        return share, np.array(self._count(fit, *self._held_out), dtype=float)

    def _crf_objective(self, lam: float) -> float:
        lam = float(f"{lam:.9g}")  # Rounded, so that equal ratios share a fit.
        if lam not in self._crf_objectives:
            self._crf_objectives[lam] = refit(self._model, 1, lam, *self._train).objective_
        return self._crf_objectives[lam]


def refit(model: Any, alpha: float, lam: float, X: Any, y: Any) -> Any:
    """Fit a copy of the model from nothing, and check that it reached its tolerance."""
    return _certified(clone(model).set_params(alpha=alpha, lam=lam), X, y)


def _certified(model: Any, X: Any, y: Any) -> Any:
    model.set_params(max_iter=100_000).fit(X, y)
    assert model.duality_gap_ <= model.tol * model.objective_
    return model


def tuned(
    model: Any, X: Any, y: Any, cv: Any, lams: Sequence[float], count: Count = right_labels
) -> tuple[Any, pd.DataFrame]:
    """Search at the model's own α, 0 or 1. Return it refitted at the best λ, and the `ties`."""
    settings = ties(search(model, X, y, cv, lams, [model.alpha], count))
    return refit(model, model.alpha, settings.lam[0], X, y), settings


def _best(scores: pd.Series) -> Any:
    """Return the first trial that is level with the best, so that rounding error picks none."""
    return (scores >= scores.max() - FLAT).idxmax()


def ties(trials: pd.DataFrame, kind: str | None = None) -> pd.DataFrame:
    """Return the best trial, of one kind or the only one, and then those that tie with it."""
    rows = trials[trials.kind == kind] if kind else trials
    best = _best(rows.held_out)
    others = rows[rows.tied].drop(best).sort_values("held_out", ascending=False, kind="stable")
    return rows.loc[[best, *others.index]].drop(columns=["kind", "tied"]).reset_index(drop=True)


def finalists(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the best of a search's hinges, of its hybrids, and of its log-loss models."""
    best = [ties(trials, kind).loc[0] for kind in KINDS]
    return pd.DataFrame(best, pd.Index(KINDS, name="model"))


def refit_finalists(model: Any, best: pd.DataFrame, X: Any, y: Any) -> dict[str, Any]:
    """Fit the `finalists` to all the data. The hybrid starts from the hinge, which saves passes."""
    settings = best[["alpha", "lam"]].to_dict("index")
    hinge, log_loss = (refit(model, X=X, y=y, **settings[end]) for end in ("hinge", "log loss"))
    start = copy.copy(hinge.set_params(warm_start=True))
    hybrid = _certified(start.set_params(**settings["hybrid"]), X, y)
    return {"hinge": hinge, "hybrid": hybrid, "log loss": log_loss}


def in_percent(trials: pd.DataFrame) -> pd.DataFrame:
    """Return trials with their scores in percent, and their shares in whole percent."""
    return trials.assign(held_out=100 * trials.held_out, share=(100 * trials.share).round())


def draw_searches(axes: Sequence[Axes], searches: Sequence[pd.DataFrame]) -> None:
    """Plot each search's held-out scores against λ, with a line for each α and one legend."""
    mixtures = sorted(set(pd.concat(searches).alpha) - {0, 1})
    shades = colormaps["viridis"](np.linspace(0.1, 0.95, len(mixtures)))
    colours = {0.0: "black", **dict(zip(mixtures, map(tuple, shades))), 1.0: PALETTE[1]}
    for ax, trials in zip(axes, searches):
        _draw_search(ax, trials, colours)
    lines = {line.get_label(): line for ax in axes for line in ax.lines}
    labels = [f"α = {alpha:g}" for alpha in colours] + [f"best {kind}" for kind in KINDS]
    axes[0].figure.legend([lines[label] for label in labels], labels, loc="outside right center")


def _draw_search(ax: Axes, trials: pd.DataFrame, colours: Mapping[float, Any]) -> None:
    for alpha, path in trials.sort_values("lam").groupby("alpha"):
        colour, width = colours[alpha], 2 if alpha in (0, 1) else 1
        ax.plot(path.lam, 100 * path.held_out, color=colour, lw=width, label=f"α = {alpha:g}")
        fills = [colour if kind in KINDS else "white" for kind in path.kind]
        ax.scatter(path.lam, 100 * path.held_out, 16, facecolors=fills, edgecolors=colour, zorder=3)
    best = finalists(trials)
    for (kind, row), marker in zip(best.iterrows(), "sod"):
        point, label = (row.lam, 100 * row.held_out), f"best {kind}"
        ax.plot(*point, f"k{marker}", mfc="none", ms=12, zorder=4, label=label)
    # The scores at a far too large λ would flatten the rest.
    low, high = 100 * trials.held_out.quantile([0.15, 1])
    margin = max((high - low) / 10, 100 * FLAT)
    ax.set_ylim(min(low, 100 * best.held_out.min()) - margin, high + margin)
    ax.set(xscale="log", xlabel="λ")


def interval(counts: Any) -> np.ndarray:
    """Return a score in percent, and the ends of its 95% bootstrap interval.

    `counts[run, example]` holds a numerator and a denominator, such as a test sentence's right
    tags and all its tags. A run's score is the ratio of their sums, and runs are averaged.
    """
    return _summarise(_resample(counts))


def advantage(first: Any, second: Any) -> np.ndarray:
    """As `interval`, for the first score less the second. Both get the same resamples."""
    return _summarise(_resample(first) - _resample(second))


def against_ends(counts: Mapping[str, Any]) -> list[np.ndarray]:
    """Return the hybrid's `advantage` over the hinge and over the log loss."""
    return [advantage(counts["hybrid"], counts[end]) for end in ("hinge", "log loss")]


def in_words(lead: Iterable[float], digits: int = 2) -> str:
    """Write an advantage and its interval."""
    gain, low, high = (f"{round(x, digits) + 0.0:+.{digits}f}" for x in lead)
    return f"{gain} [{low}, {high}]"


def _resample(counts: Any) -> np.ndarray:
    """Score the test set itself, and then each resample of it."""
    counts = np.array(list(counts), dtype=float)
    n = counts.shape[1]
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    totals = np.vstack([np.ones(n), weights]) @ counts
    return 100 * np.mean(totals[..., 0] / totals[..., 1], axis=0)


def _summarise(scores: np.ndarray) -> np.ndarray:
    return np.array([scores[0], *np.percentile(scores[1:], [2.5, 97.5])])


def beats_both(*advantages: Sequence[float]) -> str:
    """Judge a model by its (gain, low, high) over each rival: it must lead all beyond the noise."""
    if all(low > 0 for _, low, _ in advantages):
        return "holds"
    return "fails" if any(high < 0 for *_, high in advantages) else "undecided"


def choices(
    best: Any, test: Callable[[float, float], Any], settings: pd.DataFrame
) -> Iterator[Any]:
    """Yield the best setting's test result, and then `test(alpha, lam)` for each of its `ties`."""
    yield best
    yield from map(test, settings.alpha[1:], settings.lam[1:])


def together(runs: Iterable[Iterable[Any]]) -> Iterator[list[Any]]:
    """Join the `choices` of several runs, rank by rank. A run with no more keeps its best."""
    best = None
    for results in zip_longest(*runs):
        best = best or results
        joined = (first if result is None else result for result, first in zip(results, best))
        yield [part for result in joined for part in result]


class Entry:
    """A model at its best λ. Iterating over it gives its `choices`, for `judge`.

    `task()` returns the model, its training set, its test set, and a `Count`. λ is chosen on every
    third training example, having fitted the others.
    """

    def __init__(self, task: Callable[[], tuple[Any, Any, Any, Count]], lams: Sequence[float]):
        model, (X, y), test, count = task()
        thirds = PredefinedSplit(np.where(np.arange(len(y)) % 3 == 0, 0, -1))
        self.fit, self.ties = tuned(model, X, y, thirds, lams, count)
        self.counts = [count(self.fit, *test)]
        self._task = task

    def __iter__(self) -> Iterator[Any]:
        return choices(self.counts, self._retest, self.ties)

    def _retest(self, alpha: float, lam: float) -> list[Any]:
        model, train, test, count = self._task()
        return [count(refit(model, alpha, lam, *train), *test)]


def judge(
    ours: Iterable[Any],
    rivals: Mapping[str, Iterable[Any]],
    lead: Lead = advantage,
    digits: int = 2,
) -> Finding:
    """Say whether a model beats all its rivals, whichever of their `choices` are made.

    Ties are tested only for as long as they can change the verdict, since each costs a fit.
    """
    pairs = map(_pairs, tee(ours, len(rivals)), rivals.values())
    leads = {name: (lead(*pair) for pair in each) for name, each in zip(rivals, pairs)}
    first = {name: next(each) for name, each in leads.items()}
    words = " and ".join(f"{in_words(x, digits)} points on {name}" for name, x in first.items())
    verdict = beats_both(*first.values())
    if verdict == "undecided":
        return Finding(words, verdict)

    doubt = None
    for name in [name for name in rivals if beats_both(first[name]) == verdict]:
        others = (other for other in leads[name] if beats_both(other) != verdict)
        doubt = next((f"{in_words(other, digits)} on {name}" for other in others), None)
        # A win must stand against every rival, and a loss against one.
        if (verdict == "holds" and doubt) or (verdict == "fails" and not doubt):
            break
    if doubt:
        return Finding(f"{words}, but a held-out tie gives {doubt}", "undecided")
    return Finding(f"{words}, and held-out ties agree", verdict)


def judge_hybrid(
    results: Callable[[str], Iterable[Any]], lead: Lead = advantage, digits: int = 2
) -> Finding:
    """`judge` the hybrid against its ends. `results(kind)` gives the `choices` of each."""
    ends = {f"the {end}": results(end) for end in ("hinge", "log loss")}
    return judge(results("hybrid"), ends, lead, digits)


def _pairs(first: Iterable[Any], second: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield every pair, the earliest first, reading no further than that needs."""
    firsts: list[Any] = []
    seconds: list[Any] = []
    unread = iter(second)
    for a in first:
        firsts.append(a)
        yield from product([a], seconds)
        for b in islice(unread, 1):
            seconds.append(b)
            yield from product(firsts, [b])
    for b in unread:
        yield from product(firsts, [b])


def overall(verdicts: Iterable[str]) -> str:
    """Join the verdicts on one claim in several settings."""
    found = set(verdicts)
    if "holds" in found:
        return "holds" if len(found) == 1 else "holds in part"
    return "fails" if "fails" in found else "undecided"
