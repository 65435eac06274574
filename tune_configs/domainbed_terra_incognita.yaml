# Terra Incognita under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_pacs
datasets:
  - {name: terra_incognita, image_size: 224, official_splits: false, scored_on: target_80}
method_defaults:
  rdm: {variance_penalty: 0, train: {batch_size: {default: 40, randint: [30, 60]}}}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 46.1, irm: 47.6, groupdro: 43.2, mixup: 47.9, mldg: 47.7, coral: 47.6, mmd: 42.2,
      dann: 46.7, cdann: 45.8, mtl: 45.6, sagnet: 48.6, arm: 45.5, vrex: 46.4, rsc: 46.6}
