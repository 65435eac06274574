# WILDS's iWildCam: macro F1 at unseen camera traps. Needs a GPU.
# docs/reference/datasets.md says how it differs from WILDS's own recipe.
datasets:
  - {name: iwildcam, image_size: 448}
backbones:
  - {name: resnet50.tv_in1k, pretrained: true}
methods:
  - {name: erm, label: ERM}
  - name: groupdro
    label: GroupDRO
    train: &by_domain {sampling: per_domain, batch_size: 8, domains_per_batch: 2}
  - {name: coral, label: CORAL, penalty: 10, train: *by_domain}
  - {name: irm, label: IRM, penalty: 1, train: *by_domain}
metrics: [present_macro_f1, accuracy]
headline_over: pooled
train:
  epochs: 12
  optimizer: adam
  lr: 3.0e-5
  weight_decay: 0
  sampling: pooled
  batch_size: 16
seeds: 3
