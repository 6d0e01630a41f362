//! Whole sheets. In each, `@A`, `@B` and `@C` stand for addresses.

use zpu_consensus::{Address, amount};

use super::*;

const PAYEES: [(&str, Address); 3] =
    [("@A", Address([7; 32])), ("@B", Address([8; 32])), ("@C", Address([9; 32]))];

fn with_addresses(text: &str) -> String {
    let mut text = text.to_owned();
    for (name, address) in PAYEES {
        let address = address.to_string();
        text = text.replace(name, &address);
        text = text.replace(&name.to_lowercase(), &address.to_uppercase());
        text = text.replace(&name.replace('@', "~"), &address.replace("tzpu", "tzpv"));
    }
    text
}

/// The payments, as in `2:@A=1.5 3:@B=1000`, or the error.
fn outcome(bytes: &[u8], address: &str, amount: &str) -> Result<String, String> {
    let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
    let columns = Columns { address: named(address), amount: named(amount) };
    let sheet = parse(bytes, &columns).map_err(|error| error.to_string())?;
    let describe = |row: &Row| {
        let (name, _) = PAYEES.iter().find(|(_, address)| *address == row.to).unwrap();
        format!("{}:{name}={}", row.number, amount::format(row.amount))
    };
    Ok(sheet.rows.iter().map(describe).collect::<Vec<_>>().join(" "))
}

fn read_named(text: &str, address: &str, amount: &str) -> Result<String, String> {
    outcome(with_addresses(text).as_bytes(), address, amount)
}

#[track_caller]
fn assert_read(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(read_named(text, "", "").as_deref(), Ok(*expected), "{text}");
    }
}

/// Each case has the start of its error, and a part of the rest.
#[track_caller]
fn assert_refused(cases: &[(&str, &str, &str)]) {
    for (text, place, cause) in cases {
        let result = read_named(text, "", "");
        let is_right = |error: &String| error.starts_with(place) && error.contains(cause);
        assert!(result.as_ref().is_err_and(is_right), "{text}\n{result:?}");
    }
}

#[test]
fn every_ordinary_layout_gives_the_same_payments_with_their_own_row_numbers() {
    for (text, first, second) in [
        ("address,amount\n@A,1.5\n@B,1000\n", 2, 3),
        ("@A,1.5\n@B,1000", 1, 2),
        ("1,5;@A\n1000;@b", 1, 2),
        ("Payroll\n1.5,@A\n1000,@B", 2, 3),
        ("```csv\n@A,1.5\n@B,1.000E+03\n```", 2, 3),
        ("Payroll for May\n\n@A, 1.5\r@B, 1000\r\n", 3, 4),
        ("sep=;\nADDRESS;AMOUNT\n@A;1,5\n@B;1.000,00\n", 3, 4),
        ("sep=;\n1,5;@A\n1000;@B", 2, 3),
        (
            "Pay to our own staff, amount due in May,,\n\n,,\nName,To,Amount (ZPU)\n\
             \"A,\nB\",@A,1.5\n\n\nC,@B,\"1,000.00\"\n,,\n",
            5,
            8,
        ),
        ("\tAmount\tWallet address\t\n\t 1.5 \t @A \t\n\t1000\t@B\t\n", 2, 3),
        ("\"address\"|\"amount\"\n\"@A\"|\"1.5\"\n@B|1 000", 2, 3),
        ("| Payee | Amount |\n|---|--:|\n| @A | 1.5 |\n| @B | 1000 |", 3, 4),
        ("recipientAddress,amount_zpu\n'@A,'1.5\n=\"@B\",=\"1000\"", 2, 3),
        ("Adresse;Betrag\n\u{200b}@A\u{200e};1,5\n@B;1\u{a0}000", 2, 3),
        ("Payee,Address,Salary\nAda,@A,1.5\nBob,@B,1000", 2, 3),
        ("address,amount\n@A,1.5\n\u{feff}Address,Amount\n@B,1000", 2, 4),
        ("# first half\n@A,1.5\n# second half\n@B,1000", 2, 4),
        ("Date,2026-05-01\nBatch,42\nto,value\n@A,1.5\n@B,1000", 4, 5),
    ] {
        assert_read(&[(text, &format!("{first}:@A=1.5 {second}:@B=1000"))]);
    }
}

