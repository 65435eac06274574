# Colored MNIST under DomainBed's published protocol. Needs GPUs. See docs/guides/domainbed.md.
extends: domainbed_rotated_mnist
datasets:
  - {name: domainbed_colored_mnist, scored_on: target_80}
published:
  - source: DomainBed's results at 7df6f06, by source validation
    figures: {
      erm: 51.5, irm: 52.0, groupdro: 52.1, mixup: 52.1, mldg: 51.5, coral: 51.5, mmd: 51.5,
      dann: 51.5, cdann: 51.7, mtl: 51.4, sagnet: 51.7, arm: 56.2, vrex: 51.8, rsc: 51.7}
