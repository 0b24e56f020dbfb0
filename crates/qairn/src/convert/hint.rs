//! The options that would fix a model's open dimensions, ready to paste.

use std::collections::BTreeSet;

use qairn_import::{Dim, OpenInput};

pub(super) fn options_to_paste(inputs: &[OpenInput]) -> String {
    let (flags, keyword) = symbols_to_paste(inputs).unwrap_or_else(|| shapes_to_paste(inputs));
    format!("give the shapes that you need, as in\n  {flags}\nor in Python\n  {keyword}")
}

fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// For several inputs whose open dimensions all have names, which they usually share.
fn symbols_to_paste(inputs: &[OpenInput]) -> Option<(String, String)> {
    let mut symbols = BTreeSet::new();
    (inputs.len() > 1).then_some(())?;
    for input in inputs {
        for dim in input.shape.as_ref()? {
            if let Dim::Open(symbol) = dim {
                symbols.insert(symbol.as_ref()?);
            }
        }
    }
    let flag = |symbol| format!("--define-symbol {}", shell_word(&format!("{symbol}=128")));
    let flags: Vec<_> = symbols.iter().map(flag).collect();
    let pairs: Vec<_> = symbols.iter().map(|symbol| format!("({symbol:?}, 128)")).collect();
    Some((flags.join(" "), format!("define_symbol=[{}]", pairs.join(", "))))
}

fn shapes_to_paste(inputs: &[OpenInput]) -> (String, String) {
    let (mut flags, mut configs) = (Vec::new(), Vec::new());
    for OpenInput { name, shape } in inputs {
        let example = |(axis, dim): (usize, &Dim)| match (axis, dim) {
            (_, Dim::Fixed(length)) => length.to_string(),
            (0, Dim::Open(_)) => "1".into(),
            (_, Dim::Open(_)) => "128".into(),
        };
        let dims = shape.as_ref().map(|dims| dims.iter().enumerate().map(example).collect());
        let dims = dims.unwrap_or_else(|| vec!["1,3,224,224".to_owned()]).join(",");
        flags.push(format!("--input-shape {}", shell_word(&format!("{name}={dims}"))));
        configs.push(format!(r#"{{"name": {name:?}, "shape": [{dims}]}}"#));
    }
    (flags.join(" "), format!("input_tensor_config=[{}]", configs.join(", ")))
}
