# All of PACS on frozen SigLIP, with heads that start from the classes' names.
# It needs no GPU, but the extra `text`. On a CPU with bf16, `--set train.precision=bfloat16`
# computes the features a third faster. docs/results.md has its figures.
datasets:
  - name: pacs
    image_size: 224
    targets: each
backbones:
  - {name: google/siglip-base-patch16-224, label: SigLIP-B/16, frozen: true}
methods:
  - {name: zero_shot, label: Zero-shot}
  - {name: linear, label: Linear}
  - {name: erm, label: ERM}
  - {name: erm, label: ERM (random head), train: {head: random}}
  - {name: wise_ft, label: WiSE-FT}
  - {name: coral, label: CORAL}
  - {name: groupdro, label: GroupDRO}
  - {name: swad, label: SWAD}
train: {head: text, steps: 250, eval_every: 50, batch_size: 32, optimizer: adam}
search: {samples: 2}  # the defaults, and one draw
seeds: 3
