//! What a column's heading says about its cells.
//!
//! There is no end to the names of currencies and units, so a heading names the amount only if
//! every one of its words is known.

use super::{cell, languages};

/// A longer text is part of a title.
const MAX_WORDS: usize = 6;
/// These only separate words. Any other sign, such as `$` or `%`, counts as a word.
const PUNCTUATION: &str = "_-–./()[]:*?!,'’\"";

const ZPU: &str = "zpu tzpu";
const ADDRESS: &str = "address addresses addr adresse adres adress dirección direccion endereço \
    indirizzo адрес 地址 wallet";
const PAYEE: &str = "to recipient recipients payee destination beneficiary receiver empfänger \
    destinataire destinatario account";
/// They make an address somebody else's, or one that is not in use.
const NOT_THE_PAYEE: &str = "from sender sending source payer origin refund return change own our \
    my old previous former backup alternative alternate secondary fallback contract token fee \
    referrer referral input";
const AMOUNT: &str = "amount amounts amt value betrag montant importe monto importo valor bedrag \
    belopp kwota сумма 金额 金額";
/// They name the amount where no heading has a better word.
const MONEY: &str =
    "sum total pay payment payout salary wage wages reward quantity qty coins tokens net";
/// They may stand beside a name for the amount without changing what it means.
const FILLER: &str = "in to of the for send due owed payable transfer withdrawal monthly weekly \
    bonus invoice refund claim grant prize airdrop dividend commission payroll final \
    january february march april may june july august september october november december \
    jan feb mar apr jun jul aug sep oct nov dec";
/// Other sums, which could be meant in place of the amount, or be added to it or taken from it.
const ADJUSTMENT: &str = "gross fee fees tax vat bonus tip deduction deductions discount \
    commission adjustment adjusted correction corrected withheld withholding advance refund \
    subtotal paid due owed outstanding remaining balance times count multiplier revised \
    percent share split %";
const IDENTIFIER: &str = "id no nr num number # invoice order code zip index";
const DESCRIPTION: &str = "date time day period method type name frequency ref reference";
const FREE_TEXT: &str = "note notes memo comment comments description label name remark remarks \
    message reason purpose details";
const MEASURE: &str = "year month week hours days rate price";

/// The words of a heading, in lower case.
#[derive(Default)]
pub(super) struct Heading {
    words: Vec<String>,
    pub(super) mentions_a_currency: bool,
}

impl Heading {
    pub(super) fn new(text: &str) -> Self {
        let mut words: Vec<String> = Vec::new();
        let mut previous = ' ';
        for c in text.replace("tZPU", "ZPU").chars() {
            // As in `recipientAddress`.
            let starts_a_word = previous.is_lowercase() && c.is_uppercase();
            let continues = (cell::is_letter(previous) && cell::is_letter(c) && !starts_a_word)
                || (previous.is_numeric() && c.is_numeric());
            previous = c;
            if c.is_whitespace() || PUNCTUATION.contains(c) {
                continue;
            }
            match words.last_mut() {
                Some(word) if continues => word.extend(c.to_lowercase()),
                _ => words.push(c.to_lowercase().collect()),
            }
            if words.len() > 2 * MAX_WORDS {
                break;
            }
        }
        let mentions_a_currency =
            cell::mentions_a_currency(text) || cell::mentions_a_currency(&words.join(" "));
        let english = words.iter().flat_map(|word| languages::in_english(word).split(' '));
        Self { words: english.map(String::from).collect(), mentions_a_currency }
    }

