# All of PACS on frozen DINOv2 features, with each method's default settings.
# It needs no GPU, but the extra `text`, for transformers. docs/results.md has its figures.
datasets:
  - name: pacs
    image_size: 224
    targets: each
backbones:
  - {name: facebook/dinov2-small, label: DINOv2-S, frozen: true, width: 256, depth: 1}
methods:
  - {name: erm, label: ERM}
  - {name: coral, label: CORAL}
  - {name: groupdro, label: GroupDRO}
  - {name: randmatch, label: RandMatch}
  - {name: matchdg, label: MatchDG, phase1: {epochs: 20, optimizer: adam}}
  - name: matchdg
    label: MatchDG (assignment)
    phase1: {epochs: 20, optimizer: adam, matcher: assignment}
  - {name: linear, label: Linear}
train: {steps: 500, eval_every: 50, batch_size: 32, optimizer: adam}
search: {samples: 1}  # more tunes every method, for each target and seed
seeds: 3
