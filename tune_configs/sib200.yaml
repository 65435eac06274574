# SIB-200 on frozen multilingual BERT: real data with true matches, which only PerfMatch is told.
# It needs no GPU, but the extra `text`. docs/reproduction.md has its figures.
datasets:
  - name: sib200
    label: SIB-200
    sources: [eng_Latn, deu_Latn, spa_Latn, rus_Cyrl]
    targets: [arb_Arab, hin_Deva, jpn_Jpan, kor_Hang, swh_Latn, tur_Latn]
    test_folds: 5  # so the five seeds test each sentence once
backbones:
  - {name: google-bert/bert-base-multilingual-cased, label: mBERT, frozen: true, depth: 0}
methods:  # with six candidates each
  - {name: erm, label: ERM, train: {lr: {grid: [0.001, 0.0003]}}}
  - {name: randmatch, label: RandMatch, penalty: &penalties {grid: [0.1, 0.5]}}
  - {name: matchdg, label: MatchDG, penalty: *penalties, phase1: {epochs: 0}}
  - name: matchdg
    label: MatchDG (assignment)
    penalty: *penalties
    phase1: {epochs: 0, matcher: assignment}
  - {name: perfmatch, label: PerfMatch, penalty: *penalties}
train:
  steps: 300
  batch_size: 24
  optimizer: adam
  weight_decay: {grid: [0.1, 0.3, 1]}
seeds: 5
