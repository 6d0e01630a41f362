//! What the text of one cell looks like, whichever column it is in.

/// The shortest address of any well-known chain has this many characters.
const SHORTEST_ADDRESS: usize = 26;
/// An error quotes this many bytes of a cell at most, which is enough for an address.
const MAX_QUOTE: usize = 70;
/// Money that is not ZPU. Codes that are also names or common words, such as `ADA`, are left out.
const CURRENCY_CODES: &[&str] = &[
    "aed", "ars", "aud", "bch", "bnb", "brl", "btc", "cad", "chf", "clp", "cny", "czk", "dkk",
    "doge", "dollar", "dollars", "egp", "eth", "eur", "euro", "euros", "gbp", "hkd", "huf", "idr",
    "ils", "inr", "jpy", "kes", "krw", "ltc", "mxn", "myr", "ngn", "nok", "nzd", "pkr", "pln",
    "rmb", "sats", "satoshi", "satoshis", "sek", "sgd", "thb", "trx", "twd", "uah", "usd", "usdc",
    "usdt", "vnd", "xbt", "xmr", "xrp", "zar", "mzpu", "uzpu", "kzpu",
];
const CURRENCY_SIGNS: &str = "$¢£¥€₹₽₩₺₴₦₱₫₪฿₿";

/// Takes off what surrounds a value without being part of it: space, characters that do not show,
/// quotes, and the guards `'…` and `="…"` that keep a spreadsheet from reformatting a cell.
pub(super) fn clean(cell: &str) -> &str {
    let is_padding = |c: char| {
        let is_invisible = matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{1a}');
        c.is_whitespace() || is_invisible || "\"'“”‘’".contains(c)
    };
    let cell = cell.trim_start();
    let unguarded = if cell.starts_with("=\"") { &cell[1..] } else { cell };
    unguarded.trim_matches(is_padding)
}

/// Whether it is a letter, or stands for one of a Windows code page.
pub(super) fn is_letter(c: char) -> bool {
    c.is_alphabetic() || c == char::REPLACEMENT_CHARACTER
}

/// The runs of letters and digits.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !is_letter(c) && !c.is_numeric()).filter(|run| !run.is_empty())
}

/// Whether it holds a ZPU address, whole or damaged.
pub(super) fn has_address(cell: &str) -> bool {
    cell.as_bytes().windows(5).any(|start| start.eq_ignore_ascii_case(b"tzpu1"))
}

/// Whether it holds a ZPU address, one with a typo in its prefix, or one of another chain.
pub(super) fn resembles_an_address(cell: &str) -> bool {
    let is_code = |run: &str| {
        run.len() >= SHORTEST_ADDRESS && run.is_ascii() && run.contains(char::is_numeric)
    };
    has_address(cell) || runs(cell).any(is_code)
}

/// Whether it is a number in any country's spelling, with no other word than `ZPU`.
pub(super) fn is_number(cell: &str) -> bool {
    let cell = cell.to_ascii_lowercase().replace("tzpu", "").replace("zpu", "").replace("e-", "");
    let is_part = |c: char| c.is_ascii_digit() || ".,'’ \u{202f}+-()".contains(c);
    cell.contains(|c: char| c.is_ascii_digit()) && cell.chars().all(is_part)
}

/// Whether it is a date in digits, such as `2026-05-01`, `5/1/26` or `1.5.2026`.
pub(super) fn is_date(cell: &str) -> bool {
    let parts: Vec<_> = cell.splitn(4, ['-', '/', '.', ' ', 'T']).collect();
    let is_digits = |part: &&str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    parts.len() >= 3 && parts[..3].iter().all(is_digits) && parts[1].len() <= 2
}

pub(super) fn is_zpu(text: &str) -> bool {
    text.eq_ignore_ascii_case("zpu") || text.eq_ignore_ascii_case("tzpu")
}

fn is_currency_code(word: &str) -> bool {
    CURRENCY_CODES.iter().any(|code| code.eq_ignore_ascii_case(word))
}

/// Whether it names another currency anywhere, by its code or its sign.
pub(super) fn mentions_a_currency(text: &str) -> bool {
    text.contains(|c| CURRENCY_SIGNS.contains(c))
        || text.split(|c: char| !c.is_alphabetic()).any(is_currency_code)
}

/// Whether it is another currency's code or sign, and nothing else.
pub(super) fn is_a_currency(cell: &str) -> bool {
    is_currency_code(cell) || (cell.chars().count() == 1 && CURRENCY_SIGNS.contains(cell))
}

/// Whether one of its words is another currency or a sum of it, such as `$50` or `EUR`.
pub(super) fn has_a_price(cell: &str) -> bool {
    let is_around_unit = |c: char| c.is_ascii_digit() || ".,-()!".contains(c);
    cell.split_whitespace().any(|word| is_a_currency(word.trim_matches(is_around_unit)))
}

/// Whether a title says that the sheet's figures are not plain ZPU.
pub(super) fn mentions_another_unit(text: &str) -> bool {
    let lower = text.to_lowercase();
    let scales = ["in thousands", "in millions", "in cents", "in units", "000s", "'000"];
    mentions_a_currency(text) || scales.iter().any(|scale| lower.contains(scale))
}

/// Lower case, with single spaces in place of punctuation: `Not-paid!` gives `not paid`.
pub(super) fn phrase(cell: &str) -> String {
    runs(&cell.to_lowercase()).collect::<Vec<_>>().join(" ")
}

/// The cell for an error message. What could be a key is left out.
pub(super) fn quote(cell: &str) -> String {
    let could_be_a_key =
        |run: &str| run.len() >= 64 && run.chars().skip(2).all(|c| c.is_ascii_hexdigit());
    let start = &cell[..cell.floor_char_boundary(2 * MAX_QUOTE)];
    if runs(start).any(could_be_a_key) {
        return "a text of 64 hex digits".into();
    }
    let end = cell.floor_char_boundary(MAX_QUOTE);
    let rest = if end < cell.len() { "…" } else { "" };
    format!("{:?}", format!("{}{rest}", &cell[..end]))
}

/// A column's name in a spreadsheet: `A` for the first, and `AA` for the 27th.
pub(super) fn letter(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    match column / 26 {
        0 => last.to_string(),
        more => format!("{}{last}", letter(more - 1)),
    }
}
