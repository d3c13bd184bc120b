import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_study import TOY, toy

from latentcube.conditions.design import BUILT_IN, read_design, select
from latentcube.conditions.populations.lta import LtaPopulation
from latentcube.conditions.seeds import generators
from latentcube.models.lta.estimator import entropy_at
from latentcube.pipeline.kind import find_kind
from latentcube.pipeline.study import load_study

LTA = (BUILT_IN / "lta.toml").read_text()


def conditions(name, **where):
    return select(read_design(name).cross(find_kind("lta").tables), where)


def streams(**changes):
    return [each.stream for each in load_study(toy(**changes), kind=TOY).conditions]


def test_the_built_in_studies_have_the_papers_conditions():
    assert len(conditions("lta")) == 30
    robustness = conditions("lta-robustness")
    assert len(robustness) == 21
    for each in robustness:
        true = len(each.population.means)
        assert each.analysis.classes == [true - 1, true, true + 1]


def test_short_scenarios_see_the_standard_data():
    setting = {"n": 200, "entropy": 0.73, "attrition": 0.1}
    (standard,) = conditions("lta", **setting)
    shared = [c for c in conditions("lta-robustness", **setting) if c.stream == standard.stream]
    assert [each.factors["scenario"] for each in shared] == ["one_wave", "two_waves"]
    assert read_design("lta").seed == read_design("lta-robustness").seed


def test_only_values_that_shape_the_data_enter_the_stream():
    small, small_again, large, _ = streams()
    assert small == small_again != large
    assert streams(name="other", factors={"n": [9, 4]}) == [large, small]
    assert streams(factors={}, population={"n": 4}) == [small]
    assert streams(factors={"mu": [0], "n": [4]}) == [small]
    assert streams(factors={"mu": [1], "n": [4]}) == streams(factors={"n": [4], "mu": [1.0]})
    assert streams(factors={"size": {"few": {"n": 4}}}) == [small]


def test_streams_are_those_of_earlier_releases():
    """Otherwise a resumed cube would mix two sets of data."""
    (condition,) = conditions("lta", n=50, entropy=0.73, attrition=0)
    assert condition.stream == 133018022139728616
    assert [rng.integers(10**9) for rng in generators(1, condition.stream, 7)] == [
        716776238,
        594414185,
    ]


def test_data_follow_the_population():
    (condition,) = conditions("lta", n=1000, entropy=0.73, attrition=0.1)
    population = LtaPopulation(**condition.population.model_dump() | {"n": 100_000})
    y, paths = population.draw(np.random.default_rng(1))
    assert_array_equal(np.isnan(y).mean(axis=0), [[0] * 3, [0.1] * 3, [0.2] * 3])
    assert_allclose(np.bincount(paths[:, 0]) / 100_000, population.initial, atol=0.006)
    for wave, matrix in enumerate(population.transitions):
        counts = np.zeros((4, 4))
        np.add.at(counts, (paths[:, wave], paths[:, wave + 1]), 1)
        assert_allclose(counts / counts.sum(axis=1, keepdims=True), matrix, atol=0.015)
    for k in range(4):
        assert_allclose(np.nanmean(y[paths == k], axis=0), population.means[k], atol=0.2)
        assert_allclose(np.nanstd(y[paths == k], axis=0), population.sds[k], rtol=0.02)


@pytest.mark.parametrize("entropy", [0.73, 0.87])
def test_calibration_holds_in_a_fresh_sample(entropy):
    (condition,) = conditions("lta", n=1000, entropy=entropy, attrition=0)
    p = LtaPopulation(**condition.population.model_dump() | {"n": 300_000})
    y, _ = p.draw(np.random.default_rng(2))
    found = entropy_at(y, *map(np.array, (p.means, p.sds**2, p.initial, p.transitions)))
    assert found == pytest.approx(entropy, abs=0.003)


