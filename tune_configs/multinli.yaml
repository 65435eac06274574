# MultiNLI by negation on BERT: worst-group accuracy. Needs a GPU and the extra `text`.
datasets: [multinli]
backbones: [google-bert/bert-base-uncased]
methods:
  # Pooled, as the data comes. From GroupDRO on, batches hold 16 of each of the two attributes.
  - {name: erm, label: ERM, train: {sampling: pooled, batch_size: 32}}
  # JTT has the settings of its authors' second stage. DFR's code has none, so it has ERM's,
  # and takes the last checkpoint.
  - name: jtt
    label: JTT
    first_epochs: 2
    upsample: 5
    train:
      {sampling: pooled, batch_size: 32, epochs: 5, eval_every: 1, lr: 1.0e-5, weight_decay: 0.1}
  - {name: dfr, label: DFR, train: {sampling: pooled, batch_size: 32, eval_every: 30000}}
  - {name: groupdro, label: GroupDRO}
  - {name: randmatch, label: RandMatch}
  - name: matchdg
    label: MatchDG
    # A fraction of an epoch, so the matches are found once, at its end.
    phase1: {steps: 2000, rematch_every: 0, batch_size: 16, optimizer: adamw, lr: 2.0e-5}
train:
  steps: 30000
  eval_every: 1000
  batch_size: 16
  optimizer: adamw
  lr: 2.0e-5
  weight_decay: 0.01
  validation_metric: worst_group_accuracy
seeds: 3
