# Rotated MNIST under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_pacs
datasets:
  - {name: domainbed_rotated_mnist, scored_on: target_80}
backbones: [mnist_cnn]
train:
  eval_every: 100
  lr: &rate {default: 0.001, loguniform: [3.162e-5, 3.162e-3]}
  weight_decay: 0
  batch_size: &batch {default: 64, lograndint: [8, 512]}
  freeze_batch_norm: false
method_defaults:
  rdm: {penalty: {default: 5, uniform: [0.1, 10]}, train: {batch_size: *batch}}
  dann: {adversary_lr: *rate}
  cdann: {adversary_lr: *rate}
  arm: {train: {batch_size: *batch}}
  urm: {adversary_lr: {default: 0.001, loguniform: [3.162e-6, 3.162e-4]}}
  adrmx: {train: {lr: {default: 0.003, choice: [0.0005, 0.001, 0.002, 0.003]}}}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 98.0, irm: 97.7, groupdro: 98.0, mixup: 98.0, mldg: 97.9, coral: 98.0, mmd: 97.9,
      dann: 97.8, cdann: 97.9, mtl: 97.9, sagnet: 98.0, arm: 98.2, vrex: 97.9, rsc: 97.6}
