# DomainNet under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_pacs
datasets:
  - {name: domainnet, image_size: 224, official_splits: false, scored_on: target_80}
train:
  eval_every: 1000
  batch_size: {default: 32, lograndint: [8, 32]}
method_defaults:
  rdm:
    penalty: {default: 0.5, uniform: [0.1, 1]}
    variance_penalty: 0
    warmup: {default: 0.48, uniform: [0.3, 0.6]}
    train: {batch_size: {default: 40, randint: [30, 60]}}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 40.9, irm: 33.9, groupdro: 33.3, mixup: 39.2, mldg: 41.2, coral: 41.5, mmd: 23.4,
      dann: 38.3, cdann: 38.3, mtl: 40.6, sagnet: 40.3, arm: 35.5, vrex: 33.6, rsc: 38.9}
