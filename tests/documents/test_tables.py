# ruff: noqa: RUF001
import pytest

from agentbox.documents import charsets, western

WESTERN = [
    "Monat;Umsatz €\nMärz;1,5\nJänner;2",
    "name,city\nJosé,São Paulo\nSøren,Århus\nZoë,Besançon",
    "item,price\nCafé,£3.50",
    "Größe;Fläche m²;°C\n3;4;5",
    "Année;Coût\n2026;1\xa0200 €\nà l’été;3",
    "Año;Nº;¿Pagado?\n2026;1;Sí",
    "Descrição;Preço\nPão;2",
    "note\n“Don’t” – he said…",
    "Päivä;Määrä\n1;2",
]
OTHERS = [
    ("Miesiąc;Sprzedaż\nStyczeń;100\nŁódź;200", "cp1250"),
    ("Měsíc;Příjmení\nBřezen;Dvořák", "cp1250"),
    ("Hónap;Előző\nMárcius;Győr", "cp1250"),
    ("Şehir;Satış\nİzmir;3", "cp1254"),
    ("Месяц;Продажи\nЯнварь;100", "cp1251"),
    ("id;да\n1;он", "cp1251"),
    ("Μήνας;Ποσό", "cp1253"),
    ("שם;עיר", "cp1255"),
    ("月,売上\n一月,100", "cp932"),
    ("月份,销售\n一月,100", "gbk"),
    ("이름,금액", "cp949"),
]


@pytest.mark.parametrize("table", WESTERN)
def test_a_short_table_from_a_western_excel_reads_as_it_was_typed(table):
    assert charsets.decode(table.encode("cp1252"), "") == table


@pytest.mark.parametrize(("table", "codec"), OTHERS)
def test_a_table_in_another_set_is_not_taken_for_a_western_one(table, codec):
    assert not western.reads_well(table.encode(codec))