#[test]
fn encodings_are_read_and_workbooks_are_named() {
    let text = with_addresses("name,address,amount\nRené,@A,1.5\n");
    let windows_1252: Vec<_> = text.chars().map(|c| c as u8).collect();
    let wide = |unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    for bytes in [windows_1252, wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        assert_eq!(outcome(&bytes, "", "").as_deref(), Ok("2:@A=1.5"));
    }
    assert!(outcome(b"PK\x03\x04\x14\0", "", "").unwrap_err().contains("workbook"));
    assert!(outcome(&wide(u16::to_le_bytes)[2..], "", "").unwrap_err().contains("UTF-8"));
    let euros = [b"address,amount (\x80)\n", with_addresses("@A,5").as_bytes()].concat();
    assert!(outcome(&euros, "", "").unwrap_err().starts_with("row 1, column B"));
}

#[test]
fn only_the_payee_s_address_is_paid() {
    assert_read(&[
        ("Refund address,Recipient,Amount\n@A,@B,5", "2:@B=5"),
        ("From address,To address,Amount\n@A,@B,5", "2:@B=5"),
        ("Email address,Wallet,Amount\nada@example.org,@B,5", "2:@B=5"),
    ]);
    assert_refused(&[
        ("Refund address,Recipient,Amount\n@A,Bob,5", "row 1, column A", "--address-column"),
        ("From,Amount\n@A,5", "row 1, column A", "--address-column"),
        ("Address,New address,Amount\n@A,@B,5", "row 1, column B", "--address-column"),
        ("Address,Amount,Note\n@A,5,use @B", "row 2, column C", "second address"),
        ("Address,Recipient,Amount\n@A,,5\n,@B,6", "row 1, column B", "--address-column"),
        ("address,amount\n@Ax,1", "row 2, column A", "64 characters"),
        ("address,amount\n@A,1\n,1", "row 3, column A", "missing"),
        ("address,amount,destination tag\n@A,1.5,77", "row 2, column C", "tag"),
    ]);
}

#[test]
fn only_an_amount_in_zpu_is_paid() {
    assert_read(&[
        ("Address,Amount (USD),ZPU\n@A,250,5", "2:@A=5"),
        ("Address,Bonus amount,Email\n@A,5,ada@eth.example", "2:@A=5"),
        ("address,amount,currency,network\n@A,250,ZPU,ZPU testnet", "2:@A=250"),
        ("Address,Amount,Asset,Value (EUR)\n@A,5,zpu,250", "2:@A=5"),
        ("Employee no,Hours,Rate,Address,Amount\n40117,8,2,@A,16", "2:@A=16"),
        ("Address,Amount,Due,Payment\n@A,5.5,1.6.2026,Invoice 12", "2:@A=5.5"),
        ("Address,Amount,Fee,Total,Payment date\n@A,5,0,5.00,2026-05-01", "2:@A=5"),
    ]);
    assert_refused(&[
        ("Address,Amount (USD)\n@A,250", "row 1, column B", "not in ZPU"),
        ("Address,amountUsd\n@A,250", "row 1, column B", "not in ZPU"),
        ("Address,Amount (XYZ)\n@A,250", "row 1, column B", "--amount-column"),
        ("Address,Amount (mZPU)\n@A,250", "row 1, column B", "not in ZPU"),
        ("Address,Amount in units\n@A,250", "row 1, column B", "not in ZPU"),
        ("Address,Amount ($),Total\n@A,250,260", "row 1, column B", "not in ZPU"),
        ("Address,Amount in,Amount out\n@A,250,", "row 1, column B", "--amount-column"),
        ("Address,Amount paid\n@A,250", "row 1, column B", "--amount-column"),
        ("Address,ZPU balance\n@A,250", "row 1, column B", "--amount-column"),
        ("address,amount,currency\n@A,1,ZPU\n@B,250,USD", "row 3, column C", "not in ZPU"),
        ("address,amount,coin\n@A,250,SOL", "row 2, column C", "not in ZPU"),
        ("address,amount,Währung\n@A,250,EUR", "row 2, column C", "not in ZPU"),
        ("address,amount,network\n@A,250,ERC20", "row 2, column C", "another network"),
        ("All amounts in USD\naddress,amount\n@A,250", "row 1, column A", "Amount (ZPU)"),
        ("In thousands\n@A,250", "row 1, column A", "Amount (ZPU)"),
        ("Rate (USD),Hours,Address,Amount\n50,5,@A,250", "row 1, column A", "Amount (ZPU)"),
        ("Rate,Hours,Address,Amount\n$50,5,@A,250", "row 2, column A", "Amount (ZPU)"),
        ("Address,Amount,Note\n@A,250,as agreed in USD", "row 2, column C", "Amount (ZPU)"),
        ("Employee no,Address\n40117,@A", "row 1", "--amount-column"),
        ("Employee no,\n40117,@A", "row 1, column A", "--amount-column"),
        ("Address,Amount,Fee,Net\n@A,5,0.1,4.9", "row 2, column C", "--amount-column"),
        ("Address,Gross amount,Net amount\n@A,5,4", "row 2, column B", "--amount-column"),
        ("Address,Amount,ZPU\n@A,250,5", "row 2, column B", "--amount-column"),
        ("address,amount,amount\n@A,1.5,2", "row 2, column C", "--amount-column"),
    ]);
}

