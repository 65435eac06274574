# WILDS's Amazon: the tenth percentile of unseen reviewers' accuracies. Needs a GPU and the extra `text`.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: amazon}
backbones:
  - distilbert/distilbert-base-uncased
methods:
  - {name: erm, label: ERM}
  - name: groupdro
    label: GroupDRO
    train: &by_domain {sampling: per_domain, batch_size: 4, domains_per_batch: 2}
  - {name: coral, label: CORAL, penalty: 1, train: *by_domain}
  - {name: irm, label: IRM, penalty: 1, train: *by_domain}
metrics: [accuracy]
headline_over: p10
train:
  epochs: 3
  optimizer: adamw
  lr: 1.0e-5
  weight_decay: 0.01
  schedule: linear
  sampling: pooled
  batch_size: 8
seeds: 3