def test_fixed_sds_are_used_as_given():
    population = LtaPopulation(n=9, means=[[0], [1]], initial=[0.5, 0.5], sd=[[2], [3]])
    assert_array_equal(population.sds, [[2], [3]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("starts = 400", "strats = 400", "analysis.strats is not a known key. Did you mean starts"),
        ("starts = 400", "starts = true", "analysis.starts is True"),
        ("classes = [3, 4, 5]", "classes = [3, 4, 21]", "21"),
        ("starts = 400", "waves = 4", "analysis.waves is 4"),
        ("attrition = [", "atrition = [", "Did you mean attrition"),
        ("attrition = [", "transitions = [", "key of both tables"),
        ("n = [50, 100,", "n = [50, 50,", "occurs twice"),
        ("n = [50, 100,", "n = [1.000, 100,", "population.n is 1.0"),
        ("n = [50, 100,", "n = [9000000000, 100,", "n is 9,000,000,000"),
        ("[0.0, 0.1]", "0.1", "factors.attrition is 0.1"),
        ("[0.0, 0.1]", "[0.5]", "leaves nobody"),
        ("[0.73, 0.82, 0.87]", "[73]", "population.entropy is 73"),
        ("[0.73, 0.82, 0.87]", "[0.05]", "come no closer"),
        ("[0.25, 0.10,", "[0.35, 0.10,", "transitions[0][0] sums to 1.1"),
        ("[62, 45, 40]", "[62, 45]", "means must have 4 rows of 3"),
        ("[62, 45, 40]", "[62, nan, 40]", "population.means[1][1] is nan"),
        ('kind = "lta"', 'kind = "LTA"', "Did you mean lta"),
        ('kind = "lta"', "", "kind is missing"),
        ("[factors]", "[factors]\nanalysis.strats = [9]", "analysis.strats is not a known key"),
        ("starts = 400", "conditions = [{ n = 9 }]", "conditions stands under [analysis]"),
        ("seed = 1", "seed =\N{NO-BREAK SPACE}1", r"(at line 3, column 7): 'seed =\xa01'"),
    ],
)
def test_errors_name_the_key(tmp_path, old, new, message):
    assert old in LTA
    (path := tmp_path / "mine.toml").write_text(LTA.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=rf"mine\.toml: .*{re.escape(message)}"):
        load_study(path)


def test_a_key_with_its_table_needs_no_quotes(tmp_path):
    text = """kind = "k"
        conditions = [{ "population.mu" = 1 }]
        [factors]
        "analysis.shrink" = [0.5, 1]
        size = { few = { "population.n" = 4 } }"""
    (tmp_path / "quoted.toml").write_text(text)
    (tmp_path / "bare.toml").write_text(re.sub(r'"(\w+\.\w+)"', r"\1", text))
    quoted, bare = (load_study(tmp_path / f"{n}.toml", kind=TOY) for n in ("quoted", "bare"))
    assert bare.conditions == quoted.conditions and bare.conditions[0].analysis.shrink == 0.5


def test_a_file_from_windows_reads_the_same(tmp_path):
    (path := tmp_path / "lta.toml").write_text(LTA, encoding="utf-8-sig", newline="\r\n")
    assert read_design(path) == read_design("lta")


def test_filters_take_text_and_refuse_what_is_absent():
    assert len(conditions("lta", n=["200", " 500"], entropy=".73", attrition=np.array([0]))) == 2
    with pytest.raises(ValueError, match=r"no level 300\. Its levels are 50, 100"):
        conditions("lta", n=[200, 300])
    with pytest.raises(ValueError, match=r"no factor N\. Did you mean n"):
        conditions("lta", N=200)


def test_too_many_conditions_are_refused_before_they_are_listed():
    with pytest.raises(ValueError, match="1,000,000,000 conditions"):
        streams(factors={name: list(range(1000)) for name in ("n", "mu", "shrink")})


@pytest.mark.parametrize("name", ["done", "accuracy"])
def test_a_variable_may_not_take_the_name_of_a_standard_one(name):
    kind = replace(TOY, variables={**TOY.variables, name: TOY.variables["first"]})
    with pytest.raises(ValueError, match=f"already has a {name}"):
        load_study(toy(), kind=kind)
