# WILDS's FMoW: accuracy in the worst region, in later years. Needs a GPU.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: fmow, image_size: 224}
backbones:
  - {name: densenet121.tv_in1k, pretrained: true}
methods:
  - {name: erm, label: ERM}
  - name: groupdro
    label: GroupDRO
    train: &by_domain {sampling: per_domain, batch_size: 4, domains_per_batch: 8}
  - {name: coral, label: CORAL, penalty: 0.1, train: *by_domain}
  - {name: irm, label: IRM, penalty: 1, train: *by_domain}
metrics: [accuracy]
headline_over: worst
train:
  epochs: 60
  optimizer: adam
  lr: 1.0e-4
  weight_decay: 0
  schedule: linear
  sampling: pooled
  batch_size: 32
seeds: 3
