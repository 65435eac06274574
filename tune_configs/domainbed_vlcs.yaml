# VLCS under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_pacs
datasets:
  - {name: vlcs, image_size: 224, official_splits: false, scored_on: target_80}
method_defaults:
  rdm: {penalty: {default: 5, uniform: [0.1, 10]}}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 77.5, irm: 78.5, groupdro: 76.7, mixup: 77.4, mldg: 77.2, coral: 78.8, mmd: 77.5,
      dann: 78.6, cdann: 77.5, mtl: 77.2, sagnet: 77.8, arm: 77.6, vrex: 78.3, rsc: 77.1}
