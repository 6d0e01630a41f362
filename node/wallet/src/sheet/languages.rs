//! The words of other languages that say what a column is for, or whether a row is due.
//!
//! Each is read as its English word, so that the rules are written once. The languages are Chinese,
//! Dutch, French, German, Italian, Japanese, Polish, Portuguese, Russian, Spanish and Swedish: those
//! in which the headings of addresses and amounts are known.

use std::{collections::HashMap, sync::LazyLock};

/// English words, each with those that mean it. Spaces separate them.
const WORDS: &[(&str, &str)] = &[
    (
        "paid",
        "bezahlt gezahlt ausgezahlt beglichen überwiesen payé payée payés réglé réglée versé viré \
         acquitté pagado pagada abonado abonada liquidado paga pagato pagata saldato betaald \
         voldaan overgemaakt betald betalt utbetald zapłacone zapłacono zapłacony opłacone \
         opłacona wypłacone оплачено оплачен оплачена выплачено 已支付 已付 已付款 已发放 已转账 \
         支払済 支払済み 支払い済み 振込済 振込済み 済 済み",
    ),
    (
        "sent",
        "gesendet versendet envoyé envoyée enviado enviada inviato verzonden verstuurd skickad \
         wysłane wysłano отправлено 已发送 送金済 送金済み",
    ),
    (
        "cancelled",
        "storniert storno abgebrochen gestrichen annulé annulée cancelado cancelada anulado anulada \
         annullato annullata geannuleerd makulerad avbruten annullerad anulowane anulowano \
         отменено отменён отменен 已取消 取消 作废 キャンセル 取り消し",
    ),
    (
        "rejected",
        "abgelehnt refusé rejeté rechazado rejeitado recusado rifiutato afgewezen avvisad \
         odrzucone отклонено 已拒绝 却下",
    ),
    (
        "done",
        "erledigt abgeschlossen terminé effectué completado hecho concluído feito completato \
         eseguito voltooid afgerond zakończone выполнено завершено 已完成 完成 完了",
    ),
    (
        "hold",
        "gesperrt zurückgestellt bloqué suspendu bloqueado suspendido suspenso bloccato sospeso \
         geblokkeerd spärrad wstrzymane приостановлено заблокировано 暂停 冻结 保留",
    ),
    (
        "refunded",
        "erstattet remboursé reembolsado rimborsato terugbetaald återbetald zwrócone возвращено \
         已退款 返金済み",
    ),
    (
        "unpaid",
        "unbezahlt offen fällig ausstehend impayé dû pendiente pendente aberto onbetaald \
         openstaand obetald niezapłacone nieopłacone ожидает 未支付 未付 未付款 待支付 待付款 未払い 未払",
    ),
    (
        "approved",
        "genehmigt freigegeben freigabe approuvé validé aprobado aprovado approvato goedgekeurd \
         godkänd zatwierdzone одобрено утверждено 已批准 审批 承認 承認済み",
    ),
    (
        "pay",
        "zahlen bezahlen auszahlen überweisen payer pagar pagare betalen betala płacić платить",
    ),
    ("do not pay", "不要支付 不支付 勿付 支払不要"),
    ("already", "bereits schon déjà ya já già reeds redan już уже"),
    ("not", "nicht pas não non niet inte ej nie не"),
    ("no", "nein nee nej нет 否 いいえ falsch faux falso onwaar falskt fałsz ложь"),
    (
        "yes",
        "ja oui sí sì sim tak да 是 はい wahr vrai verdadero verdadeiro vero waar prawda истина",
    ),
    (
        "status",
        "zahlungsstatus zustand statut état estado estatus situação stato betaalstatus stan статус \
         состояние 状态 狀態 支付状态 付款状态 状態 状況 ステータス 支払状況",
    ),
    ("currency", "währung devise monnaie moneda divisa moeda valuta waluta валюта 币种 货币 通貨"),
    ("network", "netzwerk réseau rede rete netwerk nätverk sieć сеть 网络 ネットワーク"),
    (
        "fee",
        "gebühr gebühren frais comisión taxa commissione kosten avgift opłata prowizja комиссия \
         手续费 手数料",
    ),
    ("tax", "steuer mwst taxe tva impuesto iva imposto btw moms podatek налог ндс 税 税金"),
    ("deduction", "abzug abzüge retenue descuento desconto trattenuta inhouding avdrag удержание"),
    ("bonus", "prämie zulage prime bono bônus premio premia премия 奖金 賞与"),
    ("gross", "brutto brut bruto lordo"),
    ("net", "netto neto líquido"),
    ("payment date", "zahlungsdatum zahldatum betaaldatum betaldatum 支付日期 付款日期 支払日"),
    ("payment", "zahlung paiement pagamento betaling betalning płatności оплаты платежа"),
    ("date", "datum fecha дата 日期 日付"),
    ("invoice", "rechnung facture factura fatura fattura factuur faktura счёт 发票 請求書"),
    ("name", "nom nombre nome naam namn imię nazwa имя фио 姓名 名前 氏名"),
    (
        "note",
        "notiz bemerkung verwendungszweck remarque commentaire nota concepto observação opmerking \
         kommentar uwagi примечание комментарий 备注 備考 メモ",
    ),
];

/// "Paid" in Portuguese is "payment" in Spanish, so only a cell is read so, and no heading.
const PAID_IN_A_CELL: &str = "pago";

/// The months, which show that a title or a row is dated.
const MONTHS: &str = "january february march april may june july august september october november \
    december jan feb mar apr jun jul aug sep oct nov dec januar februar märz mai juni juli oktober \
    dezember janvier février mars avril juin juillet août septembre octobre novembre décembre enero \
    febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre";

/// A file in a Windows code page has lost its accented letters, so each word is also listed so.
static ENGLISH: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let mut english = HashMap::new();
    for (meaning, words) in WORDS {
        for word in words.split_whitespace() {
            english.insert(word.to_owned(), *meaning);
            if word.contains(|c: char| c.is_ascii()) {
                english.insert(word.replace(|c: char| !c.is_ascii(), "\u{fffd}"), *meaning);
            }
        }
    }
    english
});

/// The English for a word in lower case, or the word itself.
pub(super) fn in_english(word: &str) -> &str {
    ENGLISH.get(word).copied().unwrap_or(word)
}

/// A cell's [phrase](super::cell::phrase), with the known words in English.
pub(super) fn phrase_in_english(phrase: &str) -> String {
    match phrase {
        PAID_IN_A_CELL => "paid".into(),
        _ => phrase.split(' ').map(in_english).collect::<Vec<_>>().join(" "),
    }
}

pub(super) fn is_a_month(word: &str) -> bool {
    MONTHS.split_whitespace().any(|month| month == word)
}
