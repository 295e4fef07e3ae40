"""The accuracies that the paper prints. It names TREC too, but prints no figure for it."""

PRINTED_SETS = ("mr", "sst2", "cr", "subj", "mpqa")

PRINTED = {
    model: dict(zip(PRINTED_SETS, accuracies, strict=True))
    for model, accuracies in {
        "adaptive-bilstm": (0.790, 0.818, 0.820, 0.917, 0.904),
        "bilstm": (0.775, 0.807, 0.813, 0.896, 0.887),
        "adaptive-lstm": (0.784, 0.816, 0.821, 0.920, 0.898),
        "transformer": (0.731, 0.761, 0.762, 0.863, 0.723),
        "fasttext": (0.765, 0.788, 0.789, 0.916, 0.874),
        "sent2vec": (0.763, 0.802, 0.791, 0.912, 0.872),
    }.items()
}

PRINTED_GAINS = {
    name: PRINTED["adaptive-bilstm"][name] - PRINTED["bilstm"][name] for name in PRINTED_SETS
}
PRINTED_MEAN_GAIN = sum(PRINTED_GAINS.values()) / len(PRINTED_GAINS)

TITLES = {
    "mr": "MR",
    "sst2": "SST-2",
    "cr": "CR",
    "subj": "SUBJ",
    "mpqa": "MPQA",
    "trec": "TREC",
    "adaptive-bilstm": "Adaptive-BiLSTM",
    "bilstm": "BiLSTM",
    "adaptive-layers": "§5.1's network",
    "adaptive-lstm": "Adaptive-LSTM",
    "transformer": "Transformer",
    "fasttext": "fastText-style",
    "nb-svm": "NB-SVM",
    "sent2vec": "Sent2Vec",
}
