"""Common names of statistics. A name raises the prior odds that its row is a summary."""

import re
import unicodedata
from typing import NamedTuple

_TERMS = {
    "sum": """total totals subtotal subtotals grandtotal sum sums summe gesamt gesamtsumme insgesamt
        zwischensumme gesamtergebnis ergebnis somme soustotal totaux totale totali subtotale somma
        suma soma totales totaal subtotaal totalt summa ialt yhteensä razem ogółem celkem součet
        spolu összesen ukupno skupaj toplam jumlah tổng σύνολο итого итог всего сумма разом всього
        общо 合計 合计 总计 總計 小計 小计 総計 합계 소계 총계 المجموع الإجمالي مجموع סהכ कुल รวม""",
    "mean": """mean means average avg mittelwert mittel durchschnitt moyenne media média promedio
        gemiddelde medel medelvärde gennemsnit gjennomsnitt keskiarvo średnia průměr átlag ortalama
        ratarata среднее середнє 平均 平均值 平均値 평균 المتوسط ממוצע औसत""",
    "median": "median médiane mediana mediaan медиана 中央値 中位数",
    "deviation": """sd std stdev stddev deviation standardabweichung stabw écarttype desviación
        desvio deviazione отклонение 標準偏差 标准差 표준편차""",
    "variance": "variance var varianz varianza дисперсия",
    "standard_error": "se sem stderr standarderror",
    "count": "n count anzahl nombre effectif recuento количество",
    "minimum": "min minimum mínimo minimo мин минимум 最小 最小值 最小値",
    "maximum": "max maximum máximo massimo макс максимум 最大 最大值 最大値",
}
_STATISTIC_BY_TERM = {
    term.casefold(): name for name, terms in _TERMS.items() for term in terms.split()
}
# Terms that are also ratings, given names or region codes.
_HOMONYMS = {
    *("average", "mittel", "moyenne", "media", "média", "medel", "среднее", "średnia"),
    *("max", "min", "макс", "massimo", "máximo", "n", "sd", "se", "sem", "var", "nombre"),
}


class Term(NamedTuple):
    statistic: str
    is_homonym: bool  # The label is also plausible on a data row.


def find_term(label: str) -> Term | None:
    """Return the statistic that `label` names, as a whole or in one of its words."""
    words = re.split(r"[\s.,:;()\[\]=/_\"'-]+", unicodedata.normalize("NFC", label).casefold())
    if (joined := "".join(words)) in _STATISTIC_BY_TERM:
        return Term(_STATISTIC_BY_TERM[joined], joined in _HOMONYMS)
    terms = (word for word in words if len(word) > 2 and word in _STATISTIC_BY_TERM)
    return next((Term(_STATISTIC_BY_TERM[term], is_homonym=True) for term in terms), None)
