# Office-Home under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_pacs
datasets:
  - {name: office_home, image_size: 224, official_splits: false, scored_on: target_80}
method_defaults:
  rdm: {penalty: {default: 5, uniform: [0.1, 10]}, variance_penalty: 0}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 66.5, irm: 64.3, groupdro: 66.0, mixup: 68.1, mldg: 66.8, coral: 68.7, mmd: 66.3,
      dann: 65.9, cdann: 65.8, mtl: 66.4, sagnet: 68.1, arm: 64.8, vrex: 66.4, rsc: 65.5}