#[test]
fn a_row_that_may_not_be_due_is_refused() {
    assert_read(&[
        ("Address,Amount,Status,Paid,State\n@A,1,Due,no,CA\n@B,2,due,,NY", "2:@A=1 3:@B=2"),
        ("Invoice,Address,Amount,Approved by\n#1042,@A,1,Ada", "2:@A=1"),
    ]);
    for (heading, first, second) in [
        ("Status", "due", "Completed"),
        ("Status", "approved", "pending"),
        ("Status", "approved", ""),
        ("Paid on", "", "2026-05-01"),
        ("Paid?", "FALSE", "TRUE"),
        ("TxID", "", "c00a69af"),
        ("Approved", "yes", ""),
        ("Pay?", "yes", "no"),
        ("Eligible", "TRUE", "FALSE"),
        ("Employment", "", "Terminated"),
        ("Type", "withdrawal", "deposit"),
        ("Note", "rent", "CANCELLED"),
        ("Note", "Paid leave", "Paid in cash"),
        ("Note", "Household", "HOLD - left company"),
        ("Note", "On holiday", "put on hold by HR"),
        ("Note", "to be paid", "paid 3/5"),
        ("Note", "not paid", "sent 2026-05-03"),
        ("Payment date", "", "2026-05-03"),
        ("Note", "", "left us - don't pay!"),
    ] {
        let text = format!("address,amount,{heading}\n@A,1,{first}\n@B,2,{second}");
        assert_refused(&[(&text, "row 3, column C", "delete the row")]);
    }
    assert_refused(&[
        ("name,address,amount\n# Bob,@B,2", "row 2, column A", "delete the row"),
        ("@A,1\n#@B,2", "row 2, column A", "starts with"),
    ]);
}

#[test]
fn a_row_that_is_not_due_is_refused_in_other_languages_and_code_pages() {
    assert_read(&[
        ("Name;Adresse;Betrag;Status\nAda;@A;1;offen\nBob;@B;2;offen", "2:@A=1 3:@B=2"),
        ("Nom;Adresse;Montant;Payé\nAda;@A;1;non\nBob;@B;2;", "2:@A=1 3:@B=2"),
        ("Dirección;Importe;Estado;Equipo\n@A;1;pendiente;ventas", "2:@A=1"),
    ]);
    for (heading, first, second) in [
        ("Zahlungsstatus", "offen", "bezahlt"),
        ("Bemerkung", "Miete", "bereits überwiesen"),
        ("Bemerkung", "nicht bezahlt", "bitte nicht zahlen"),
        ("Bezahlt am", "", "3.5.2026"),
        ("Freigegeben", "ja", "nein"),
        ("Statut", "à payer", "payé"),
        ("Remarque", "", "Annulé"),
        ("Estado", "pendiente", "pagado"),
        ("Observação", "", "pago"),
        ("Stato", "da pagare", "pagato"),
        ("Статус", "не оплачено", "оплачено"),
        ("状态", "未支付", "已支付"),
        ("Maksettu", "", "x"),
        ("Ödendi", "", "✓"),
    ] {
        let text = format!("Adresse;Betrag;{heading}\n@A;1;{first}\n@B;2;{second}");
        assert_refused(&[(&text, "row 3, column C", "elete the row")]);
        if text.chars().all(|c| u8::try_from(c).is_ok()) {
            let windows_1252: Vec<_> = with_addresses(&text).chars().map(|c| c as u8).collect();
            assert!(outcome(&windows_1252, "", "").is_err(), "{text}");
        }
    }
}

