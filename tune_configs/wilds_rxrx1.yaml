# WILDS's RxRx1: accuracy in unseen experiments. Needs a GPU.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: rxrx1, image_size: 256, augment: {flip: true}}
backbones:
  - {name: resnet50.tv_in1k, pretrained: true}
methods:
  - {name: erm, label: ERM}
  - name: groupdro
    label: GroupDRO
    train: &by_domain {sampling: per_domain, batch_size: 8, domains_per_batch: 9}
  - {name: coral, label: CORAL, penalty: 0.1, train: *by_domain}
  - {name: irm, label: IRM, penalty: 1, train: *by_domain}
metrics: [accuracy]
headline_over: pooled
train:
  epochs: 90
  optimizer: adam
  lr: 0.001
  weight_decay: 1.0e-5
  schedule: cosine
  warmup: 0.107
  sampling: pooled
  batch_size: 72
seeds: 3
