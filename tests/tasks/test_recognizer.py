"""Check speech recognition on synthetic tone sequences."""

import json
import math
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers
from PIL import Image

import seqloom
from seqloom import SeqloomError, SeqloomWarning
from seqloom.audio import recording as audio
from seqloom.audio.recording import Recording
from seqloom.data.mel import compute_log_mel, normalize_gain
from seqloom.tasks.speech.scores import select_checkpoint_metric
from seqloom.tasks.speech.transcription import TimedWord, Transcription
from seqloom.tasks.speech.windows import stream_ctc_frames

RATE, PITCHES = 8_000, {"do": 300, "mi": 900, "so": 2_400}
WORD_SECONDS = 0.36  # a pause of 0.16 s, then the tone
FAST_OPTIONS = {"width": 32, "encoder_layers": 1, "dropout": 0.0, "threads": 1, "quiet": True}


def synthesize_tones(text):
    times = np.arange(RATE // 5) / RATE
    pause = np.zeros(round(0.16 * RATE))
    tones = [
        np.sin(2 * np.pi * PITCHES[word] * times) * np.hanning(len(times)) for word in text.split()
    ]
    samples = 0.3 * np.concatenate([part for tone in tones for part in (pause, tone)] + [pause])
    return (samples + 1e-3 * np.random.default_rng(0).normal(size=len(samples))).astype(np.float32)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("speech")
    (directory / "clips").mkdir()
    texts = [" ".join(words) for count in (1, 2, 3) for words in product(PITCHES, repeat=count)] * 2
    for number, text in enumerate(texts):
        soundfile.write(directory / f"clips/{number}.wav", synthesize_tones(text), RATE)
    rows = [f"clips\\{number}.wav,{text}\n" for number, text in enumerate(texts)]
    (directory / "train.csv").write_text("".join(["path,text\n", *rows]))
    return directory / "train.csv"


@pytest.fixture(scope="module")
def speech_directory(manifest):
    options = {
        "head": "joint",
        "epochs": 25,
        "batch_tokens": 700,
        "learning_rate": 0.01,
    } | FAST_OPTIONS
    seqloom.train("speech", manifest, out=manifest.parent / "model", **options)
    return manifest.parent / "model"


@pytest.mark.parametrize("ctc_weight", [1, 0.7, 0])
def test_each_head_transcribes_the_tones(speech_directory, ctc_weight):
    model = seqloom.load(speech_directory, threads=1).with_options(ctc_weight=ctc_weight)
    assert model.predict(
        [(synthesize_tones("so do"), RATE), (synthesize_tones("mi so"), RATE)]
    ) == ["so do", "mi so"]


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 44_100, "PCM_24"),
        ("a.flac", 16_000, None),
        ("a.ogg", 22_050, None),
        ("a.mp3", 48_000, None),
    ],
)
def test_containers_rates_and_gains_give_the_same_features(
    speech_directory, tmp_path, name, rate, subtype
):
    samples = synthesize_tones("mi so do")
    resampled = 0.2 * soxr.resample(samples, RATE, rate)
    soundfile.write(tmp_path / name, np.stack([resampled] * 2, 1), rate, subtype)
    actual, expected = (
        normalize_gain(compute_log_mel(x, RATE))
        for x in (Recording.from_audio(tmp_path / name).read_samples(RATE), samples)
    )
    expected = expected[:-2]  # FFmpeg can trim 256 samples from a Vorbis file of one page
    assert np.abs(actual[: len(expected)] - expected)[expected > -4].mean() < 0.15
    assert seqloom.load(speech_directory, threads=1).predict(tmp_path / name) == "mi so do"


def test_a_tone_peaks_in_the_nearest_mel_band():
    spectrogram = compute_log_mel(
        np.sin(2 * np.pi * 1_000 * np.arange(16_000) / 16_000, dtype="f"), 16_000
    )
    mels = 2_595 * np.log10(1 + np.array([60, 7_600, 1_000]) / 700)
    assert spectrogram.shape == (100, 40)
    assert spectrogram[50].argmax() == np.abs(np.linspace(*mels[:2], 42)[1:-1] - mels[2]).argmin()


def test_a_long_recording_has_no_dropped_or_duplicated_words(speech_directory):
    words = np.random.default_rng(0).choice(list(PITCHES), 150).tolist()
    (transcription,) = seqloom.load(speech_directory, threads=1).transcribe(
        [(synthesize_tones(" ".join(words)), RATE)]
    )
    assert transcription.text.split() == words
    middles = WORD_SECONDS * np.arange(150) + 0.26
    assert [word.start for word in transcription.words] == pytest.approx(middles, abs=0.25)


