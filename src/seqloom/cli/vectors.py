"""Register the subcommands of `seqloom vectors`."""

from cyclopts import App

vectors = App(name="vectors", help="Train and query word vectors, and measure their bias.")

# Each command maps to its lazily imported function and its summary.
_COMMANDS = {
    "train": ("vectors_train:train_vectors", "Train word vectors on text."),
    "similar": ("vectors_query:print_neighbours", "Print a word's nearest words."),
    "analogy": (
        "vectors_query:print_analogies",
        "Complete the analogy: A is to B as C is to what?",
    ),
    "evaluate": (
        "vectors_query:evaluate_vectors",
        "Score vectors on analogies and word similarity.",
    ),
    "plot": (
        "vectors_query:plot_vectors",
        "Plot words in two dimensions, or export them for TensorBoard.",
    ),
    "bias": ("vectors_bias:measure_bias", "Measure bias."),
    "debias": ("vectors_bias:debias_vectors", "Remove a bias direction, and report what remains."),
    "convert": ("vectors_query:convert_vectors", "Write vectors in another format."),
}
for _index, (_name, (_target, _summary)) in enumerate(_COMMANDS.items()):
    vectors.command(f"seqloom.cli.{_target}", name=_name, help=_summary, sort_key=_index)