    /// Whether it has one of the words of `list`, which spaces separate.
    pub(super) fn has(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_in(list, word))
    }

    /// Whether it is one of the words of `list`, and nothing more.
    pub(super) fn is(&self, list: &str) -> bool {
        self.words.len() == 1 && self.has(list)
    }

    pub(super) fn says_zpu(&self) -> bool {
        self.has(ZPU) && self.is_plain_amount()
    }

    /// Whether it speaks of an address or a payee, in whatever role.
    pub(super) fn mentions_an_address(&self) -> bool {
        self.words.len() <= MAX_WORDS && (self.has(ADDRESS) || self.has(PAYEE))
    }

    pub(super) fn names_the_payee(&self) -> bool {
        self.mentions_an_address() && !self.names_somebody_else()
    }

    pub(super) fn names_somebody_else(&self) -> bool {
        self.has(NOT_THE_PAYEE)
    }

    /// Whether it speaks of an amount, in whatever unit.
    pub(super) fn mentions_an_amount(&self) -> bool {
        let is_amount = self.has(AMOUNT) || (self.has(ZPU) && !self.has(ADDRESS));
        self.words.len() <= MAX_WORDS && is_amount && !self.describes()
    }

    /// Whether it names a sum of money, and has no word that could change the sum's meaning.
    pub(super) fn is_plain_amount(&self) -> bool {
        let is_year = |word: &str| word.parse().is_ok_and(|year| (2020..2100_u32).contains(&year));
        let is_known = |word: &String| {
            is_year(word) || [AMOUNT, ZPU, MONEY, FILLER].iter().any(|list| is_in(list, word))
        };
        // `Pay to` is about the payee, and `Amount in` about what was received.
        let has_direction = self.words.last().is_some_and(|word| is_in("to in", word));
        let names_a_sum = self.has(AMOUNT) || self.has(ZPU) || self.has(MONEY);
        names_a_sum && !has_direction && self.words.iter().all(is_known)
    }

    /// Whether it names any sum that could have a bearing on what is paid.
    pub(super) fn mentions_a_sum(&self) -> bool {
        let names_a_sum = [AMOUNT, ZPU, MONEY, ADJUSTMENT].iter().any(|list| self.has(list));
        names_a_sum && !self.describes() && !self.has(ADDRESS)
    }

    /// Whether it counts in something else than whole ZPU.
    pub(super) fn has_another_unit(&self) -> bool {
        let scales = "units cents thousands millions k m µ μ u milli micro nano 000 1000 % percent";
        self.mentions_a_currency || self.has(scales)
    }

    /// Whether its cells are expected to be bare numbers.
    pub(super) fn is_numeric(&self) -> bool {
        self.has(IDENTIFIER) || self.has(MEASURE) || self.mentions_a_sum()
    }

    /// Whether it has any word that is known here.
    pub(super) fn has_a_known_word(&self) -> bool {
        let lists = [ZPU, ADDRESS, PAYEE, NOT_THE_PAYEE, AMOUNT, MONEY, ADJUSTMENT, IDENTIFIER];
        lists.iter().chain(&[DESCRIPTION, FREE_TEXT, MEASURE]).any(|list| self.has(list))
    }

    /// Whether people type anything under it, or nothing.
    pub(super) fn is_free_text(&self) -> bool {
        self.words.is_empty() || self.has(FREE_TEXT)
    }

    /// Whether it is about a payment without being its sum, as `Payment date` is.
    fn describes(&self) -> bool {
        let is_about_a_sum = self.has(AMOUNT) && !self.has("date");
        (self.has(IDENTIFIER) || self.has(DESCRIPTION)) && !is_about_a_sum
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Whether these cells have one heading for addresses and another for amounts.
pub(super) fn is_header(cells: &[String]) -> bool {
    // A row with `5 ZPU` is a payment.
    let could_be_heading = |text: &&String| !cell::is_number(text);
    let headings: Vec<_> =
        cells.iter().filter(could_be_heading).map(|text| Heading::new(text)).collect();
    let is_amount = |heading: &Heading| heading.mentions_an_amount() || heading.is_plain_amount();
    let has_address = headings.iter().any(|it| it.mentions_an_address() && !is_amount(it));
    has_address && headings.iter().any(is_amount)
}
