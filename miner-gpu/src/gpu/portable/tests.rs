//! The shaders as Macs and Windows get them: translated by the same naga that wgpu uses.

use std::collections::HashSet;

use naga::{
    back::{self, hlsl, msl},
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};

use super::{ATTEMPT, LAYER};

const ENTRY_POINTS: [(&str, &str); 3] =
    [(LAYER, "main"), (ATTEMPT, "inputs"), (ATTEMPT, "digests")];

/// One entry point's module, with its constants set.
fn module(source: &str, entry: &str) -> (naga::Module, ModuleInfo) {
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
    let info = validator.validate(&module).unwrap();
    let outputs = module.overrides.iter().map(|_| ("outputs".to_owned(), 256.0));
    let entry = Some((naga::ShaderStage::Compute, entry));
    let constants = outputs.collect();
    let (module, info) =
        back::pipeline_constants::process_overrides(&module, &info, entry, &constants).unwrap();
    (module.into_owned(), info.into_owned())
}

/// The oldest version without packed dot products, and a recent one with them.
fn to_metal(source: &str, entry: &str) -> [String; 2] {
    let (module, info) = module(source, entry);
    [(2, 0), (3, 1)].map(|lang_version| {
        let options =
            msl::Options { lang_version, fake_missing_bindings: true, ..Default::default() };
        let (text, translation) =
            msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translation.entry_point_names.iter().all(Result::is_ok));
        text
    })
}

/// For the old compiler and the new.
fn to_hlsl(source: &str, entry: &str) -> [String; 2] {
    let (module, info) = module(source, entry);
    [hlsl::ShaderModel::V5_1, hlsl::ShaderModel::V6_4].map(|shader_model| {
        let options =
            hlsl::Options { shader_model, fake_missing_bindings: true, ..Default::default() };
        let mut text = String::new();
        let pipeline = hlsl::PipelineOptions::default();
        let translation =
            hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
        assert!(translation.entry_point_names.iter().all(Result::is_ok));
        text
    })
}

/// The variables that are declared twice in one scope. naga writes one statement a line.
fn redeclared(code: &str) -> Vec<&str> {
    let mut scopes = vec![HashSet::new()];
    let mut repeated = Vec::new();
    for line in code.lines() {
        let declared =
            line.split_once(" = ").map(|(left, _)| left.split_whitespace().collect::<Vec<_>>());
        if let Some([.., kind, name]) = declared.as_deref()
            && [kind, name]
                .iter()
                .all(|word| word.chars().all(|c| c.is_alphanumeric() || "_:".contains(c)))
            && !scopes.last_mut().unwrap().insert(*name)
        {
            repeated.push(*name);
        }
        for character in line.chars() {
            match character {
                '{' => scopes.push(HashSet::new()),
                '}' => drop(scopes.pop()),
                _ => {}
            }
        }
    }
    repeated
}

#[test]
fn every_shader_translates_for_metal_and_directx_with_no_name_declared_twice() {
    for (source, entry) in ENTRY_POINTS {
        for code in [to_metal(source, entry), to_hlsl(source, entry)].concat() {
            assert!(code.contains(entry));
            assert_eq!(redeclared(&code), [""; 0], "{code}");
        }
    }
}

#[test]
fn packed_dot_products_that_share_an_operand_would_be_caught() {
    let [_, recent] = to_metal(&LAYER.replace("dot_words(a, b.", "dot4I8Packed(a, b."), "main");
    assert_eq!(redeclared(&recent).len(), 3);
}
