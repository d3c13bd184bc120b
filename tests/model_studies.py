"""A population for each kind of model, written by name, and the analysis that suits it."""

SEARCH = {"starts": 12, "finals": 3}
SCORES = {"mean(*) class 1": 2.0, "mean(*) class 2": 0.0, "var(*)": 1.0}
CHAIN = {"initial(1)": 0.6, "transition(1 to 1)": 0.8, "transition(2 to 1)": 0.3}
LOGITS = {
    "initial(2) on (intercept)": -0.4,
    "initial(2) on x": 0.8,
    "transition(1 to 2) on (intercept)": -1.0,
    "transition(2 to *) on (intercept)": 0.7,
    "transition(*) on stress": 0.5,
}
COVARIATES = {
    "x": {"mean": 1, "sd": 1},
    "stress": {"sd": 1, "varying": True, "autocorrelation": 0.5},
    "sex": {"kind": "unordered", "levels": ["f", "m"]},
}
ON = {"initial_on": ["x"], "transitions_on": ["stress"]}
TRAIT = {"random_intercept": True, "transitions": "stationary"}
SHAPES = ("classes", "waves", "indicators", "categories", "counts", "times", "start_sd", "time_sd")
LTA = {
    "covariates": (ON, SCORES | LOGITS),
    "by_origin": (ON | {"by_origin": True}, SCORES | LOGITS),
    "groups": (
        {"groups": "sex", "group_invariant": False},
        SCORES | CHAIN | {"initial(1) group m": 0.3, "mean(y1) class 1 group m": 3.0},
    ),
    "random_intercept": (TRAIT, SCORES | CHAIN | {"loading(*)": -0.7}),
    "binary_random_intercept": (
        TRAIT | {"categories": 2, "indicators": 5},
        CHAIN
        | {"P(* = 2 | trait = 0) class 1": 0.85, "P(* = 2 | trait = 0) class 2": 0.15}
        | {"loading(*)": 1.0},
    ),
    "counts": ({"counts": True}, CHAIN | {"mean(*) class 1": 5.0, "mean(*) class 2": 1.0}),
    "zeros": (
        {"allowed": [[1, 1], [0, 1]]},
        SCORES | {"initial(1)": 0.7, "transition(1 to 1)": 0.7},
    ),
    "tied": (
        {"fixed": {"var(y1) class 1": 1.0}, "equal": [["mean(y2) class 2", "mean(y3) class 2"]]},
        SCORES | CHAIN,
    ),
    "partial_invariance": (
        {"invariant": ["y1", "y2"]},
        SCORES | CHAIN | {"mean(y3) class 1 wave 3": 3.0},
    ),
    "stayers": (
        {"stayers": True, "waves": 5, "transitions": "stationary"},
        SCORES | CHAIN | {"chain(stayers)": 0.4, "transition(1 to 1)": 0.5},
    ),
    "chains": (
        {"chains": 2, "waves": 7, "transitions": "stationary"},
        SCORES
        | {"initial(1)": 0.5, "chain(1)": 0.45}
        | {"transition(1 to 1) chain 1": 0.9, "transition(2 to 1) chain 1": 0.1}
        | {"transition(1 to 1) chain 2": 0.25, "transition(2 to 1) chain 2": 0.7},
    ),
    "second_order": (
        {"order": 2},
        SCORES | CHAIN | {"transition(1, * to 1)": 0.7, "transition(2, * to 1)": 0.3},
    ),
    "classes_by_wave": (
        {"classes": [2, 3], "waves": 2, "invariant": False},
        SCORES
        | {"mean(*) class 3": 4.0, "initial(1)": 0.6}
        | {"transition(* to 1)": 0.3, "transition(* to 2)": 0.3},
    ),
}
LINE = {"mean(intercept) class 1": 4.0, "mean(intercept) class 2": 0.0, "residual*": 0.5}
LINE |= {"var(intercept)": 1.0, "var(slope*)": 0.1, "cov(*)": 0.02}
SLOPES = {"mean(slope*) class 1": -0.3, "mean(slope*) class 2": 0.5}
CURVES = LINE | SLOPES | {"share(1)": 0.6}
GMM = {
    "own_times": ({"start_sd": 1.0, "time_sd": 0.2}, CURVES),
    "knots": ({"knots": [2.0], "residuals": "equal"}, CURVES | {"mean(slope2)": 0.0}),
    "latent_basis": (
        {"basis": "latent"},
        CURVES | {"mean(slope) class 2": 2.0, "loading(*)": 0.7, "loading(1)": 0.4},
    ),
    "fixed_slope": (
        {"random": ["intercept"], "class_residuals": True, "fixed": {"residual(0) class 1": 0.5}},
        {name: x for name, x in CURVES.items() if name not in ("var(slope*)", "cov(*)")},
    ),
    "growth_covariates": (
        {"factors_on": ["sex"], "classes_on": ["x"], "outcome_on": ["stress"]},
        LINE | SLOPES | {"mean(*) on *": 0.2, "outcome(*": -0.3, "share(2) on *": 0.6},
    ),
}


def study_of(name, n=1000):
    kind = "lta" if name in LTA else "gmm"
    model, values = (LTA | GMM)[name]
    shape = {"waves": 3, "indicators": 3} if kind == "lta" else {"times": [0, 1, 2, 3, 4]}
    model = {"classes": 2} | shape | model
    analysis = SEARCH | {key: value for key, value in model.items() if key not in SHAPES}
    analysis["classes_by_wave" if name == "classes_by_wave" else "classes"] = [model["classes"]]
    used = {key: each for key, each in COVARIATES.items() if f"'{key}'" in str(model)}
    population = {"n": n, "model": model, "values": values, "covariates": used, "attrition": 0.04}
    return {"kind": kind, "population": population, "analysis": analysis}
