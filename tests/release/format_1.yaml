datasets: [{name: slab, examples: 64}]
backbones: [{name: mlp, width: 8}]
methods:
  - {name: erm, train: {lr: {loguniform: [0.001, 0.3]}}}
  - {name: matchdg, penalty: {choice: [0.5]}, phase1: {epochs: 2, batch_size: 16}}
train: {epochs: 9, batch_size: 16, lr: 0.1}
search: {samples: 7, algorithm: optuna, scheduler: asha}
resources: {gpus: 0}
