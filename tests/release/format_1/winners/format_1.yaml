# What source-val chose. `dgbench run` trains only these.
datasets:
- {name: slab, examples: 64}
backbones:
- {name: mlp, width: 8}
methods:
- name: erm
  train:
    lr:
      loguniform: [0.001, 0.3]
- name: matchdg
  penalty:
    choice: [0.5]
  phase1: {epochs: 2, batch_size: 16}
train: {epochs: 9, batch_size: 16, lr: 0.1}
search: {samples: 7, algorithm: optuna, scheduler: asha}
resources: {gpus: 0}
plugins: []
winners:
- dataset: slab
  backbone: mlp
  label: erm
  targets: [target]
  seed: 0
  values: {train.lr: 0.13802669559921696}
- dataset: slab
  backbone: mlp
  label: matchdg
  targets: [target]
  seed: 0
  values: {method.penalty: 0.5}
