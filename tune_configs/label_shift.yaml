# Rotated digits whose class shares differ between the sources, beside the balanced set.
datasets:
  - {name: rotated_digits, label: balanced, sources: [30, 45, 60], targets: [15, 75]}
  - name: rotated_digits
    label: skewed
    sources: [30, 45, 60]
    targets: [15, 75]
    skew:  # the share kept of each digit
      "30": [1, 1, 1, 1, 1, 0.2, 0.2, 0.2, 0.2, 0.2]
      "60": [0.2, 0.2, 0.2, 0.2, 0.2, 1, 1, 1, 1, 1]
backbones: [mlp]
methods:
  - {name: erm, label: ERM}
  - {name: dann, label: DANN, penalty: 1.0}
  - {name: cdann, label: CDANN, penalty: 1.0}
  - {name: aflac, label: AFLAC, penalty: 1.0}
  - {name: mmd, label: MMD}
  - {name: cmmd, label: C-MMD}
  - {name: perfmatch, label: PerfMatch}
train: {epochs: 30, batch_size: 32, lr: 0.01}
seeds: 3
