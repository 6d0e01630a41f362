//! Sheets that could pay the wrong person or sum, through `send --batch`. The rules have many more
//! cases in `zpu-wallet`'s own tests.

use anyhow::Result;
use zpu_api::MempoolQuery;
use zpu_consensus::{Address, amount};
use zpu_testnet::Node;

use crate::process::*;

const A: Address = Address([7; 32]);
const B: Address = Address([8; 32]);

/// In `text`, `@A` and `@B` stand for the addresses. It is saved as Windows-1252.
fn pay(node: &Node, text: &str, flags: &[&str]) -> Result<Cli> {
    let text = text.replace("@A", &A.to_string()).replace("@B", &B.to_string());
    let bytes: Vec<_> = text.chars().map(|c| c as u8).collect();
    let sheet = file(node, &format!("{}.csv", fastrand::u64(..)), bytes)?;
    Cli::start(node, &[&["send", "--yes", "--dev-account=1", "--batch", &sheet], flags].concat())
}

#[test]
fn a_sheet_pays_what_it_means() -> Result<()> {
    let node = regtest()?;
    let mut due = 0;
    for (text, flags, zpu) in [
        ("Refund address,Recipient,Amount\n@B,@A,1", &[][..], "1"),
        ("Address,Amount (USD),ZPU\n@A,250,5", &[], "5"),
        ("address,amount\n@A,1.125", &[], "1.125"),
        ("address,amount\n@A,1E-05", &[], "0.00001"),
        ("address,amount\n@A,10\n@A,2.5\nTotal,12.5", &[], "12.5"),
        ("name,address,amount\r\nRené,@A,2\r\n", &[], "2"),
        ("Old,New,Gross,Net\n@B,@A,4,3", &["--address-column=new", "--amount-column=D"], "3"),
    ] {
        pay(&node, text, flags)?.finish(0)?;
        node.api().regtest_mine(1, None)?;
        due += amount::parse(zpu)?;
        assert_eq!(node.api().account(&A)?.balance, due, "{text}");
    }
    assert_eq!(node.api().account(&B)?.balance, 0);
    Ok(())
}

#[test]
fn a_doubtful_cell_is_named_and_nothing_is_paid() -> Result<()> {
    let node = regtest()?;
    let typo = A.to_string().replace("tzpu", "tzup") + ",1\n@B,2";
    for (text, place) in [
        ("Refund address,Recipient,Amount\n@A,Bob,1", "row 1, column A"),
        ("address,amount,currency\n@A,250,USD", "row 2, column C"),
        ("Employee no,Address\n40117,@A", "--amount-column"),
        (&typo, "row 1, column A"),
        ("address,amount,note\n@A,1,\"urgent\n@B,2,", "row 2, column C"),
        ("address,amount,note\n@A,1,500,", "row 2, column B"),
        ("address,amount\n@A,1.000\n@B,2.500", "could be 2500"),
        ("address,amount,note\n@A,1,\n@B,2,Paid in cash", "row 3, column C"),
        ("address,amount,Payment date\n@A,1,2026-05-03\n@B,2,", "row 2, column C"),
        ("address,amount\n@A,10\nTotal,12.5", "add up to 10"),
        ("address,amount,status\n@A,1,due\n@B,2,cancelled", "row 3, column C"),
    ] {
        pay(&node, text, &[])?.fails(place)?;
    }
    assert_eq!(node.api().mempool(MempoolQuery::default())?.pending, 0);
    Ok(())
}