#[test]
fn a_title_tells_one_month_from_the_next() {
    let read = |text: &str| parse(with_addresses(text).as_bytes(), &Columns::default()).unwrap();
    let is_dated = |note: &str| read(&format!("to,amount,for\n@A,1,{note}")).rows[0].is_dated;
    assert!(is_dated("INV-17") && is_dated("pay for May") && !is_dated("rent"));
    assert_eq!(read("Payroll, May\nto,amount\n@A,1").title, read("PAYROLL MAY\n@A;1").title);
    assert_ne!(read("to,Amount May\n@A,1").title, read("to,Amount June\n@A,1").title);
}

#[test]
fn no_payment_is_taken_for_a_title_or_swallowed_by_a_quote() {
    assert_refused(&[
        ("~A,1\n@B,2", "row 1, column A", "starts with"),
        ("~A 1\n@B,2", "row 1, column A", "starts with"),
        ("Ada,1\n@B,2", "row 1, column A", "starts with"),
        (",1\n@B,2", "row 1, column A", "missing"),
        ("Pay to Ada,1 ZPU\n@B,2", "row 1, column A", "starts with"),
        ("to,amount\nAda,1\nto,amount\n@B,2", "row 2, column A", "above the header"),
        ("~A,1\naddress,amount\n@B,2", "row 1, column A", "above the header"),
        ("@A,1\naddress,amount\n@B,2", "row 2, column A", "starts with"),
        ("address,amount,note\n@A,1,\"urgent\n@B,2,", "row 2, column C", "quote"),
        ("address,amount,note\n@A,1,\"urgent", "row 2, column C", "quote"),
        ("address,amount,note\n@A,1,\"urgent\n@B,2,\"late\n@C,3,", "row 2, column C", "quote"),
        ("name,address,amount\n\"Ada,@A,1\nBob\",@B,2", "row 2, column A", "quote"),
        ("@A,\n@B,2", "row 1, column B", "missing"),
        ("@A 1\n@B 2", "row 1", "one cell"),
        ("address,amount\n", "it has no payments", ""),
        ("hello", "it has no payments", ""),
    ]);
}

#[test]
fn an_amount_that_its_comma_may_have_split_is_refused() {
    assert_read(&[
        ("address,amount,invoice\n@A,1,5001\n@B,2,", "2:@A=1 3:@B=2"),
        ("address,amount,team\n@A,1,50\n@B,2.5,60", "2:@A=1 3:@B=2.5"),
        ("address,amount,note\n\"@A\",\"1\",\"500\"\n@B,2,3 chairs", "2:@A=1 3:@B=2"),
        ("address,amount,department\n@A,1,4410\n@B,2,4420", "2:@A=1 3:@B=2"),
        ("address;amount;note\n@A;1;500", "2:@A=1"),
    ]);
    assert_refused(&[
        ("address,amount,note\n@A,1,500,", "row 2, column B", "split"),
        ("address,amount,invoice\n@A,1,500", "row 2, column B", "--amount-column"),
        ("address,amount,hours\n@A,1,5\n@B,2,", "row 2, column B", "split"),
        ("address,amount,team\n@A,1,500\n@B,2.5,600", "row 2, column B", "split"),
        ("address,amount,note\n@A,1,5", "row 2, column B", "split"),
        ("address,amount,note\n@A,1,234.50 ZPU", "row 2, column B", "split"),
        ("address,amount,reference\n@A,1,50\n@B,2,75", "row 2, column B", "split"),
        ("address,amount,memo\n@A,1,2345", "row 2, column B", "split"),
        ("address,amount,invoice\n@A,1,500,", "row 2, column B", "split"),
        ("address,amount,invoice\n@A,1,500\n@B,2", "row 2, column B", "split"),
        ("address,amount,,\n@A,1,5,", "row 2, column C", "3 cells"),
        ("address,amount\n@A,1\n@B,1,5", "row 3, column C", "3 cells"),
        ("@A,1,5", "row 1", "3 cells"),
        ("address;amount\n\n@A;1.500", "row 3, column B", "could be 1500"),
    ]);
}

