# WILDS's CivilComments: accuracy in the worst of 16 groups. Needs a GPU and the extra `text`.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: civilcomments}
backbones:
  - distilbert/distilbert-base-uncased
methods:
  - {name: erm, label: ERM}
  - {name: erm, label: Reweighted, train: {sampling: class_balanced}}
  - {name: groupdro, label: GroupDRO, groups: domain_and_label, train: {sampling: group_balanced}}
metrics: [worst_group_accuracy]
headline_over: worst
train:
  epochs: 5
  optimizer: adamw
  lr: 1.0e-5
  weight_decay: 0.01
  schedule: linear
  sampling: pooled
  batch_size: 16
seeds: 5