def test_misaligned_windows_are_joined_between_labels():
    calls = iter(range(1_000))

    def compute_log_probs(samples):
        """Emit a label at each click, alternately two frames early and late."""
        clicks = np.convolve(samples[::10], np.eye(5)[4 * (next(calls) % 2)], "same")
        return np.log(np.stack([1 - clicks, clicks], 1).clip(1e-9))

    model = SimpleNamespace(
        rate=1_000,
        samples_per_frame=10,
        window_seconds=3,
        blank=0,
        compute_log_probs=compute_log_probs,
    )
    samples = np.zeros(100_000, np.float32)
    samples[100:-100:130] = 1
    frames = np.concatenate(list(stream_ctc_frames(model, Recording.from_audio((samples, 1_000)))))
    assert (len(frames), frames.argmax(1).sum()) == (10_000, samples.sum())


def test_predict_evaluate_and_diagnose_accept_recordings(
    speech_directory, manifest, command, tmp_path
):
    (tmp_path / "inner").mkdir()
    soundfile.write(first := tmp_path / "a.WAV", synthesize_tones("do do"), RATE)
    soundfile.write(second := tmp_path / "inner/b.wav", np.zeros(0), RATE)
    (tmp_path / "._a.wav").write_text("not a recording")
    assert command("predict", speech_directory, tmp_path)[1] == f"{first}\tdo do\n{second}\t\n"
    words = json.loads(command("predict", speech_directory, first, "--json")[1])["words"]
    assert [(word["text"], word["confidence"] > 0.5) for word in words] == [("do", True)] * 2
    assert (
        command("predict", speech_directory, first, "--subtitles", "srt")[1].splitlines()[2]
        == "do do"
    )
    (hotwords := tmp_path / "hot.txt").write_text("mi\n")
    assert (
        command("predict", speech_directory, first, "--hotwords", hotwords)[1]
        == f"{first}\tdo do\n"
    )
    status, _, message = command("predict", speech_directory, hotwords)
    assert (status, "There is no file" in message) == (2, True)

    (test := tmp_path / "test.tsv").write_text("a.WAV\tDO MI\n")
    assert json.loads(command("evaluate", speech_directory, test, "--json")[1])["wer"] == 50
    diagnosis = json.loads(command("diagnose", speech_directory, test, "--json", "--exact")[1])
    assert (diagnosis["verdicts"]["model"], diagnosis["exact_search"]["missed"]) == (1, 0)


def test_the_report_draws_the_spectrogram(browser, speech_directory, manifest, command, tmp_path):
    (test := tmp_path / "test.tsv").write_text(f"{manifest.parent}/clips/5.wav\tmi\n")
    page = tmp_path / "page.html"
    assert command("evaluate", speech_directory, test, "--report", page)[0] == 0
    browser.get(page.as_uri())
    browser.execute_script("document.querySelector('#rows button').click()")
    assert browser.execute_script("return document.querySelector('canvas').width") > 200
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("head", ["ctc", "attention"])
def test_unusable_recordings_are_named_before_training(manifest, tmp_path, head):
    rows = [(str(manifest.parent / f"clips/{n}.wav"), "do") for n in range(12)]
    (tmp_path / "text.wav").write_text("not a recording")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE)
    bad = [(str(tmp_path / name), "do") for name in ("text.wav", "empty.wav", "absent.wav")]
    rows += [*bad, (rows[0][0], "do " * 8)]  # 13 frames, and it needs 15
    options = {"head": head, "epochs": 1, "valid": rows[:2]} | FAST_OPTIONS
    with pytest.warns(SeqloomWarning) as records:
        model = seqloom.train("speech", rows, out=tmp_path / "model", **options)
    messages = " ".join(str(record.message) for record in records)
    assert all(part in messages for part in ("text.wav", "empty.wav", "absent.wav", "row 16"))
    assert math.isfinite(model.context.directory.read_history()[-1].training_loss)
    with pytest.raises(SeqloomError, match="Most recordings"):
        seqloom.train("speech", bad, out=tmp_path / "other", **options)


def test_subtitles_are_formatted_as_srt_and_vtt():
    words = [
        TimedWord("a<b", 0.5, 0.6, 1),
        TimedWord("c", 1, 1.2, 1),
        TimedWord("d", 3_661, 3_661.1, 1),
    ]
    transcription = Transcription("a<b c d", seconds=3_661.2, words=words)
    assert transcription.subtitles() == (
        "1\n00:00:00,500 --> 00:00:01,600\na<b c\n\n2\n01:01:01,000 --> 01:01:01,200\nd\n"
    )
    assert transcription.subtitles("vtt").startswith(
        "WEBVTT\n\n1\n00:00:00.500 --> 00:00:01.600\na&lt;b c"
    )


