import pytest

from mailfilter.mailboxes import Found, Skipped, read_path
from mailfilter.message.canonical import canonical
from mailfilter.message.parse import parse

ROWS = [
    ("spam", "Günstige Pillen, größer für Männer; jetzt"),
    ("ham", 'Grüße, bis "Montag"\nim Büro'),
]
CLEAN = (
    'IsSpam,Text\n1,"Günstige Pillen, größer für Männer; jetzt"\n0,"Grüße, '
    'bis ""Montag""\nim Büro"\n'
)
FORMS = {
    "clean": CLEAN.encode(),
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "windows-1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(',"', '\t"').replace("m,T", "m\tT").encode("utf-16"),
    "semicolons": ("sep=;\n" + CLEAN.replace(',"', ';"').replace("m,T", "m;T")).encode(),
    "title and empty rows": ("Our mail,\n,\n" + CLEAN.replace("\n0", "\n,\n\n0") + ",\n").encode(),
    "words": CLEAN.replace("IsSpam,Text", " label , MESSAGE ")
    .replace("\n1", "\nSpam")
    .replace("\n0", "\nHAM ")
    .encode(),
    "decimals": CLEAN.replace("\n1", "\n1.0").replace("\n0", "\n0.0").encode(),
    "no header": CLEAN.replace("IsSpam,Text\n1", "spam").replace("\n0", "\nham").encode(),
}


def read(tmp_path, data):
    (tmp_path / "rows").write_bytes(data)
    return list(read_path(tmp_path / "rows", 2**30))


@pytest.mark.parametrize("form", FORMS)
def test_a_table_as_spreadsheets_save_it(tmp_path, form):
    rows = read(tmp_path, FORMS[form])
    assert [(row.label, parse(canonical(row.raw)).text) for row in rows] == ROWS


@pytest.mark.parametrize("text", ["Win £500 now", "não, obrigado", "“quoted” – €5"])
def test_windows_1252_is_not_taken_for_another_code_page(tmp_path, text):
    (row,) = read(tmp_path, f'Label,Text\nspam,"{text}"\n'.encode("cp1252"))
    assert parse(canonical(row.raw)).text == text


def test_a_doubtful_row_is_skipped_by_line(tmp_path):
    good, *bad = read(
        tmp_path, b"Subject,Text,Class\nHi,there,ham\nA,b,maybe\n,,spam\nA,b,c,spam\n"
    )
    assert isinstance(good, Found) and parse(canonical(good.raw)).header("subject") == "Hi"
    assert all(isinstance(row, Skipped) for row in bad)
    assert [row.source[-2:] for row in bad] == [":3", ":4", ":5"]
