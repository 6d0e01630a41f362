//! Tests of reading, layering and checking the flags.

use clap::{Args, Parser};

use super::*;
use crate::error::Error;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    mining: MiningSettings,
}

pub(crate) fn parse(line: &str) -> MiningSettings {
    Command::parse_from(shlex::split(&format!("test {line}")).unwrap()).mining
}

const EVERY_FLAG: &str = "--backend exec --exec 'a \"b c\"' --exec d --devices '1, 3' \
    --threads 3 --gemm int8 --tile 1x2 --avoid-gemm fp8,naive --batch 7 --job-secs 0.25 \
    --spot-check 0 --worker-timeout 5 --headroom 1.5GiB --gpu-sms 8 --gpu-samples 'a b' \
    --allow-software --temp-stop 85 --temp-start 70 --max-rate 1e6 --pause-when-busy \
    --power-limit '250, 300' --core-clock 1500";

#[test]
fn every_flag_survives_a_child_a_config_and_layering() {
    let settings = parse(EVERY_FLAG);
    let json = serde_json::to_value(&settings).unwrap();
    let set = json.as_object().unwrap().values().filter(|value| !value.is_null()).count();
    let command = MiningSettings::augment_args(clap::Command::new("mining"));
    let variables = command.get_arguments().filter(|flag| flag.get_env().is_some()).count();
    assert_eq!(set, variables, "a flag lacks a variable or a test");

    let child = Command::parse_from(["test".to_owned()].into_iter().chain(settings.to_args()));
    assert_eq!(child.mining, settings);
    assert_eq!(serde_json::from_value::<MiningSettings>(json).unwrap(), settings);
    assert_eq!(MiningSettings::default().or(settings.clone()), settings);
    assert_eq!(settings.clone().or(parse("--threads 9 --exec z")), settings);
}

#[test]
fn a_config_gives_a_limit_as_one_number_or_as_a_list() {
    let read = |text| serde_json::from_str::<MiningSettings>(text);
    let settings = read(r#"{"power-limit": 250, "core-clock": [1500, 1600]}"#).unwrap();
    assert_eq!(settings, parse("--power-limit 250 --core-clock 1500,1600"));
    let refusal = read(r#"{"power-limit": "250W"}"#).unwrap_err().to_string();
    assert!(refusal.contains("a whole number such as 250"), "{refusal}");
}

#[test]
fn a_back_end_chosen_by_flags_beats_the_config() {
    let cpu = parse("--backend cpu").or(parse("--backend exec --exec a"));
    assert_eq!((cpu.validate(), cpu.backend()), (Ok(()), Backend::Cpu));
    let exec = parse("--exec a").or(parse("--backend gpu"));
    assert_eq!((exec.validate(), exec.backend()), (Ok(()), Backend::Exec));
}

#[test]
fn a_no_beats_the_yes_of_a_config() {
    assert!(!parse("--pause-when-busy=no").or(parse("--pause-when-busy")).pauses_when_busy());
}

#[test]
fn nonsense_is_refused_by_name() {
    for (line, cause) in [
        ("--threads 0", "--threads is 0"),
        ("--batch 999999999", "--batch is 999999999"),
        ("--job-secs NaN", "--job-secs is NaN"),
        ("--worker-timeout=-1", "--worker-timeout is -1"),
        ("--max-rate 0", "--max-rate is 0"),
        ("--power-limit 250000", "--power-limit is 250000"),
        ("--core-clock 1500,1600 --devices 0,1,2", "has 2 values, and --devices names 3"),
        ("--devices 0,1,0", "GPU 0 twice"),
        ("--tile 128x256x128", "--gemm fused-int8"),
        ("--temp-stop 185", "--temp-stop is 185"),
        ("--temp-start 60", "higher --temp-stop"),
        ("--temp-start 80 --temp-stop 80", "higher --temp-stop"),
        ("--backend exec", "needs --exec"),
        ("--backend cpu --exec a", "--backend cpu"),
        ("--exec ' '", "is empty"),
        ("--exec 'a \"b'", "unclosed quote"),
    ] {
        let error = parse(line).validate().unwrap_err();
        assert!(matches!(&error, Error::Usage(text) if text.contains(cause)), "{line}: {error}");
    }
    let misspelt = serde_json::from_str::<MiningSettings>(r#"{"job_secs": 1}"#).unwrap_err();
    assert!(misspelt.to_string().contains("job-secs"));
}
