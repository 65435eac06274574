# A sample of 4,000 of the product reviews of Blitzer, Dredze and Pereira (2007), on frozen MiniLM.
# The data is not shipped: put it beside this file, or give --set datasets.0.path=FILE.
datasets:
  - name: text
    label: amazon_reviews
    path: amazon_reviews.csv.gz
    domain_column: category
    text_columns: [title, text]
backbones:
  - {name: sentence-transformers/all-MiniLM-L6-v2, label: MiniLM, frozen: true}
methods: [constant, bag_of_words, linear, boosted_trees, erm, coral, groupdro]
train: {steps: 500, eval_every: 50, batch_size: 32, optimizer: adam}
search: {samples: 3}
seeds: 3
