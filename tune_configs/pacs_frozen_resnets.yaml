# The MatchDG paper's PACS rows on two frozen ResNets at 224 px, for a CPU. One layer trains.
# The Hybrid is left out, as it needs augmented images.
datasets:
  - {name: pacs, image_size: 224, targets: each}
backbones:
  - {name: resnet18.tv_in1k, label: ResNet-18, frozen: true, width: 256}
  - {name: resnet50.tv_in1k, label: ResNet-50, frozen: true, width: 256}
methods:
  - {name: erm, label: ERM}
  - {name: rsc, label: RSC}
  - {name: randmatch, label: RandMatch}
  - {name: matchdg, label: MatchDG, phase1: {epochs: 6, rematch_every: 2, optimizer: adam}}
  - name: matchdg
    label: MatchDG (assignment)  # our extension: the paper has no figure for it
    phase1: {epochs: 6, rematch_every: 2, optimizer: adam, matcher: assignment}
train: {steps: 300, eval_every: 50, batch_size: 32, optimizer: adam}
seeds: 3
published:
  - source: &paper Mahajan, Tople and Sharma (ICML 2021), fine-tuned
    backbone: ResNet-18
    figures: {ERM: 81.7, RSC: 85.2, RandMatch: 81.9, MatchDG: 83.2}
  - source: *paper
    backbone: ResNet-50
    figures: {ERM: 85.7, RSC: 87.8, RandMatch: 85.5, MatchDG: 86.1}
