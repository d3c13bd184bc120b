"""Which fit indices to weigh in an LTA: the guideline of Edelsbrunner, Flaig and Schneider."""

from dataclasses import dataclass

from ...errors import InputError, check_count
from ..indices import INDICES

# Their Table 3. Moderate samples are 100 to 200 persons and large ones 500 to 1,000; moderate
# entropy is up to .82 and high entropy from .87.
TABLE = {
    ("moderate", "moderate"): ("AIC", "aBIC"),
    ("moderate", "high"): ("AIC", "aBIC"),
    ("large", "moderate"): ("aBIC", "AIC3"),
    ("large", "high"): ("AIC", "AIC3"),
}


@dataclass(frozen=True)
class Guideline:
    """The indices to weigh, and each way in which the data leave what the paper studied."""

    indices: tuple[str, ...]
    advice: str
    caveats: tuple[str, ...]


def guideline(
    n: int, entropy: float | None = None, n_waves: int | None = None, attrition: bool = False
) -> Guideline:
    """Look up the paper's advice. Between two of its cells, the indices of both are weighed."""
    check_count("n", n)
    if n_waves is not None:
        check_count("n_waves", n_waves)
    if entropy is not None and not 0 <= entropy <= 1:
        raise InputError(f"entropy is {entropy!r}, but it must lie between 0 and 1.")
    level = None if entropy is None else round(float(entropy), 2)
    sizes = ["moderate"] * int(n < 500) + ["large"] * int(n > 200)
    rows = ["moderate", "high"]
    if level is not None:
        rows = ["moderate"] * (level < 0.87) + ["high"] * (level > 0.82)
    named = {index for size in sizes for row in rows for index in TABLE[size, row]}
    short = n_waves is not None and n_waves <= 2
    indices = ("aBIC",) if short else tuple(index for index in INDICES if index in named)

    facts = f"N = {n:,}" + ("" if level is None else f" and entropy {level:.2f}")
    advice = f"At {facts}, the guideline of Edelsbrunner, Flaig and Schneider is to weigh "
    advice += " and ".join(", ".join(i for i in INDICES if i in named).rsplit(", ", 1)) + "."
    if short:
        advice += " With only one or two waves AIC tends to overfit, so weigh aBIC most."
    elif attrition and "large" in sizes and "high" in rows:
        advice += " Under attrition at high entropy, shift the weight toward AIC."
    by_entropy = "large" in sizes and not short
    caveats = {
        "N is below the guideline's 100. At N = 50 only AIC was right over half the time.": n < 100,
        "In our replication aBIC chose too many classes in most data sets at N = 100, though not "
        "at 200.": n < 200,
        "N counts persons, and with so few aBIC rewards parameters: ignore it.": n <= 22,
        "The guideline has no cell for N of 201 to 499; both neighbours are used.": len(sizes) > 1,
        "N is above the 1,000 that the paper studied; its largest cell is used. AIC and AIC3 do "
        "not charge more as N grows, so read BIC too.": n > 1000,
        "The entropy is not known, so both of the guideline's rows are used.": (
            by_entropy and level is None
        ),
        "The guideline has no cell for entropy of .83 to .86; both neighbours are used.": (
            by_entropy and level is not None and len(rows) > 1
        ),
        "The entropy is outside the .73 to .87 that the paper studied.": (
            level is not None and not 0.73 <= level <= 0.87
        ),
        "The guideline's entropy rows rest on the paper's finding that higher entropy makes the "
        "stricter indices worse. Theory expects the opposite, so hold them lightly.": by_entropy,
        "The paper studied at most four waves.": n_waves is not None and n_waves > 4,
    }
    return Guideline(indices, advice, tuple(text for text, holds in caveats.items() if holds))
