"""Why a figure may be missing, and what to do about it."""

NOT_RUN = "not run"
NOT_PLANNED = "not planned"
NOT_RECORDED = "not recorded"
NO_MATCHES = "no matches"  # the method has no match table, and so nothing is amiss
UNDEFINED = "undefined"  # the metric has no value on these examples, as AUROC on one class
NO_CHOICE = "no validation score"
NO_PREDICTIONS = "no predictions"
NO_PROBABILITIES = "no probabilities"
DAMAGED_PREDICTIONS = "damaged predictions"
OTHER_CHECKPOINT = "other checkpoint"
NEEDS_PLUGIN = "needs plugin"
NOT_FINITE = "not finite"

# Such a figure would have been poor, so those that are left flatter their row.
FAILURES = ("diverged", "failed", NOT_FINITE)

_RECORD_IT = "Name the metric under the study's `metrics`, and run it into a new folder."
ADVICE = {
    NO_PREDICTIONS: "Results of format 1 and DomainBed's hold only accuracies. To get other "
    "figures, run the study into a new folder.",
    NO_PROBABILITIES: "With this many classes and examples, a trial keeps only the probabilities "
    f"of the predicted and the true class. {_RECORD_IT} A row from `dgbench add` needs "
    "its columns p(CLASS).",
    DAMAGED_PREDICTIONS: "A trial's file of predictions is damaged or gone. Run the study again, "
    "which trains that trial anew.",
    OTHER_CHECKPOINT: "Predictions are kept at the checkpoint that source-val chooses, and this "
    f"rule chose another. Use --select source-val. Or, for each domain's figure: {_RECORD_IT}",
    NEEDS_PLUGIN: "It has to be computed, and the metric's code is not loaded. Name its file with "
    "--plugin.",
    NOT_FINITE: "The model gave NaN or infinity for a held-out example. Look for inputs far "
    "outside the sources' range.",
    NO_CHOICE: "The validation metric is undefined on all that this rule chooses by, as AUROC is "
    "on one class. Set `validation_over: pooled` or another `validation_metric`, under `train`.",
}
