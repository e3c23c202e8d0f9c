"""Train in gensim's fastest mode. Usage: python in_gensim_word2vec.py CORPUS OUT SETTINGS"""

import json
import sys
import time

from gensim.models import Word2Vec

corpus, out, settings = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
is_hierarchical = settings["loss"] == "hierarchical"
model = Word2Vec(
    sg=int(settings["method"] == "skipgram"),
    hs=int(is_hierarchical),
    negative=0 if is_hierarchical else settings["negative"],
    vector_size=settings["dim"],
    window=settings["window"],
    sample=settings["sample"],
    min_count=settings["min_count"],
    alpha=settings["learning_rate"],
    workers=settings["threads"],
)
model.build_vocab(corpus_file=corpus)
start_time = time.perf_counter()
model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=settings["epochs"])
seconds = time.perf_counter() - start_time
model.wv.save_word2vec_format(out, binary=True)
print(json.dumps({"epoch_seconds": seconds / settings["epochs"]}))
