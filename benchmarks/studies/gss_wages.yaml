# Incomes in each of the last four years, learnt from the years before it,
# from NORC's General Social Survey (gss_wages in R's stevedata).
# The data is not shipped: put it beside this file, or give --set datasets.0.path=FILE.
datasets:
  - name: table
    label: gss_wages
    path: gss_wages.csv.gz
    task: regression
    label_column: realrinc
    domain_column: year
    skip_unlabelled: true
    categorical_columns: [occ10]  # a code, not a quantity
    targets: {forward: 4}
backbones: [mlp]
methods:
  - constant
  - linear
  - boosted_trees
  - {name: erm, train: {sampling: pooled, batch_size: 128}}
  - {name: groupdro, train: &eight {domains_per_batch: 8, batch_size: 16}}
  - {name: coral, train: *eight}
metrics: [rmse]
train: {steps: 1000, optimizer: adamw, lr: 0.001}
seeds: 3
