# Every method on all of PACS, on frozen DINOv2 features. Its ERM trials are those of pacs_dinov2.
# It needs no GPU, but the extra `text`, for transformers.
extends: pacs_dinov2
methods:
  - all
  - {name: matchdg, phase1: {epochs: 20, optimizer: adam}}
  - {name: boosted_trees, column_share: 0.1}  # all 384 columns would take half a minute a trial
keep_weights: winners
