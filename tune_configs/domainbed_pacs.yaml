# PACS under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
datasets:
  - {name: pacs, image_size: 224, official_splits: false, scored_on: target_80}
backbones:
  - name: resnet50.tv_in1k
    label: ResNet-50
    pretrained: true
    dropout: {default: 0, choice: [0, 0.1, 0.5]}
methods: all
train:
  steps: 5001
  eval_every: 300
  optimizer: adam
  lr: &rate {default: 5.0e-5, loguniform: [1.0e-5, 3.162e-4]}
  weight_decay: &decay {default: 0, loguniform: [1.0e-6, 1.0e-2]}
  batch_size: {default: 32, lograndint: [8, 46]}
  freeze_batch_norm: true
  precision: float32
search: {samples: 20} # the defaults, and 19 draws
selection: [source-val, oracle]
seeds: 3
# DomainBed's forms, defaults and ranges, where ours are others. Warm-ups are shares of the steps.
method_defaults:
  irm: &irm
    estimator: halves
    penalty: &weight {default: 100, loguniform: [0.1, 1.0e+5]}
    warmup: &warmup {default: 0.0999, loguniform: [0.0002, 0.999]}
  vrex: {penalty: {default: 10, loguniform: [0.1, 1.0e+5]}, warmup: *warmup}
  ib_erm: &ib_erm {bottleneck: *weight, bottleneck_warmup: *warmup}
  ib_irm: {<<: [*irm, *ib_erm]}
  fishr: {warmup: {default: 0.3, uniform: [0, 0.99]}}
  iga: {penalty: {default: 1000, loguniform: [10, 1.0e+5]}}
  cad: &cad {penalty: {default: 0.1, choice: [0.0001, 0.001, 0.01, 0.1, 1, 10, 100]}}
  condcad: *cad
  eqrm:
    late_lr: {default: 1.0e-6, loguniform: [1.0e-7, 1.0e-5]}
    late_lr_share: 0.02 # fixed so that it is not searched, as late_lr replaces it
  rdm:
    penalty: {default: 5, uniform: [1, 10]}
    late_lr: {default: 1.5e-5, uniform: [8.0e-6, 2.0e-5]}
    late_lr_share: 0.3
    train: {batch_size: {default: 88, randint: [70, 100]}}
  dann: &dann
    game: domainbed
    penalty: {default: 1, loguniform: [0.01, 100]}
    gradient_penalty: {default: 0, loguniform: [0.01, 10]}
    beta1: {default: 0.5, choice: [0, 0.5]}
    adversary_steps: {default: 1, lograndint: [1, 8]}
    adversary_width: {default: 256, lograndint: [64, 1024]}
    adversary_depth: {default: 2, choice: [2, 3, 4]}
    adversary_dropout: {default: 0, choice: [0, 0.1, 0.5]}
    adversary_lr: *rate
    adversary_weight_decay: *decay
  cdann: *dann
  trm: {warmup: {default: 0.04, loguniform: [0.0002, 0.999]}}
  arm: {train: {batch_size: 8}}
  urm: {adversary_lr: {default: 5.0e-5, loguniform: [1.0e-6, 3.162e-5]}}
  adrmx:
    train: {lr: {default: 3.0e-5, choice: [2.0e-5, 3.0e-5, 4.0e-5, 5.0e-5]}, weight_decay: 0}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 85.5, irm: 83.5, groupdro: 84.4, mixup: 84.6, mldg: 84.9, coral: 86.2, mmd: 84.6,
      dann: 83.6, cdann: 82.6, mtl: 84.6, sagnet: 86.3, arm: 85.1, vrex: 84.9, rsc: 85.2}
