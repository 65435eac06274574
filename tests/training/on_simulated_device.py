"""Runs the GPU path on the simulated device, and prints what became of each case as JSON."""

import json
import sys
import traceback
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import simulated_device
import torch
from PIL import Image

from dgbench.harness import export, predict, run
from dgbench.harness.backbones.built_in import SmallCnn
from dgbench.harness.commands import run as running
from dgbench.harness.core import Backbone, register_method
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.registry import METHODS
from dgbench.harness.matching.bank import RepresentationBank
from dgbench.harness.planning import hardware
from dgbench.harness.results.store import Store
from dgbench.harness.testing.toy_task import small_clip
from dgbench.harness.training.assembly import build_loop
from dgbench.harness.training.callbacks.checkpoints import restore_checkpoint, save_checkpoint
from dgbench.harness.training.trial import new_record
from dgbench.methods.erm import ERM

FOLDER, ENCODER = map(Path, sys.argv[1:3])
AUGMENT = {"crop": 0.7, "flip": True, "jitter": 0.3, "greyscale": 0.1}
DIGITS = {"name": "rotated_digits", "objects": 40, "image_size": 8, "augment": AUGMENT}
TRAIN = {"steps": 4, "eval_every": 2, "batch_size": 8}


class Misplaced(ERM):
    """The planted fault: its class weights stay on the CPU."""

    def loss(self, batch):
        return torch.ones(self.task.n_classes)[batch.y].mean() * super().loss(batch)


class Waiting(ERM):
    """The other planted fault: it reads its loss back."""

    def loss(self, batch):
        loss = super().loss(batch)
        return loss / max(loss.item(), 1)


def check(name, method, data, **train):
    """Train, evaluate, resume, export and predict."""
    dataset, backbone, new_inputs = data
    entry = {"name": method}
    if "phase1" in METHODS[method].Settings.model_fields:
        entry["phase1"] = {"epochs": 2, "rematch_every": 1, "keep": "best"}
    study = {"datasets": [dataset], "backbones": [backbone], "methods": [entry]}
    resources = {"gpus": 1, "cpus": 1}  # or it takes more threads, and this device sums by them
    more = {"train": TRAIN | train, "resources": resources, "retries": 0, "diagnostics": True}
    more["search"] = {"samples": METHODS[method].needs(METHODS[method].Settings()).trials}
    store = Store(run(study | more, out=FOLDER / name, in_process=True).out)
    for role in ("preparation", "trial"):
        for record in (store.record(trial, role) for trial in store.ids(role)):
            assert record.state == "done", record.failure and record.failure.traceback
            assert record.cost.device == simulated_device.NAME

    def fresh_loop():
        job = Job(record.spec, gpus=1)
        loop = build_loop(job, new_record(job), store, RepresentationBank(simulated_device.NAME))
        is_streamed = name == "streamed" or loop.task.inputs.bytes_each is None
        assert simulated_device.is_there(loop.task.inputs.resident) != is_streamed
        if loop.task.kind != "text":  # transformers reads the attention mask back
            loop.method.step = simulated_device.never_waiting()(loop.method.step)
        return loop

    if record.planned_steps:
        list(islice((interrupted := fresh_loop()).run(), 3))
        save_checkpoint(store, interrupted)
        restore_checkpoint(store, resumed := fresh_loop())
        assert len(list(resumed.run())) == 1
        assert resumed.record.history == record.history

    if name == "streamed":
        assert Store(FOLDER / method).record(record.spec.id).history == record.history
    export(store.location, method=method, out=FOLDER / name / "model")
    assert len(predict(FOLDER / name / "model", new_inputs)) == len(new_inputs)


def cases(device):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"domain": list("abc") * 20, "label": [0, 1] * 30, "x": rng.random(60)})
    frame.assign(text=["good", "very bad"] * 30).to_csv(FOLDER / "data.csv", index=False)
    table = {"name": "table", "path": str(FOLDER / "data.csv"), "targets": "c"}
    rows = table | {"drop_columns": ["text"]}, "mlp", frame
    pictures = [Image.new("L", (8, 8))]
    images = DIGITS, {"name": "small_cnn", "dropout": 0.1}, pictures
    trunk = SmallCnn(Backbone(name="small_cnn")).build([1, 8, 8]).module
    safetensors.torch.save_model(trunk, weights := str(FOLDER / "weights.safetensors"))
    pretrained = DIGITS, images[1] | {"weights": weights}, pictures
    named = DIGITS | {"class_names": dict(enumerate("abcdefghij"))}
    clip = named, small_clip(FOLDER / "clip") | {"frozen": True}, pictures
    for name in METHODS.names():
        needs = METHODS[name].needs(METHODS[name].Settings())
        data = pretrained if needs.pretrained else images if "images" in needs.inputs else rows
        if METHODS[name].train_keys(METHODS[name].Settings()).get("head"):
            data = clip
        words = table | {"text_columns": "text"}, "mlp", frame.assign(text="good")
        yield name, name, words if needs.inputs == ("text",) else data, {}

    for name, fault in (("misplaced", Misplaced), ("waiting", Waiting)):
        register_method(name)(fault)
        yield name, name, rows, {}
    yield "regression", "irm", (rows[0] | {"task": "regression"}, *rows[1:]), {"optimizer": "adam"}
    yield "text", "mixup", (table | {"name": "text"}, str(ENCODER), ["good"]), {}
    frozen = DIGITS, {"name": "small_cnn", "frozen": True, "views": 1}, pictures
    yield "frozen", "matchdg_hybrid", frozen, {}
    yield "few-domains", "dann", images, {"domains_per_batch": 2, "weight_averaging": True}
    yield "pooled", "groupdro", images, {"sampling": "pooled", "head_first": 0.5, "warmup": 0.5}
    device.free_bytes = 0
    yield "streamed", "erm", images, {}


if __name__ == "__main__":
    outcomes = {}
    torch.inference_mode = torch.no_grad  # under which a tensor subclass can have views
    hardware.usable_gpus = lambda: 1
    hardware.gpus_have_bfloat16 = lambda: False
    running.write_outputs = lambda *_: None
    for name, method, data, train in cases(simulated_device.install()):
        try:
            outcomes[name] = check(name, method, data, **train)
        except Exception:
            outcomes[name] = traceback.format_exc()
    print(json.dumps(outcomes))
