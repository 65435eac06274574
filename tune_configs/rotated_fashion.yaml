# The MatchDG paper's Fashion-MNIST tables: ResNet-18 at 224 px, five and three sources. Needs GPUs.
datasets:
  - name: rotated_fashion
    label: Fashion-MNIST (5)
    sources: [15, 30, 45, 60, 75]
    targets: [0, 90]
    objects: 10000
    image_size: 224
    augment: {crop: 0.7, flip: true}
  - name: rotated_fashion
    label: Fashion-MNIST (3)
    sources: [30, 45, 60]
    targets: [0, 90]
    objects: 10000
    image_size: 224
    augment: {crop: 0.7, flip: true}
backbones: [{name: resnet18, pretrained: false}]
methods:
  - {name: erm, label: ERM, stable_features: {layer: logits}}  # the layer that the paper scored
  - {name: csd, label: CSD}
  - {name: randmatch, label: RandMatch, penalty: 0.1}
  - name: matchdg
    label: MatchDG
    penalty: 0.1
    phase1: {epochs: 50, batch_size: 64, keep: best}
  - name: matchdg
    label: MatchDG (assignment)  # our extension: the paper has no figure for it
    penalty: 0.1
    phase1: {epochs: 50, batch_size: 64, matcher: assignment}
  - name: matchdg
    label: MatchDG (PerfMatch)
    penalty: 0.1
    phase1: {epochs: 50, batch_size: 64, keep: best, start: perfect}
  - {name: perfmatch, label: PerfMatch, penalty: 0.1}
train: {epochs: 25, batch_size: 16, lr: 0.01}
seeds: 3
published:
  - source: &paper Mahajan, Tople and Sharma (ICML 2021)
    dataset: Fashion-MNIST (5)
    figures: {ERM: 77.9, RandMatch: 77.0, MatchDG: 80.9, PerfMatch: 81.6}
  - source: *paper
    dataset: Fashion-MNIST (3)
    figures: {ERM: 36.1, RandMatch: 38.4, MatchDG: 43.8, PerfMatch: 54.0}
  - source: *paper
    dataset: Fashion-MNIST (5)
    metric: overlap
    figures: {ERM: 2.1, MatchDG: 17.9, MatchDG (PerfMatch): 56.2}
  - source: *paper
    dataset: Fashion-MNIST (5)
    metric: top10_overlap
    figures: {ERM: 11.1, MatchDG: 43.1, MatchDG (PerfMatch): 87.2}
  - source: *paper
    dataset: Fashion-MNIST (5)
    metric: mean_rank
    figures: {ERM: 224.3, MatchDG: 89.0, MatchDG (PerfMatch): 7.3}
