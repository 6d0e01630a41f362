//! `wallet restore` gives a backup's own wallet, or nothing.

use bip39::Mnemonic;

use crate::{Ran, run_with_input};

type Words = Vec<&'static str>;

/// Restores into a new folder, and checks that a refusal leaves it empty.
fn restore(text: &str, flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my.wallet");
    let args = [&["wallet", "restore", path.to_str().unwrap()], flags].concat();
    let ran = run_with_input("word", &args, text);
    assert_eq!(folder.path().read_dir().unwrap().count(), usize::from(ran.code == Some(0)));
    ran
}

/// A backup that `mistake` turns into the valid words of another wallet.
fn backup_that_survives(mistake: impl Fn(&Words) -> Words) -> Words {
    let mut random = fastrand::Rng::with_seed(1);
    let mut backups = (0..20_000).map(|_| {
        let entropy: [u8; 32] = std::array::from_fn(|_| random.u8(..));
        Mnemonic::from_entropy(&entropy).unwrap().words().collect()
    });
    let survives = |words: &Words| Mnemonic::parse_normalized(&mistake(words).join(" ")).is_ok();
    backups.find(survives).unwrap()
}

#[test]
fn half_of_a_backup_is_no_wallet_unless_that_is_asked_for() {
    let words = backup_that_survives(|words| words[..12].to_vec());
    let half = words[..12].join(" ");
    restore(&half, &[]).refused(1, "--word-count 12");
    restore(&half, &["--word-count", "12"]).address();
    restore(&half, &["--word-count", "13"]).refused(2, "12, 15, 18, 21 or 24");
}

#[test]
fn a_card_in_two_columns_gives_its_own_wallet() {
    let across = |words: &Words| (0..12).flat_map(|row| [words[row], words[row + 12]]).collect();
    let words = backup_that_survives(across);
    let own = restore(&words.join(" "), &[]).address();
    let numbered =
        |row: usize| format!("{}. {}\t{}. {}\n", row + 1, words[row], row + 13, words[row + 12]);
    assert_eq!(restore(&(0..12).map(numbered).collect::<String>(), &[]).address(), own);

    let bare = |row: usize| format!("{}\t{}\n", words[row], words[row + 12]);
    restore(&(0..12).map(bare).collect::<String>(), &[]).refused(1, "number them");
    restore(&across(&words).join(" "), &["--address", &own]).refused(1, "and not tzpu1");
}

#[test]
fn the_first_four_letters_of_each_word_are_enough() {
    let words = backup_that_survives(Words::clone);
    let stamped: Vec<_> = words.iter().map(|word| format!("{word:.4}").to_uppercase()).collect();
    assert_eq!(
        restore(&stamped.join("\n"), &[]).address(),
        restore(&words.join(" "), &[]).address()
    );
}

#[test]
fn words_in_another_language_are_named_as_such() {
    for word in ["a\u{301}baco ", "abeille ", "あいこくしん\u{3000}"] {
        restore(&word.repeat(24), &[]).refused(1, "only English");
    }
}
