import csv
import gzip
import io
import json
import lzma
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reflexion_graph.runtime.rows import reader
from reflexion_graph.runtime.rows.reader import read_rows
from reflexion_graph.runtime.rows.row import Row

A, B = {"id": "a", "text": 'x, "y"\n  z'}, {"id": "b", "text": "é\u2028"}
LINES = f"{json.dumps(A)}\n\n{json.dumps(B, ensure_ascii=False)}\n"
TABLE = 'id,text\na,"x, ""y""\n  z"\n,\nb,é\u2028\n'

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rows(name)


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("rows.jsonl", LINES, [1, 3]),
        ("rows.json", LINES, [1, 3]),
        ("rows.jsonl", "\ufeff" + LINES.replace("\n", "\r\n"), [1, 3]),
        ("rows.jsonl.gz", gzip.compress(LINES.encode()), [1, 3]),
        ("rows.json", json.dumps([A, B], indent=1), [2, 6]),
        ("rows.csv", TABLE, [2, 5]),
        ("rows.jsonl.xz", lzma.compress(LINES.encode()), [1, 3]),
        ("ROWS.CSV.GZ", gzip.compress(TABLE.encode()), [2, 5]),
        ("rows.csv", "\ufeff" + TABLE.replace("\n", "\r\n").replace("id,text", "ID, Text,"), [2, 5]),
        ("rows.csv", 'id;text\na;"x, ""y""\n  z"\nb;é\u2028', [2, 4]),
        ("rows.tsv", 'id\ttext\na\t"x, ""y""\n  z"\nb\té\u2028', [2, 4]),
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_rows_with_their_lines(name, content, lines):
    found = read(name, content)
    assert [(row.number, row.fields) for row in found] == [(1, A), (2, B)]
    assert [int(re.search(r"line (\d+)", row.place)[1]) for row in found] == lines


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{}\n{"id": "cut\n{}', "a.jsonl, line 2: this is not JSON"),
        ("a.jsonl", "{}\n\n7", "line 3: a row must be a JSON object"),
        ("a.jsonl", '{"a":' * 100_000, "line 1: .*nested too deeply"),
        ("a.jsonl", b'{}\n{"a": "\xe9"}', "line 2: this is not UTF-8"),
        ("a.jsonl", " \n", "a.jsonl has no rows"),
        ("a.json", "[{},\n{}", "line 2, item 2: a comma or a closing bracket"),
        ("a.json", "[{}, {}, 3]", "line 1, item 3: a row must be"),
        ("a.txt", "id,text\n1,a", "name must end in .csv"),
        ("a.xlsx", b"PK\x03\x04\xff", "Save it as UTF-8 CSV"),
        ("a.json", "[{}]\n[{}]", "must end with the array's closing bracket"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-12], "Cannot read a.jsonl.gz"),
        ("a.jsonl.xz", lzma.compress(b"{}")[:20] + bytes(40), "Cannot read a.jsonl.xz"),
        ("a.csv", "id,text\n1,a\n2,b,c", "line 3: the row has 3 cells"),
        ("a.csv", 'id,text\n1,"open\n2,b', "line 2: this is not CSV"),
        ("a.csv", "id,ID\n1,2", "line 1: two columns"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_its_line(name, content, said):
    with pytest.raises(ValueError, match=said):
        read(name, content)


def test_a_missing_file_is_named():
    with pytest.raises(ValueError, match=r"Cannot read absent\.csv: No such file"):
        read_rows("absent.csv")


def test_the_limit_is_on_the_unpacked_size(monkeypatch):
    monkeypatch.setattr(reader, "LARGEST_FILE", 1 << 20)
    with pytest.raises(ValueError, match="limit of 1 MB"):
        read("a.jsonl.gz", gzip.compress(b"{}\n" * 400_000))


def test_a_cell_may_be_long():
    assert len(read("a.csv", "text\n" + "x" * 200_000)[0].fields["text"]) == 200_000


@given(st.lists(st.text()), st.sampled_from([json.dumps, repr]))
def test_a_list_in_a_cell_reads_back_as_json_or_python_wrote_it(texts, written):
    assert Row("", 1, {"tests": written(texts)}).texts("tests") == texts


def test_a_test_that_begins_with_a_list_is_one_test():
    assert Row("", 1, {"tests": "[1] == f(1)"}).texts("tests") == ["[1] == f(1)"]


def test_a_list_without_commas_is_not_run_together():
    with pytest.raises(ValueError, match="JSON list of texts"):
        Row("", 1, {"tests": "['assert f(1)'\n 'assert f(2)']"}).texts("tests")


@given(st.text("[]{}()'\",:\\ \n\0a1-").map("['".__add__))
def test_any_cell_is_read_as_data_without_a_crash(cell):
    assert isinstance(Row("", 1, {"data": cell}, is_from_table=True).structure("data"), str | list | tuple)


@in_one_folder
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1),
    st.sampled_from(",;\t"),
)
def test_a_written_table_reads_back(texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [row.fields["text"] for row in read("a.csv", table.getvalue())] == texts


@in_one_folder
@given(st.sampled_from(["a.csv", "a.json"]), st.text('[]{}",;:\n\r\0 a1').map(str.encode) | st.binary())
def test_any_bytes_give_rows_or_a_message_that_names_the_file(name, content):
    try:
        outcome = read(name, content)[0].place
    except ValueError as error:
        outcome = str(error)
    assert name in outcome
