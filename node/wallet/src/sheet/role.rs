//! What a column beside the address and the amount is for, going by its heading.

use super::heading::Heading;

/// What a column's heading makes of its cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Currency,
    Network,
    Status,
    /// A mark, a date or a transaction here says that the row is not to be paid.
    Exclusion,
    /// Where only some rows have a date here, those may have been paid on it.
    PaymentDate,
    /// A row needs a mark here to be paid.
    Approval,
    Direction,
    /// Some chains tell an exchange's customers apart by one. ZPU has none.
    Tag,
    Sum,
    /// Addresses that are not meant to be paid.
    OtherAddress,
    Text,
}

impl Role {
    pub(super) fn of(heading: &Heading) -> Self {
        let is_a_price = heading.has("fee fiat price native local quote spot");
        let is_currency = heading.has("currency ccy asset coin token symbol ticker denomination")
            || heading.is("unit units");
        let is_exclusion = heading.has("paid sent cancelled canceled void skip hold exclude")
            || heading.has("excluded ignore done txid txhash tx hash");
        if is_currency && !is_a_price && !heading.has("amount value address id") {
            Self::Currency
        } else if heading.has("network chain blockchain") && !heading.has("fee") {
            Self::Network
        } else if heading.has("status") {
            Self::Status
        } else if is_exclusion && !heading.has("for by to from amount hours days leave") {
            Self::Exclusion
        } else if heading.has("date")
            && heading.has("payment pay payout transfer transaction settlement")
            && !heading.has("due")
        {
            Self::PaymentDate
        } else if heading.has("approved approval include included")
            || heading.is("active send valid eligible verified enabled selected")
        {
            Self::Approval
        } else if heading.has("type direction kind side action") {
            Self::Direction
        } else if heading.has("tag") && heading.has("destination memo") {
            Self::Tag
        } else if heading.mentions_a_sum() {
            Self::Sum
        } else if heading.names_somebody_else() {
            Self::OtherAddress
        } else {
            Self::Text
        }
    }
}
