# As ERM's training error reaches zero so does the IRM penalty, but not the match distance.
datasets: [rotated_digits]
backbones: [small_cnn]
methods:
  - {name: erm, label: ERM}
  - {name: irm, label: IRM}
  - {name: perfmatch, label: PerfMatch}
train: {epochs: 15, batch_size: 32, lr: 0.01}
diagnostics: [training_error, irm_penalty, match_distance]
seeds: 3
