# The MatchDG paper's Rotated MNIST tables on two ResNets, shrunk for a CPU: 32 px, half the objects
# and fewer epochs. So the networks start from ImageNet's weights, and the rate decays.
datasets:
  - name: rotated_mnist
    label: Rotated MNIST (3)
    sources: [30, 45, 60]
    targets: [0, 90]
    objects: 1000
    image_size: 32
backbones:
  - {name: resnet18.tv_in1k, label: ResNet-18}
  - {name: resnet50.tv_in1k, label: ResNet-50}
methods:
  - {name: erm, label: ERM, stable_features: {layer: logits}}  # the layer that the paper scored
  - {name: randmatch, label: RandMatch}
  - {name: matchdg, label: MatchDG, phase1: {epochs: 10, rematch_every: 2, lr: 0.01}}
  - name: matchdg
    label: MatchDG (assignment)  # our extension: the paper has no figure for it
    phase1: {epochs: 10, rematch_every: 2, lr: 0.01, matcher: assignment}
  - {name: perfmatch, label: PerfMatch}
train: {epochs: 6, eval_every: 1, batch_size: 32, lr: 0.01, schedule: cosine}
seeds: 3
keep_weights: none
published:
  - source: Mahajan, Tople and Sharma (ICML 2021), at 224 px on 2,000 objects
    backbone: ResNet-18
    figures: {ERM: 76.2, RandMatch: 78.3, MatchDG: 83.6, PerfMatch: 89.7}
  - source: &paper Mahajan, Tople and Sharma (ICML 2021), among 200 candidates
    backbone: ResNet-18
    metric: overlap
    figures: {ERM: 15.8, MatchDG: 28.9}
  - source: *paper
    backbone: ResNet-18
    metric: top10_overlap
    figures: {ERM: 48.8, MatchDG: 64.2}
  - source: *paper
    backbone: ResNet-18
    metric: mean_rank
    figures: {ERM: 27.4, MatchDG: 18.6}
