# The MatchDG paper's PACS table for ResNet-18, with its grid searched per target. Needs GPUs.
datasets:
  - name: pacs
    image_size: 224
    targets: each
    augment: {crop: 0.7, flip: true, jitter: 0.3, greyscale: 0.1}
backbones:
  - {name: resnet18.tv_in1k, label: ResNet-18, pretrained: true}
methods:
  - {name: erm, label: ERM}
  - {name: rsc, label: RSC}
  - name: randmatch
    label: RandMatch
    penalty: &penalties {grid: [0.01, 0.1, 0.5, 1, 5]}
  - name: matchdg
    label: MatchDG
    penalty: *penalties
    phase1: &phase1
      backbone: {name: resnet50.tv_in1k, pretrained: true}
      epochs: 50
      batch_size: 32
      lr: 0.01
      keep: best
  - name: matchdg
    label: MatchDG (assignment)  # our extension: the paper has no figure for it
    penalty: *penalties
    phase1:
      backbone: {name: resnet50.tv_in1k, pretrained: true}
      epochs: 50
      batch_size: 32
      lr: 0.01
      keep: best
      matcher: assignment
  - name: matchdg_hybrid
    label: MatchDG Hybrid
    penalty: *penalties
    phase1: *phase1
train:
  epochs: 50
  batch_size: 16
  weight_decay: 1e-3
  lr: {grid: [0.01, 0.001, 0.0005]}
seeds: 3
published:
  - source: Mahajan, Tople and Sharma (ICML 2021)
    figures: {ERM: 81.7, RSC: 85.2, RandMatch: 81.9, MatchDG: 83.2, MatchDG Hybrid: 84.4}
