//! The part of JSON Schema that the node's OpenAPI document uses. Any other keyword is an error,
//! so that none passes unchecked.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// Checks `value`, and that the schema describes every field that it has.
pub(crate) fn check(document: &Value, schema: &Value, value: &Value) -> Result<()> {
    let described = apply(document, schema, value)?;
    for name in value.as_object().into_iter().flat_map(|fields| fields.keys()) {
        ensure!(described.contains(&name.as_str()), "the field {name} is not described");
    }
    Ok(())
}

/// Gives the names of the fields that the schema describes.
fn apply<'a>(document: &'a Value, schema: &'a Value, value: &Value) -> Result<Vec<&'a str>> {
    let mut described = Vec::new();
    for (keyword, rule) in schema.as_object().context("the document has no schema here")? {
        let list = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
        let text = rule.as_str().unwrap_or_default();
        let holds = match keyword.as_str() {
            "description" | "format" => true,
            "type" => list.iter().any(|name| has_type(value, name)),
            "enum" => list.contains(value),
            "minimum" => value.as_f64().is_none_or(|it| Some(it) >= rule.as_f64()),
            "pattern" => value.as_str().is_none_or(|it| matches(text, it)),
            "required" => {
                list.iter().all(|name| name.as_str().and_then(|it| value.get(it)).is_some())
            }
            "$ref" => {
                let target = document.pointer(text.trim_start_matches('#'));
                described.extend(apply(document, target.context("a dangling $ref")?, value)?);
                true
            }
            "allOf" => {
                for part in list {
                    described.extend(apply(document, part, value)?);
                }
                true
            }
            "oneOf" => {
                let fits: Vec<_> = list.iter().flat_map(|it| apply(document, it, value)).collect();
                described.extend(fits.concat());
                fits.len() == 1
            }
            "items" => {
                for item in value.as_array().into_iter().flatten() {
                    check(document, rule, item)?;
                }
                true
            }
            "properties" => {
                for (name, schema) in rule.as_object().into_iter().flatten() {
                    described.push(name);
                    let field = value.get(name).map(|field| check(document, schema, field));
                    field.transpose().with_context(|| format!("in {name}"))?;
                }
                true
            }
            _ => bail!("the keyword {keyword} is not known to this test"),
        };
        ensure!(holds, "{value} breaks {keyword}: {rule}");
    }
    Ok(described)
}

fn has_type(value: &Value, name: &Value) -> bool {
    let own = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if name == "integer" && !number.is_f64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    name == own
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern {
        "^[0-9]+$" => !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()),
        "^([0-9a-fA-F]{2})*$" => hex::decode(text).is_ok(),
        _ => panic!("the pattern {pattern} is not known to this test"),
    }
}
