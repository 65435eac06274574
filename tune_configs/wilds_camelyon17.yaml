# WILDS's Camelyon17: accuracy at an unseen hospital. Needs a GPU.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: camelyon17, image_size: 96}
backbones:
  - {name: densenet121, pretrained: false}
methods:
  - {name: erm, label: ERM}
  - name: groupdro
    label: GroupDRO
    train: &by_domain {sampling: per_domain, batch_size: 16, domains_per_batch: 2}
  - {name: coral, label: CORAL, penalty: 0.1, train: *by_domain}
  - {name: irm, label: IRM, penalty: 1, train: *by_domain}
metrics: [accuracy]
headline_over: pooled
train:
  epochs: 10
  optimizer: sgd
  lr: 0.001
  weight_decay: 0.01
  sampling: pooled
  batch_size: 32
seeds: 10
