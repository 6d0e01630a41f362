//! `key new`, `key show` and `key passphrase`, and the forms of a key file.

use std::fs;

use tempfile::NamedTempFile;
use zpu_consensus::SecretKey;

use crate::{Ran, run};

const SECRET: &str = "a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7a7";

/// Written by release 0.1.0. Never regenerate it: every later release must open it.
const FIXTURE: &str = include_str!("../fixtures/key-v1.json");
const FIXTURE_PASSPHRASE: &str = "zwölf Boxkämpfer";
const FIXTURE_ADDRESS: &str = "tzpu1qqu7myx6578e7fsjauu8hp5pufq9qrgwc3n7jfk00dlnunu4t59msr9s9jf";
/// Likewise, with an accent typed as two code points.
const DECOMPOSED: &str = include_str!("../fixtures/key-v1-decomposed.json");
const DECOMPOSED_ADDRESS: &str = "tzpu1qr0qs8nz4z7mddgfghvq49vmnjjmgeqnrls0lqdul43dqg2qqutn73al4xs";

fn open(contents: impl AsRef<[u8]>, passphrase: &str) -> Ran {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    run(passphrase, &["key", "show", "--check", file.path().to_str().unwrap()])
}

#[test]
fn a_new_key_is_private_and_opens_only_with_its_passphrase() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my key.json");
    let name = path.to_str().unwrap();
    let address = run("right", &["key", "new", name]).address();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
    assert_eq!(run("", &["key", "show", name]).address(), address);
    assert_eq!(run("right", &["key", "show", "--check", name]).address(), address);
    run("wrong", &["key", "show", "--check", name]).refused(1, "passphrase is wrong");

    let other = folder.path().join("other");
    let plain = run("", &["key", "new", "--unencrypted", other.to_str().unwrap()]).address();
    assert_ne!(plain, address);
    assert_eq!(open(fs::read(other).unwrap(), "").address(), plain);
}

#[test]
fn an_accent_may_be_typed_as_one_code_point_or_as_two() {
    let spellings = ["caf\u{e9}", "cafe\u{301}"];
    let folder = tempfile::tempdir().unwrap();
    for (name, [made, typed]) in [("a", spellings), ("b", [spellings[1], spellings[0]])] {
        let path = folder.path().join(name);
        let address = run(made, &["key", "new", path.to_str().unwrap()]).address();
        assert_eq!(open(fs::read(&path).unwrap(), typed).address(), address);
    }
    assert_eq!(open(FIXTURE, "zwo\u{308}lf Boxka\u{308}mpfer").address(), FIXTURE_ADDRESS);
    for typed in spellings {
        assert_eq!(open(DECOMPOSED, typed).address(), DECOMPOSED_ADDRESS);
    }
}

#[test]
fn key_new_leaves_an_existing_file_alone() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, SECRET).unwrap();
    run("word", &["key", "new", file.path().to_str().unwrap()]).refused(1, "exists already");
    assert_eq!(fs::read_to_string(&file).unwrap(), SECRET);
}

#[test]
fn an_empty_passphrase_makes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    run("", &["key", "new", path.to_str().unwrap()]).refused(1, "passphrase is empty");
    assert!(!path.exists());
}

#[test]
fn the_first_release_s_key_file_opens_however_it_was_saved() {
    for text in [FIXTURE.into(), format!("\u{feff} {}", FIXTURE.replace('\n', " \r\n"))] {
        assert_eq!(open(text, FIXTURE_PASSPHRASE).address(), FIXTURE_ADDRESS);
    }
}

#[test]
fn an_altered_key_file_is_refused_with_the_cause() {
    let thief = SecretKey::from_bytes(&[1; 32]).address().to_string();
    let cases = [
        (FIXTURE.replace(FIXTURE_ADDRESS, &thief), "was altered"),
        (FIXTURE.replace("\"passes\": 3", "\"passes\": 1"), "was altered"),
        (FIXTURE.replace("\"ciphertext\": \"", "\"ciphertext\": \"00"), "was altered"),
        (FIXTURE.replace("\"version\": 1", "\"version\": 2"), "upgrade"),
        (FIXTURE.replace("65536", "4000000000"), "damaged"),
        (FIXTURE.replace("\"lanes\": 4", "\"lanes\": 0"), "Argon2id"),
        (FIXTURE[..100].into(), "not a usable key file"),
    ];
    for (text, cause) in cases {
        open(text, FIXTURE_PASSPHRASE).refused(1, cause);
    }
}

#[test]
fn the_address_of_a_damaged_key_is_not_shown_or_mined_to_when_that_can_be_known() {
    let mut sealed: serde_json::Value = serde_json::from_str(FIXTURE).unwrap();
    sealed["salt"] = "00".repeat(16).into();
    let file = NamedTempFile::new().unwrap();
    let name = file.path().to_str().unwrap();
    fs::write(&file, sealed.to_string()).unwrap();
    run(FIXTURE_PASSPHRASE, &["key", "show", name]).refused(1, "was altered");
    run(FIXTURE_PASSPHRASE, &["mine", "--address", name]).refused(2, "was altered");
    assert!(run("", &["key", "show", name]).stdout.contains("\"checked\":false"));

    sealed["ciphertext"] = "00".repeat(47).into();
    fs::write(&file, sealed.to_string()).unwrap();
    run("", &["key", "show", name]).refused(1, "damaged");

    fs::write(&file, FIXTURE).unwrap();
    assert!(run(FIXTURE_PASSPHRASE, &["key", "show", name]).stdout.contains("\"checked\":true"));
}

#[test]
fn a_hex_key_loads_however_it_was_saved() {
    let expected = SecretKey::from_bytes(&[0xa7; 32]).address().to_string();
    let utf16 = format!("\u{feff}{SECRET}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        SECRET.into(),
        format!("{SECRET}\n"),
        format!("{SECRET}\r\n"),
        format!("\u{feff}{SECRET}"),
        format!("0x{SECRET}"),
        format!("\u{feff} 0x{} \r\n\r\n", SECRET.to_uppercase()),
    ];
    for bytes in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(open(bytes, "").address(), expected);
    }
}

#[test]
fn a_bad_hex_key_is_explained_and_never_quoted() {
    let cases = [
        (SECRET[1..].into(), "it has 63"),
        (format!("{SECRET}00"), "it has 66"),
        (format!("{}g", &SECRET[..63]), "character 64"),
        (format!("\"{SECRET}\""), "character 1 "),
        (FIXTURE_ADDRESS.into(), "holds an address"),
        ("abandon ".repeat(24), "wallet restore"),
        (" \n".into(), "empty"),
        (SECRET.repeat(300), "too large"),
    ];
    for (text, cause) in cases {
        let ran = open(text, "");
        ran.refused(1, cause);
        assert!(!ran.stderr.contains(&SECRET[..16]), "{}", ran.stderr);
    }
}

#[test]
fn a_secret_on_the_command_line_is_refused_and_not_repeated() {
    let ran = run("", &["send", "--key", SECRET, "--to", FIXTURE_ADDRESS, "--amount", "1"]);
    ran.refused(1, "put it in a file");
    assert!(!ran.stderr.contains(SECRET));
}
