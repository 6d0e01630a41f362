//! The statistics as CSV, with amounts in ZPU.
//!
//! Every cell is a number, a time or an address, so none needs quotes or can be a formula. A figure
//! that is not known is an empty cell.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use time::UtcDateTime;
use zpu_api::{LargestAccounts, MinerShares, Series};
use zpu_consensus::amount;

pub(super) fn series(series: &Series) -> Response {
    let mut text = String::from(
        "start_utc,start_ms,blocks,height,work,attempts_per_s,difficulty,block_time_s,payments,fees,supply\n",
    );
    for point in &series.points {
        let fees = point.fees.as_ref().and_then(|units| units.parse::<u128>().ok());
        let cells = [
            date(point.start_ms),
            point.start_ms.to_string(),
            point.blocks.to_string(),
            point.height.to_string(),
            point.work.to_string(),
            optional(point.attempts_per_s),
            optional(point.difficulty),
            optional(point.block_time_s),
            optional(point.payments),
            optional(fees.map(amount::format_sum)),
            amount::format_sum(point.supply),
        ];
        text += &(cells.join(",") + "\n");
    }
    file(&format!("series-{}", series.period), text)
}

pub(super) fn miners(shares: &MinerShares) -> Response {
    let mut text = String::from("address,blocks,share\n");
    for miner in &shares.miners {
        text += &format!("{},{},{}\n", miner.address, miner.blocks, miner.share);
    }
    if shares.other_blocks > 0 {
        let share = shares.other_blocks as f64 / shares.blocks as f64;
        text += &format!("others,{},{share}\n", shares.other_blocks);
    }
    file(&format!("miners-{}", shares.period), text)
}

pub(super) fn accounts(accounts: &LargestAccounts) -> Response {
    let mut text = String::from("address,balance,share\n");
    for account in &accounts.largest {
        let balance = amount::format(account.balance);
        text += &format!("{},{balance},{}\n", account.address, account.share);
    }
    file("accounts", text)
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// In the form that spreadsheets take for a time. One after the year 9999 is left out.
fn date(time_ms: u64) -> String {
    let Ok(moment) = UtcDateTime::from_unix_timestamp((time_ms / 1000) as i64) else {
        return String::new();
    };
    let (hour, minute, second) = moment.as_hms();
    format!("{} {hour:02}:{minute:02}:{second:02}", moment.date())
}

fn file(name: &str, text: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    (headers, text).into_response()
}