def test_a_hub_models_best_path_equals_its_own_decoding(tmp_path):
    torch.manual_seed(0)
    (tmp_path / "vocab.json").write_text(
        json.dumps({name: i for i, name in enumerate(["<pad>", "|", *"ABC"])})
    )
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"))
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    config = transformers.Wav2Vec2Config(vocab_size=5, conv_dim=[8] * 7, **sizes)
    network, extractor = (
        transformers.Wav2Vec2ForCTC(config).eval(),
        transformers.Wav2Vec2FeatureExtractor(),
    )
    for part in (tokenizer, network, extractor):
        part.save_pretrained(tmp_path)
    samples = np.random.default_rng(0).normal(size=16_000).astype(np.float32)
    best = network(**extractor(samples, sampling_rate=16_000, return_tensors="pt")).logits.argmax(2)
    expected = " ".join(tokenizer.decode(best[0]).split())
    model = seqloom.load(f"hf:{tmp_path}", threads=1)
    assert model.predict((samples, 16_000), beam=1) == expected != ""
    assert isinstance(model.predict((samples[:10], 16_000)), str)


def test_every_command_decodes_a_segmented_file_once_per_pass(
    speech_directory, command, tmp_path, monkeypatch
):
    texts = ["do mi", "so do", "mi so"] * 4
    soundfile.write(
        tmp_path / "long.flac", np.concatenate(list(map(synthesize_tones, texts))), RATE
    )
    seconds = len(synthesize_tones(texts[0])) / RATE
    rows = [f"long.flac\t{t}\t{i * seconds}\t{(i + 1) * seconds}\n" for i, t in enumerate(texts)]
    rows[0] = rows[0].replace("do mi", "do so")
    (table := tmp_path / "a.tsv").write_text("".join(["path\ttext\tstart\tend\n", *rows]))
    decoded_paths, decode_blocks = [], audio.decode_blocks
    monkeypatch.setattr(
        audio, "decode_blocks", lambda p: decoded_paths.append(p) or decode_blocks(p)
    )

    lines = command("predict", speech_directory, table)[1].splitlines()
    assert [line.split("\t")[1] for line in lines] == texts
    page = tmp_path / "page.html"
    scores = json.loads(command("evaluate", speech_directory, table, "--json", "--report", page)[1])
    assert scores["wer"] == pytest.approx(100 / 24, abs=0.01)
    assert "long.flac#t=0,0.88" in page.read_text()
    assert len(decoded_paths) == 2
    assert (
        json.loads(command("diagnose", speech_directory, table, "--json")[1])["verdicts"]["model"]
        == 1
    )
    assert len(decoded_paths) == 4
    seqloom.train("speech", table, out=tmp_path / "model", epochs=1, **FAST_OPTIONS)
    assert len(decoded_paths) == 6  # training and validation


def test_predict_reads_a_table_in_memory(speech_directory, tmp_path):
    soundfile.write(
        path := tmp_path / "a.wav",
        np.concatenate([synthesize_tones("do"), synthesize_tones("so")]),
        RATE,
    )
    columns = {"start": [0.52, 0], "end": [1.04, 0.52], "path": [str(path)] * 2}
    assert seqloom.load(speech_directory, threads=1).predict(columns) == ["so", "do"]


@pytest.mark.parametrize("units", [("characters",), ("subwords",)])
def test_an_empty_output_does_not_outrank_a_misspelled_output(units):
    references, misspelled = ["wa ngo mi"], ["wo ng o me"]
    assert seqloom.wer(misspelled, references).score > seqloom.wer([""], references).score
    metric = select_checkpoint_metric(units)
    assert metric.score(misspelled, references).score > 50 > metric.score([""], references).score


@pytest.mark.parametrize("task", ["speech", "trigger", "caption"])
def test_an_unreadable_file_in_a_directory_is_named_and_skipped(task, command, tmp_path):
    suffix = ".png" if task == "caption" else ".wav"
    first, bad, last = (tmp_path / f"{name}{suffix}" for name in "abc")
    bad.write_text("neither sound nor image")
    for path in (first, last):
        if task == "caption":
            Image.new("RGB", (9, 9)).save(path)
        else:
            soundfile.write(path, synthesize_tones("do"), RATE)
    model = Path(__file__).parent.parent / "fixtures/format-1-tasks" / task
    status, output, messages = command("predict", model, tmp_path)
    assert [line.split("\t")[0] for line in output.splitlines()] == [str(first), str(last)]
    assert (status, str(bad) in messages) == (0, True)
    records = map(json.loads, command("predict", model, tmp_path, "--json")[1].splitlines())
    assert [record["output"] is None for record in records] == [False, True, False]
    status, _, messages = command("predict", model, bad)
    assert (status, str(bad) in messages) == (2, True)
