# Chemistry scores in 2,410 schools (Yang, Fielding and Goldstein 2002; Chem97 in R's mlmRev).
# The data is not shipped: put it beside this file, or give --set datasets.0.path=FILE.
datasets:
  - name: table
    label: chem97
    path: chem97.csv.gz
    task: regression
    label_column: score
    domain_column: school
    feature_columns: [gender, age, gcsescore]
    targets: {folds: 5}
backbones: [mlp]
methods:
  - constant
  - linear
  - boosted_trees
  - {name: erm, train: {sampling: pooled, batch_size: 128}}
  - {name: groupdro, train: &eight {domains_per_batch: 8, batch_size: 16}}
  - {name: coral, train: *eight}
metrics: [rmse]
train: {steps: 600, eval_every: 100, optimizer: adamw, lr: 0.001, validation_over: pooled}
seeds: 3
