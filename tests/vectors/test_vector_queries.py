import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from sklearn.decomposition import PCA

from seqloom import SeqloomError, SeqloomWarning, Vectors
from seqloom.report.pictures import save_figure
from seqloom.report.vectors import plot_words
from seqloom.vectors import search
from seqloom.vectors.projection import project_words
from seqloom.vectors.word_lists import read_word_pairs, read_words

GENSIM_DIRECTORY = Path(__file__).parents[1] / "fixtures/gensim"  # from programs/gensim_answers.py
GENSIM = json.loads((GENSIM_DIRECTORY / "answers.json").read_text())


@pytest.fixture(scope="module")
def vectors():
    """Return a0, b0, ..., a29, b29 with a noisy offset from a to b, then upper-case variants."""
    return Vectors.load(GENSIM_DIRECTORY / "queries.bin")


@pytest.fixture
def vector_path(vectors, tmp_path):
    vectors.save(path := tmp_path / "vectors.slv")
    return path


@pytest.fixture
def questions_path():
    return GENSIM_DIRECTORY / "questions.txt"


@pytest.fixture(params=["whole", "in blocks"])
def _select_block_size(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(search, "_ROWS_PER_BLOCK", 23)
        monkeypatch.setattr(search, "_TERMS_PER_BATCH", 7)
        monkeypatch.setattr(search, "_THRESHOLD_SAMPLE_SIZE", 1)


def assert_ranking(neighbors, expected, top):
    assert [word for word, _ in neighbors] == expected["words"].split()[:top]
    assert [score for _, score in neighbors] == pytest.approx(expected["scores"][:top], abs=1e-4)


def test_similarity_matches_known_cosine():
    cosine = Vectors(["a", "b"], [[1, 2, 2], [2, 0, 1]]).similarity("a", "b")
    assert cosine == pytest.approx(0.5963, abs=1e-4)


@pytest.mark.usefixtures("_select_block_size")
@pytest.mark.parametrize("top", [1, 2, 500])
def test_queries_agree_with_gensim(vectors, top):
    expected = GENSIM["queries"]
    for word, neighbors in zip(vectors, vectors.similar_batch(vectors.words, top), strict=True):
        assert_ranking(neighbors, expected["similar"][word], top)
    assert_ranking(vectors.similar(vectors["a3"], top), expected["by_vector"]["a3"], top)
    for method in ("add", "mul"):
        answers = vectors.analogy_batch(list(map(str.split, expected[method])), top, method=method)
        for neighbors, ranking in zip(answers, expected[method].values(), strict=True):
            assert_ranking(neighbors, ranking, top)


def test_queries_exclude_question_words_break_ties_and_reject_invalid_vectors():
    vectors = Vectors(list("abcdez"), [[1, 0], [9, 1], [0, 1], [-1, 2], [-1, 2], [0, 0]])
    assert [word for word, _ in vectors.analogy("a", "b", "c")] == ["d", "e", "z"]
    assert vectors.analogy("a", "b", "c", allow_question_words=True)[0].word == "c"
    assert vectors.similar_batch([]) == vectors.analogy_batch([]) == []
    for query, message in [("z", "zeros"), ([1, 2, 3], "2 finite"), (["a"], "similar_batch")]:
        with pytest.raises(SeqloomError, match=message):
            vectors.similar(query)
    with pytest.raises(SeqloomError, match="list of words"):
        vectors.similar_batch("abc")


def test_unknown_word_error_suggests_spellings():
    vectors = Vectors(["Paris", "france", "pears", "x"], np.eye(4))
    assert (vectors.suggest("paris")[0], vectors.suggest("qqq")) == ("Paris", [])
    with pytest.raises(KeyError, match=r"^There is no vector for 'frnace'. Did you mean 'france'"):
        vectors["frnace"]


@pytest.mark.usefixtures("_select_block_size")
@pytest.mark.parametrize("expected", GENSIM["analogies"])
def test_analogy_accuracy_matches_gensim(vectors, questions_path, expected):
    score = vectors.evaluate(questions_path, **expected["options"])
    assert 10 < score.accuracy == pytest.approx(100 * expected["accuracy"])
    sections = [*score.sections.values(), score]
    assert [[s.correct, s.covered - s.correct] for s in sections] == expected["sections"]
    assert score.questions == 12 * 11 + 11 * 10


def test_parallelism_is_the_mean_cosine_between_offsets(vectors):
    rows = [("a0", "b0", "a1", "b1"), ("a1", "b1", "a2", "b2")]
    offsets = np.diff(vectors.get_unit_rows(slice(6)), axis=0)[::2]
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
    expected = (offsets @ offsets.T)[np.triu_indices(3, 1)].mean()
    score = vectors.evaluate({"some": rows, "unknown": [("w", "x", "y", "z")]})
    assert score.parallelism == score.sections["some"].parallelism == pytest.approx(expected)
    assert score.sections["unknown"].accuracy is None


def test_word_similarity_matches_gensim(vectors, tmp_path):
    expected, path = GENSIM["word_similarity"], GENSIM_DIRECTORY / "rated.tsv"
    rows, text = expected["rows"], path.read_text()
    score = vectors.evaluate(path)
    assert (score.pairs, score.covered) == (33, 30)
    assert score.pearson == pytest.approx(expected["pearson"], abs=1e-6)
    assert score.spearman == pytest.approx(expected["spearman"], abs=1e-6)
    assert vectors.evaluate(rows) == score
    for name, variant in {
        "spaces.txt": text.replace("\t", " "),
        "excel.csv": "\ufeffWord 1;Word 2;Mean\r\n" + text.replace("\t", ";").replace(".", ","),
        "quoted.tsv": "".join(f'"{a}"\t"{b}"\t"{rating}"\n' for a, b, rating in rows),
        "simlex.txt": "".join(f"{a}\t{b}\tN\t{rating}\t7\n" for a, b, rating in rows),
    }.items():
        (path := tmp_path / name).write_text(variant, "utf-8")
        assert vectors.evaluate(path) == score


def test_evaluate_reports_uncovered_and_malformed_data(vectors):
    with pytest.warns(SeqloomWarning, match="every item has an out-of-vocabulary word"):
        assert vectors.evaluate([("x", "y", 1)]).spearman is None
    with pytest.warns(SeqloomWarning, match="every item has an out-of-vocabulary word"):
        assert vectors.evaluate([("w", "x", "y", "z")]).accuracy is None
    with pytest.warns(SeqloomWarning, match="line 1, is skipped as a header"):
        assert vectors.evaluate([("a0", "b0", "n/a"), ("a1", "b1", 1)]).pairs == 1
    for rows in ([["a", "b", "c", "d"], ["a", "b", "c"]], [["a", "b", 1], ["a", "b", "high"]]):
        with pytest.raises(SeqloomError, match="line 2: expected"):
            vectors.evaluate(rows)


def test_accuracy_on_real_vectors_matches_gensim(real_data):
    vectors = Vectors.load(real_data / "vectors/w2v_gnews_small.bin.gz", 4_000)
    score = vectors.evaluate(real_data / "wordeval/questions-words.txt")
    assert score.accuracy == pytest.approx(100 * GENSIM["real_accuracy"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff# pairs\r\nshe  he\r\n\r\nme\u0300re, père"),
        ("a.txt", "she,he\nmère\tpère\t\n"),
        ("a.csv", 'word 1;word 2\n"she";"he";\n;;\nmère;père\n'),
        ("a.json", '[["she", "he"], ["mère", "père"]]'),
    ],
)
def test_read_word_pairs_accepts_text_csv_and_json(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    assert read_word_pairs(path) == [("she", "he"), ("mère", "père")]


def test_read_words_accepts_lists_and_rejects_malformed_files(tmp_path):
    for source in (["a", "#b"], {"a": 1, "#b": 2}, [("word", "share"), ("a", 1), ("#b", 2.5)]):
        assert read_words(source) == ["a", "#b"]
    path = tmp_path / "words.txt"
    path.write_text("a, b c\n")
    assert read_words(path) == ["a", "b", "c"]
    for content, message in [
        (b"a\nb c\n", "line 2: expected one word"),
        (b"a b\nc\n", "line 1: expected one word"),
        (b"a\ncaf\xe9s", "line 2, is not utf-8 text. Save it as UTF-8.$"),
        (b"\n", "contains no words"),
    ]:
        path.write_bytes(content)
        with pytest.raises(SeqloomError, match=message):
            read_words(path)


def test_projections_match_pca_axes_and_clusters(vectors):
    rows = vectors.get_unit_rows(slice(20))
    expected = PCA(2).fit_transform(rows)
    assert np.abs(project_words(vectors, vectors.words[:20]).points) == pytest.approx(
        np.abs(expected), abs=1e-5
    )
    axis_vectors = Vectors(list("WESNx"), [[-1, 0], [1, 0], [0, -1], [0, 1], [3, -4]])
    assert project_words(axis_vectors, ["x"], axes=[("W", "E"), ("S", "N")]).points[
        0
    ] == pytest.approx([0.6, -0.8])
    noise = np.random.default_rng(0).normal(size=(12, 3)) / 20
    groups = Vectors(map(str, range(12)), np.repeat(np.eye(3), 4, axis=0) + noise)
    points = project_words(groups, groups.words, "tsne").points
    nearest = np.linalg.norm(points - points[:, None], axis=2).argsort(axis=1)[:, 1]
    assert (nearest // 4 == np.arange(12) // 4).all()


def test_plot_does_not_parse_words_as_markup(tmp_path):
    words = ["$\\frac$", "<b>", "猫"]
    figure = plot_words(Vectors(words, np.eye(3)), {"_$\\x$": words}, arrows=[words[:2]])
    save_figure(figure, tmp_path / "a.svg")
    assert {*words, "_$\\x$"} <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    with pytest.warns(SeqloomWarning, match="font lacks"):
        save_figure(figure, tmp_path / "a.png")


def test_query_commands_match_python_api(command, vectors, vector_path):
    word, cosine = vectors.similar("a1")[0]
    assert (
        command("vectors", "similar", vector_path, "a1", "--top", 1)[1]
        == f"a1\t{word}\t{cosine:.4f}\n"
    )
    status, output, messages = command(
        "vectors", "similar", vector_path, "--json", stdin=b"a1x\r\na1\n"
    )
    assert (status, json.loads(output)["answers"][0]["word"]) == (0, word)
    assert "no vector for 'a1x'. Did you mean 'a1'" in messages
    word, score = vectors.analogy("a1", "b1", "a2", method="mul")[0]
    output = command("vectors", "analogy", vector_path, "--method", "mul", stdin=b"a1 b1 a2\n")[1]
    assert output.startswith(f"a1 b1 a2\t{word}\t{score:.4f}\n")


def test_evaluate_command_matches_python_api(command, vectors, vector_path, questions_path):
    score = vectors.evaluate(questions_path)
    (result,) = json.loads(command("vectors", "evaluate", vector_path, questions_path, "--json")[1])
    assert result["sections"]["late"]["correct"] == score.sections["late"].correct
    last_line = command("vectors", "evaluate", vector_path, questions_path)[1].splitlines()[-1]
    assert last_line.split()[:4] == ["all", "242", "222", f"{score.accuracy:.2f}"]


def test_plot_and_convert_commands_write_their_outputs(command, vectors, vector_path, tmp_path):
    (pairs := tmp_path / "pairs.txt").write_text("a1 b1\na2 b2\na3 zz\n")
    (word_list := tmp_path / "words.txt").write_text("a8\n")
    flags = ["--words", word_list, "--arrows", pairs]
    flags += ["--axes", "a0", "b0", "a5", "a6", "--projector", tmp_path / "board"]
    status, _, messages = command(
        "vectors", "plot", vector_path, "a9", *flags, "--out", tmp_path / "a.png"
    )
    assert (status, "missing: zz" in messages) == (0, True)
    assert imread(tmp_path / "a.png").std() > 0
    _, *lines = (tmp_path / "board/metadata.tsv").read_text().splitlines()
    words = [line.split("\t")[0] for line in lines]
    assert words == ["a9", "a8", "a1", "b1", "a2", "b2"]
    assert np.loadtxt(tmp_path / "board/vectors.tsv") == pytest.approx(vectors[words])
    assert (
        command("vectors", "convert", vector_path, "--out", tmp_path / "b.bin", "--limit", 5)[0]
        == 0
    )
    assert np.array_equal(Vectors.load(tmp_path / "b.bin").matrix, vectors.matrix[:5])


def test_invalid_arguments_print_one_line_error(command, vectors, vector_path, tmp_path):
    for arguments, message in [
        (["similar", vector_path, "zz"], "no vector for 'zz'"),
        (["similar", tmp_path / "none.bin", "a"], "Cannot read"),
        (["similar", vector_path, "a1", "--top", 0], "top must be"),
        (["analogy", vector_path, "a1", "b1"], "three words"),
        (["plot", vector_path], "--out"),
        (["plot", vector_path, "--projector", vector_path], "is a file"),
        (["plot", vector_path, "a1", "--out", tmp_path / "a.png"], "two or more"),
        (["plot", vector_path, "--out", tmp_path / "a.doc"], ".png"),
        (["convert", vector_path, "--out", vector_path, "--limit", 1], "would replace the input"),
        (["convert", GENSIM_DIRECTORY / "words.bin", "--out", vector_path], "--overwrite"),
    ]:
        status, output, messages = command("vectors", *arguments)
        assert (status, output, messages.count("\n"), message in messages) == (2, "", 1, True)
    vectors.write_native(content := io.BytesIO())
    assert vector_path.read_bytes() == content.getvalue()
