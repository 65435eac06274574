"""A driver that is killed, interrupted or doubled, and an output folder that lets it down."""

import contextlib
import os
import shutil
import signal

import pytest

from dgbench.harness import status

pytestmark = pytest.mark.ray

WITNESSES = {"methods": ["witness"], "stable_features": False}


def test_sigkill_and_ctrl_c_lose_nothing_and_leave_no_process(lab, assert_undisturbed):
    in_phase1, in_phase2 = "phase1-seed0-epoch3", "phase2-seed0-penalty2"
    lab.gates.close(in_phase1, in_phase2)
    killed = lab.run()
    lab.gates.reached(in_phase1, killed)
    assert "Another run is writing" in lab.run().ends(2).stderr
    assert "running" in set(status(lab.out).preparations["state"])
    assert killed.titled("ray::MatchActor")
    killed.process.kill()
    killed.ends(-signal.SIGKILL).loses("ray::Worker", "ray::MatchActor")

    lab.gates.open(in_phase1)
    interrupted = lab.run()
    lab.gates.reached(in_phase2, interrupted)
    interrupted.until(lab.records, "a trial is done")
    assert interrupted.titled("ray::Worker")
    os.killpg(interrupted.process.pid, signal.SIGINT)
    interrupted.ends(130).leaves_no_process()
    assert interrupted.stderr.endswith("Interrupted. The same command carries on from here.\n")
    assert "Traceback" not in interrupted.stderr
    assert set(status(lab.out).trials["state"]) == {"done", "pending"}
    finished = lab.records()

    lab.gates.open(in_phase2)
    lab.run().ends()
    assert_undisturbed(lab.out)
    records = lab.records()
    assert all(record in records for record in finished)
    phase1 = next(record for record in lab.records("preparation") if record.spec.seed == 0)
    assert phase1.resumed_at == [phase1.planned_steps * 3 // 8]
    stopped_at_gate = [r for r in records if r.spec.method.settings.get("penalty") == 2]
    assert [r.resumed_at for r in stopped_at_gate if r.spec.seed == 0] == [[2]]
    killed.leaves_no_process()  # Ray's agents try for a minute to report the death


def test_files_cut_short_are_named_and_made_again(lab, undisturbed, assert_undisturbed):
    shutil.copytree(undisturbed, lab.out)
    needy = next(record for record in lab.records() if record.spec.preparation)
    cut = [
        lab.out / "trials" / f"{needy.spec.id}.json",
        lab.out / "preparations" / f"{needy.spec.preparation.id}.safetensors",
    ]
    others = [record for record in lab.records() if record != needy]
    for file in cut:
        os.truncate(file, file.stat().st_size // 2)
    assert str(cut[0]) in lab.dgbench("status", lab.out).ends().stderr

    warnings = lab.run("--in-process").ends().stderr
    assert all(f"{file} is damaged" in warnings for file in cut)
    assert_undisturbed(lab.out)
    assert [record for record in lab.records() if record.spec != needy.spec] == others


def test_a_full_disk_is_named_and_harms_no_record(lab, small_disk, assert_undisturbed):
    out, gate = small_disk / "out", "phase2-seed0-penalty0.5"
    lab.gates.close(gate)
    driver = lab.run(out=out)
    lab.gates.reached(gate, driver)
    driver.until(lambda: lab.records(out=out), "a trial is done")
    finished = lab.records(out=out)

    with (small_disk / "filler").open("wb", buffering=0) as filler:

        def ended_on_a_full_disk():
            with contextlib.suppress(OSError):  # again and again, since the run frees blocks
                filler.write(bytes(2**21))
            return driver.process.poll() is not None

        ended_on_a_full_disk()
        lab.gates.open(gate)
        driver.until(ended_on_a_full_disk, "it gives up")
    driver.ends(1).leaves_no_process()
    assert f"Cannot write {out}/" in driver.stderr and "No space left" in driver.stderr
    assert "Traceback" not in driver.stderr
    assert status(out).damaged == [] and "failed" not in set(status(out).trials["state"])
    assert len(lab.gates.arrivals(gate)) == 1  # it was not tried again
    assert all(record in lab.records(out=out) for record in finished)

    (small_disk / "filler").unlink()
    lab.run("--in-process", out=out).ends()
    assert_undisturbed(out)


def test_a_folder_that_is_moved_stops_the_run_and_resumes_where_it_is(lab, cluster):
    study, moved = WITNESSES | {"seeds": 4}, lab.folder / "moved"
    lab.gates.close("witness")
    driver = cluster.run(lab, study=study)
    lab.gates.reached("witness", driver, times=2)
    lab.out.rename(moved)
    lab.gates.open("witness")
    assert driver.ends(1).stderr.count("was moved, deleted") == 1
    assert len(lab.gates.arrivals("witness")) == 2 and not lab.out.exists()
    lab.run("--in-process", study=study, out=moved).ends()
    assert [record.state for record in lab.records(out=moved)] == ["done"] * 4


def test_a_table_that_is_edited_stops_the_run_and_is_never_trained_on(lab, cluster):
    table = lab.folder / "table.csv"
    rows = [f"{row * 37 % 90}.5,{row % 2},{'abc'[row % 3]}" for row in range(90)]
    table.write_text(text := "\n".join(["x,label,domain", *rows]))
    datasets = [{"name": "slab", "examples": 64}, {"name": "table", "path": str(table)}]
    study = WITNESSES | {"seeds": 2, "datasets": datasets}
    lab.gates.close("witness")
    driver = cluster.run(lab, study=study)
    lab.gates.reached("witness", driver, times=2)
    table.write_text(text.replace(",1,", ",2,"))
    lab.gates.open("witness")
    assert driver.ends(1).stderr.count("has changed") == 1
    assert {(r.spec.dataset.name, r.state) for r in lab.records()} == {("slab", "done")}
