# Was the person searched? Minneapolis Police Department's stops of 2017 (MplsStops in R's carData).
# The data is not shipped: put it beside this file, or give --set datasets.0.path=FILE.
datasets:
  - name: table
    label: mpls_stops
    path: mpls_stops.csv.gz
    label_column: personSearch
    domain_column: neighborhood
    skip_unlabelled: true
    # Not vehicleSearch or citationIssued, which are outcomes of the same stop.
    feature_columns: [problem, preRace, race, gender, policePrecinct]
    categorical_columns: [policePrecinct]
    targets: {folds: 5}
backbones: [mlp]
methods:
  - constant
  - linear
  - boosted_trees
  - {name: erm, train: {sampling: pooled, batch_size: 128}}
  - {name: groupdro, train: &eight {domains_per_batch: 8, batch_size: 16}}
  - {name: coral, train: *eight}
  - {name: randmatch, train: *eight}
metrics: [auroc]
train: {steps: 600, eval_every: 100, optimizer: adamw, lr: 0.001, validation_over: pooled}
seeds: 3
