"""Forward targets are trained on the past alone, and validated on its end."""

import json

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, export, report, trials
from dgbench.harness.config.reading import read_study
from dgbench.harness.data.loading import forget_examples, load_examples
from dgbench.harness.data.splits import make_split
from dgbench.harness.data.timeline import in_time_order
from dgbench.harness.planning.scenarios import load_scenarios
from dgbench.harness.reporting.report import read_reports
from dgbench.harness.reporting.sections import named_figures

MONTHS = ["Sep 2019", "Oct 2019", "Nov 2019", "Dec 2019", "Jan 2020", "Feb 2020"]


@pytest.fixture
def study(tmp_path):
    """`study(times, **keys)` has 60 rows at each time, in no order."""

    def write(times=MONTHS, **keys):
        rng = np.random.default_rng(0)
        table = pd.DataFrame({"domain": rng.permutation(np.repeat(times, 60))})
        table["x"] = rng.normal(size=len(table))
        table["label"] = table["x"] + rng.normal(size=len(table)) > 0
        table.to_csv(tmp_path / "t.csv", index=False)
        forget_examples()
        dataset = {"name": "table", "path": tmp_path / "t.csv", "targets": {"forward": 3}, **keys}
        return {"datasets": dataset, "backbones": "mlp", "methods": "erm", "train": {"steps": 2}}

    return write


def domains_by_part(scenario, **options):
    table = load_examples(scenario.dataset, 0).table
    split = make_split(table, scenario.dataset, 0, **options)
    parts = {"train": split.train, **split.parts}
    return {part: set(table["domain"][rows]) for part, rows in parts.items()}


@pytest.mark.parametrize(
    "names",
    [
        ["-10", "-2", "0.5", "0.75", "9", "10"],
        MONTHS,
        ["31/12/2019", "02/01/2020", "01/02/2020"],
        ["2019-12", "2020-2", "2020-10"],
        ["Q3 2019", "Q4 2019", "Q1 2020"],
        ["2019-Q4", "2020-Q1", "2020-Q2"],
        ["1998-99", "1999-00", "2000-01"],
        ["wave 9", "wave 10", "Wave 11"],
    ],
)
def test_names_are_put_in_their_true_order(names):
    assert in_time_order(sorted(names)) == in_time_order(names[::-1]) == names


@pytest.mark.parametrize(
    "names",
    [["Dec", "Jan"], ["Fall 2019", "Spring 2020"], ["2020.1", "2020.10"], ["Q1 FY20", "Q4 FY19"]],
)
def test_an_order_in_doubt_is_refused(names):
    with pytest.raises(InputError, match="order in time"):
        in_time_order(names)


def test_each_target_has_the_past_as_sources_and_its_end_to_validate(study):
    scenarios, _ = load_scenarios(read_study(study()))
    assert [scenario.targets for scenario in scenarios] == [[name] for name in MONTHS[3:]]
    for past, scenario, latest in zip((3, 4, 5), scenarios, (1, 1, 2), strict=True):
        found = domains_by_part(scenario)
        assert found["train"] == set(MONTHS[:past])
        assert found["validation"] == set(MONTHS[past - latest : past])

    found = domains_by_part(scenarios[0], left_out="Nov 2019")
    assert (found["train"], found["validation"]) == (set(MONTHS[:2]), {"Oct 2019"})
    found = domains_by_part(scenarios[0], refit=True)
    assert (found["train"], found["validation"]) == (set(MONTHS), set(MONTHS[-2:]))


@pytest.mark.parametrize(
    ("period", "times", "names"),
    [
        ("year", ["2019-12-31", "2020-01-01 08:00", "2020-03-31"], ["2019", "2020"]),
        ("year", [2019, 2020], ["2019", "2020"]),
        ("quarter", ["31.12.2019", "1.1.2020", "31.3.2020"], ["2019-Q4", "2020-Q1"]),
        ("month", [19691231, 19700101, 19700131], ["1969-12", "1970-01"]),
    ],
)
def test_a_period_makes_domains_of_dates(study, period, times, names):
    [scenario], _ = load_scenarios(read_study(study(times, period=period, targets={"forward": 1})))
    assert scenario.sources + scenario.targets == names


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"targets": {"forward": 6}}, "`forward: 5` or less"),
        ({"targets": {"forward": 0}}, "'targets.forward' is 0"),
        ({"targets": {"folds": 1}}, "'targets.folds' is 1"),
        ({"targets": {"forward": 2, "folds": 2}}, "not both"),
        ({"validation_domains": ["Jan 2020"]}, "'Jan 2020' cannot validate"),
        ({"times": ["north", "south", "west", "east"]}, "order in time"),
        ({"times": ["north", "south"], "period": "year"}, "needs dates"),
        ({"times": ["01/02/2020", "02/01/2020"], "targets": {"forward": 1}}, "date_order"),
    ],
)
def test_what_has_no_past_or_no_order_is_refused(study, keys, message):
    with pytest.raises(InputError, match=message):
        load_scenarios(read_study(study(**keys)))


def test_the_report_follows_time_and_a_refit_takes_all_of_it(study, train, tmp_path):
    train(study() | {"seeds": [1]})
    store = train(study())
    rows = report(store.location).query("metric == 'accuracy'")[:3]
    assert list(rows["domain"]) == MONTHS[3:] and set(rows["n"]) == {2}
    figures = named_figures(read_reports([store.location])[0])
    [points] = (figure["data"]["values"] for name, figure in figures.items() if "over-time" in name)
    assert [(point["x"], point["y"]) for point in points] == [
        *zip(MONTHS[3:], rows["mean"], strict=True)
    ]

    export(store.location, method="erm", target="Dec 2019", refit=True, out=tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["origin"]["sources"] == MONTHS


def test_leave_one_out_trains_on_nothing_later_than_what_it_leaves_out(study, train):
    folder = train(study() | {"selection": ["leave-one-out"], "seeds": 1}).location
    assert sorted(trials(folder)["left_out"].dropna(), key=MONTHS.index) == MONTHS[2:5]
    assert report(folder).query("metric == 'accuracy'")["mean"].notna().all()
