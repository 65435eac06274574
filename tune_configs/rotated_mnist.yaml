# The MatchDG paper's Rotated MNIST tables: ResNet-18 at 224 px, five and three sources. Needs GPUs.
datasets:
  - name: rotated_mnist
    label: Rotated MNIST (5)
    sources: [15, 30, 45, 60, 75]
    targets: [0, 90]
    objects: 2000
    image_size: 224
  - name: rotated_mnist
    label: Rotated MNIST (3)
    sources: [30, 45, 60]
    targets: [0, 90]
    objects: 2000
    image_size: 224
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
    dataset: Rotated MNIST (5)
    figures: {ERM: 93.0, RandMatch: 93.4, MatchDG: 95.1, PerfMatch: 96.0}
  - source: *paper
    dataset: Rotated MNIST (3)
    figures: {ERM: 76.2, RandMatch: 78.3, MatchDG: 83.6, PerfMatch: 89.7}
  - source: *paper
    dataset: Rotated MNIST (5)
    metric: overlap
    figures: {ERM: 15.8, MatchDG: 28.9, MatchDG (PerfMatch): 47.4}
  - source: *paper
    dataset: Rotated MNIST (5)
    metric: top10_overlap
    figures: {ERM: 48.8, MatchDG: 64.2, MatchDG (PerfMatch): 83.8}
  - source: *paper
    dataset: Rotated MNIST (5)
    metric: mean_rank
    figures: {ERM: 27.4, MatchDG: 18.6, MatchDG (PerfMatch): 6.2}
