"""Sizes past which seqloom refuses at once instead of running out of time or memory."""

MAX_LINE_CHARACTERS = 5_000
MAX_BEAM = 1_000
MAX_BEAM_TIMES_UNITS = 200_000  # one input's search holds attention for each of these
MAX_VECTOR_DIMENSIONS = 65_536
MAX_VECTOR_LINE_BYTES = 4 << 20
MAX_EXACT_NODES = 1_000_000  # for one input; each level of the search may queue as many
MAX_NGRAM_ORDER = 20
MAX_ALIGNED_SYMBOLS = 500_000  # in one line; an edit distance takes time in the square of this
MAX_RESAMPLES = 100_000
MAX_DISTINCT_TOKENS = 200_000_000  # in a corpus for word vectors, rare ones included
MAX_PLOTTED_WORDS = 5_000
MAX_ARPA_NGRAMS = 1_000_000_000  # their places in a hash table are 32-bit numbers
MAX_DOCUMENT_CHARACTERS = 100_000  # for classifying and tagging, whose cost is linear
MAX_LABELS = 5_000
MAX_SAMPLES = 100_000  # for one input
MAX_SOFTMAX_WORDS = 100_000  # for word vectors; a batch holds a score for each
MAX_TRAINING_CLIP_SECONDS = 40  # a longer recording can be transcribed, but not trained on
MAX_TRIGGER_CLIP_SECONDS = 15  # for one saying of the word
MAX_TRIGGER_WORD_SECONDS = 2.2
MAX_TRIGGER_TRAINING_HOURS = 50  # of negatives and noise, held at 29 MB an hour
MAX_IMAGE_PIXELS = 80_000_000  # as decoded; a JPEG is first reduced up to 64-fold
MAX_REQUEST_BYTES = 25_000_000  # these five are the server's
MAX_REQUEST_INPUTS = 256
MAX_REQUEST_BEAM = 50
MAX_REQUEST_AUDIO_SECONDS = 600
MAX_WAITING_REQUESTS = 128
