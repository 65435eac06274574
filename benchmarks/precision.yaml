# Whether accuracy holds in bfloat16: dgbench run benchmarks/precision.yaml
datasets: [{name: rotated_digits, sources: [30, 45, 60], targets: [0, 90]}]
backbones: [small_cnn]
methods:
  - {name: erm, label: ERM, train: {precision: float32}}
  - {name: erm, label: ERM bf16, train: {precision: bfloat16}}
  - {name: perfmatch, label: PerfMatch, train: {precision: float32}}
  - {name: perfmatch, label: PerfMatch bf16, train: {precision: bfloat16}}
train: {epochs: 8, batch_size: 32, lr: 0.01}
seeds: 6