#[test]
fn a_total_is_passed_over_only_if_it_agrees() {
    assert_read(&[
        ("address,amount\n@A,10\n@B,2.5\nTotal,12.5", "2:@A=10 3:@B=2.5"),
        ("@A,10\nSubtotal,10\n@B,2\nSales total,2\nGrand total:,12", "1:@A=10 3:@B=2"),
        ("name,address,amount\nTOTAL,,3\nAda,@A,3", "3:@A=3"),
    ]);
    assert_refused(&[
        ("address,amount\n@A,10\nTotal,12.5", "row 3, column B", "add up to 10"),
        ("address,amount\n@A,10\nTotal,", "row 3, column B", "missing"),
        ("name,address,amount\nAda,@A,3\nTotal,@A,3", "row 3, column A", "must not have"),
    ]);
}

#[test]
fn named_columns_settle_a_doubt_but_never_pay_another_currency() {
    for (text, address, amount, expected) in [
        ("Address,New address,Amount\n@A,@B,5", "new address", "", "2:@B=5"),
        ("Address,Amount,Fee,Net\n@A,5,0.1,4.9", "", "Net", "2:@A=4.9"),
        ("Address,Amount,Currency,ZPU\n@A,250,USD,5", "", "ZPU", "2:@A=5"),
        ("address,amount,invoice\n@A,1,500", "", "amount", "2:@A=1"),
        ("Lompakko,Määrä,Note,Viite\n@A,5.5,vuokra,77", "A", "B", "2:@A=5.5"),
        ("Lompakko,Määrä\n@A,5", "a", "B", "2:@A=5"),
        ("Ada,@A,5\nBob,@B,6", "B", "C", "1:@A=5 2:@B=6"),
    ] {
        assert_eq!(read_named(text, address, amount).as_deref(), Ok(expected), "{text}");
    }
    for (text, address, amount, cause) in [
        ("Address,Amount (USD)\n@A,250", "", "B", "not in ZPU"),
        ("@A,250,USD", "A", "B", "not in ZPU"),
        ("Lompakko,Määrä,Tila\n@A,5,maksettu", "A", "B", "language is not known"),
        ("@A,1,500", "A", "B", "split"),
        ("Ada,~A,5\nBob,@B,6", "B", "C", "row 1, column B"),
        ("Address,Amount\n@A,5", "", "Net", "no column"),
        ("Address,Amount\n@A,5", "A", "A", "both"),
    ] {
        let error = read_named(text, address, amount).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_limit_on_payments_holds_at_its_boundary() {
    let line = with_addresses("@A,1\n");
    let sheet = parse(line.repeat(10_000).as_bytes(), &Columns::default()).unwrap();
    assert_eq!(sheet.rows.len(), 10_000);
    for count in [10_001, 50_000] {
        assert!(outcome(line.repeat(count).as_bytes(), "", "").unwrap_err().contains("split it"));
    }
}

/// One character is inserted, deleted or changed outside the amounts. A payee is then never lost,
/// added or paid another sum.
#[test]
fn a_slip_of_the_finger_is_harmless_or_refused() {
    let sheets = [
        "name,address,amount,note\nAda,@A,17,rent\nBob,@B,2.5,\"tea, milk\"\nEve,@C,300,\n",
        "@A;17\n@B;2,5\n@C;300\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for sheet in sheets.map(with_addresses) {
        for _ in 0..3000 {
            let mut text = sheet.clone();
            let at = random.usize(..text.len());
            let before = sheet[..at].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            let is_in_amount = before.ends_with([',', ';'])
                && (before.len() < at || sheet[at..].starts_with(|c: char| c.is_ascii_digit()));
            if is_in_amount {
                continue;
            }
            let slip = random.choice(["", "\"", ",", ";", "\n", " ", "\t", "x", "'", "#"]).unwrap();
            text.replace_range(at..at + random.usize(..2), slip);
            if let Ok(sheet) = parse(text.as_bytes(), &Columns::default()) {
                let paid: Vec<_> = sheet.rows.iter().map(|row| (row.to, row.amount)).collect();
                let due = [1_700_000_000, 250_000_000, 30_000_000_000];
                let due: Vec<_> = PAYEES.iter().map(|(_, to)| *to).zip(due).collect();
                assert_eq!(paid, due, "{text}");
            }
        }
    }
}
