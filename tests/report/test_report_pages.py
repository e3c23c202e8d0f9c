"""Test the pages of `evaluate` and `diagnose` in a browser, and their tables."""

from dataclasses import replace

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import seqloom
from seqloom.evaluation.results import Evaluation
from seqloom.metrics.labels import score_labels
from seqloom.report.tables import tabulate_labels

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\frac$ {{ 7*7 }}'


def read_texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
    return browser.execute_script(script, selector)


def click_button(browser, label):
    browser.find_element(By.XPATH, f"//button[text()='{label}']").click()


def test_diagnosis_page_escapes_sorts_and_filters_errors(
    browser, command, model_directory, tmp_path
):
    rows = [("abc", "C B B"), ("abcde", "A"), ("cab", "B A C"), ("dd", MARKUP), ("ea", "A Z")]
    (data := tmp_path / "<b>.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    page = tmp_path / "page.html"
    assert command("diagnose", model_directory, data, "--exact", "--report", page)[0] == 0
    browser.get(page.as_uri())
    assert read_texts(browser, "#rows .input") == ["abc", "abcde", "dd", "ea"]
    assert read_texts(browser, "#rows tr:first-child mark") == ["A", "B"]
    assert read_texts(browser, "#rows .reference")[2] == MARKUP
    assert "<b>.tsv" in read_texts(browser, "p")[0]
    assert browser.execute_script("return [...document.images].map(i => i.width > 0)") == [True] * 3

    click_button(browser, "input")
    click_button(browser, "input")
    assert read_texts(browser, "#rows .input") == ["ea", "dd", "abcde", "abc"]
    Select(browser.find_element(By.ID, "kind")).select_by_value("model")
    assert read_texts(browser, "#rows .input") == ["abcde", "abc"]
    browser.find_element(By.ID, "filter").send_keys("CDE")
    assert read_texts(browser, "#rows .input") == ["abcde"]
    click_button(browser, "attention")
    assert browser.find_element(By.TAG_NAME, "canvas").size["width"] > 100
    assert browser.title.startswith("Diagnosis")
    assert browser.get_log("browser") == []


def test_error_table_is_paginated(browser, model, tmp_path):
    result = model.evaluate([("abc", "A", "<i>")], by="3", attention=True)
    cases = [replace(result.cases[0], line=line) for line in range(1, 10_001)]
    seqloom.write_report(replace(result, cases=cases), page := tmp_path / "page.html")
    browser.get(page.as_uri())
    assert "<i>" in read_texts(browser, "section td")
    click_button(browser, "Next")
    assert read_texts(browser, "#count") == ["101 to 200 of 10,000"]
    assert read_texts(browser, "#rows td:first-child") == [str(line) for line in range(101, 201)]


@pytest.mark.parametrize("name", ["evaluate", "diagnose"])
def test_page_renders_without_errors_to_list(browser, command, model_directory, tmp_path, name):
    (data := tmp_path / "test.tsv").write_text("abc\tC B A\n")
    page = tmp_path / "page.html"
    assert command(name, model_directory, data, "--report", page)[0] == 0
    browser.get(page.as_uri())
    assert (read_texts(browser, "#count"), browser.get_log("browser")) == (["None"], [])


def test_label_table_keeps_most_frequently_missed_labels():
    references = [*map(str, range(300)), "299", "299", "250"]
    outputs = [*map(str, range(300)), "0", "0", "0"]
    table = tabulate_labels(Evaluation([], [], None, labels=score_labels(outputs, references)))
    assert (len(table.rows), table.rows[1][0], table.rows[2][0]) == (201, "299", "250")
    assert "of 300 labels" in table.text
