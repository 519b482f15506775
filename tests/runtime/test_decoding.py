import codecs

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reflexion_graph.runtime.decoding import decoded

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), max_size=60)


@given(texts, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("task,reference\r\nCafé?,€5\r\n", "utf-8")
@example("# coding: cp1252\nCafé", "utf-8")
@example("+/v8 is no byte order mark", "utf-8")
@example("", "utf-8-sig")
@example("", "utf-16")
def test_unicode_reads_back_however_short_or_odd(text, encoding):
    assert decoded(text.encode(encoding), "a.txt") == text


def test_big_endian_utf_16_reads_back():
    assert decoded(codecs.BOM_UTF16_BE + "Größe".encode("utf-16-be"), "a.txt") == "Größe"


@pytest.mark.parametrize(
    "text", ["é", "“hi” — it is", "q;a\n£5 ÷ 2?;£2,5", "x" * 50_000 + " Größe"], ids=range(4)
)
def test_windows_1252_reads_back(text):
    assert decoded(text.encode("cp1252"), "a.csv") == text


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "task".encode("utf-16-le"), "Здравствуй, мир".encode("cp1251")]
)
def test_other_bytes_are_refused_by_name(data):
    with pytest.raises(ValueError, match=r"a\.csv is not text"):
        decoded(data, "a.csv")
