from dgbench.harness.commands.in_process import run_specs
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import History, TrialRecord
from dgbench.harness.results.store import Store


def test_a_given_spec_runs_after_its_preparation_and_only_once(train, slab, records, tmp_path):
    (planned,) = records(train(slab(methods=[{"name": "matchdg", "phase1": {"epochs": 1}}])))
    store = Store(tmp_path / "elsewhere")
    (first,) = run_specs([Job(planned.spec)], store)
    assert (first.history, first.digests) == (planned.history, planned.digests)
    assert run_specs([Job(planned.spec)], store) == [first]
    store.drop_weights(first)
    assert run_specs([Job(planned.spec)], store)[0].digests == planned.digests


def test_a_trial_that_diverges_in_its_last_stage_has_no_score():
    history = History(step=[5, 10], score=[60, 70], choosable_from=2)
    record = TrialRecord.model_construct(state="diverged", planned_steps=10, history=history)
    outcome = Job(spec=None).outcome(record)
    assert (outcome.state, outcome.score) == ("diverged", None)


def test_rungs_are_shares_of_the_steps_past_the_warm_up():
    history = History(step=list(range(10, 101, 10)), score=[99, 99, 99, 99, 1, 3, 2, 5, 4, 6])
    record = TrialRecord.model_construct(
        state="done", planned_steps=100, steps_before_penalty=40, history=history
    )
    assert Job(spec=None, rungs=(1 / 9, 1 / 2)).outcome(record).rung_scores == {0: 1, 1: 3}
