//! Encodings files, as AIMET and QAIRT write them.
//!
//! ```
//! use qairn_ir::{DType, Graph, Op, TensorType, Unary, passes};
//! use qairn_quant::encodings::Encodings;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut graph = Graph::new("example");
//! let x = graph.add_input("x", TensorType::new(DType::F32, [3]));
//! graph.outputs = graph.add_node("y", Op::Unary(Unary::Exp), &[x])?;
//!
//! let file = br#"{"version": "2.0.0", "encodings": [
//!     {"name": "x", "output_dtype": "uint8", "y_scale": 0.01, "y_zero_point": 100},
//!     {"name": "y", "output_dtype": "uint8", "y_scale": 0.02}]}"#;
//! Encodings::parse(file)?.apply(&mut graph)?;
//! passes::simplify(&mut graph, &passes::Options::default())?;
//! assert!(graph.tensors.iter().all(|tensor| tensor.ty.quant.is_some()));
//! # Ok(())
//! # }
//! ```

mod applied;
mod apply;
mod entry;
mod lookup;
mod nested;
#[cfg(test)]
mod tests;
mod v0;
mod v1;
mod v2;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

pub use applied::Applied;
use entry::Entry;
use qairn_ir::Graph;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::weights::Product;

/// Why encodings cannot be read, applied or written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The file as a whole is unfit.
    #[error("{0}")]
    File(String),
    /// One tensor's encoding is unfit or missing.
    #[error("the encoding of tensor '{tensor}': {reason}")]
    Tensor {
        /// The tensor's name.
        tensor: String,
        /// What was found and what is needed.
        reason: String,
    },
    /// The graph is invalid.
    #[error(transparent)]
    Graph(#[from] qairn_ir::Error),
}

impl Error {
    fn of(tensor: &str) -> impl Fn(String) -> Self {
        move |reason| Self::Tensor { tensor: tensor.into(), reason }
    }
}

/// A format of encodings files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// Ranges, per tensor or per channel. Earlier files are read as this.
    V0_6_1,
    /// Scales and offsets, with blocks too.
    #[default]
    V1_0_0,
    /// The attributes of ONNX's `QuantizeLinear`.
    V2_0_0,
    /// The same, and scales may be quantized themselves.
    V2_1_0,
}

impl Version {
    /// From the oldest.
    pub const ALL: [Self; 4] = [Self::V0_6_1, Self::V1_0_0, Self::V2_0_0, Self::V2_1_0];

    /// Whether it is one of those that are for backend HTP only.
    pub fn is_v2(self) -> bool {
        self >= Self::V2_0_0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["0.6.1", "1.0.0", "2.0.0", "2.1.0"][*self as usize])
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_early = ["0.4.", "0.5.", "0.6."].iter().any(|start| text.starts_with(start));
        let known = Self::ALL.into_iter().find(|version| version.to_string() == text);
        known.or(is_early.then_some(Self::V0_6_1)).ok_or_else(|| {
            Error::File(format!(
                "encodings version '{text}' is none of 0.6.1, 1.0.0, 2.0.0 and 2.1.0"
            ))
        })
    }
}

/// The keys under which versions before 2 list activations and parameters.
const SECTIONS: [&str; 2] = ["activation_encodings", "param_encodings"];

/// How some tensors are to be stored, by their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Encodings {
    version: Version,
    /// Each with whether it is listed as a parameter.
    entries: BTreeMap<String, (Entry, bool)>,
}

impl Encodings {
    /// Reads a file of any version.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        let mut root: Map<_, _> = serde_json::from_slice(text)
            .map_err(|cause| Error::File(format!("the encodings are not valid JSON: {cause}")))?;
        let version = match root.get("version") {
            None => Version::V0_6_1,
            Some(Value::String(text)) => text.parse()?,
            Some(other) => other.to_string().parse()?,
        };
        let mut encodings = Self { version, entries: BTreeMap::new() };
        for &key in if version.is_v2() { &["encodings"][..] } else { &SECTIONS } {
            for (name, value) in section(root.remove(key), key, version)? {
                let entry = match version {
                    Version::V0_6_1 => v0::read(value),
                    Version::V1_0_0 => v1::read(value),
                    Version::V2_0_0 | Version::V2_1_0 => v2::read(value),
                };
                let entry = entry.map_err(Error::of(&name))?;
                if encodings.entries.get(&name).is_some_and(|(other, _)| *other != entry) {
                    return Err(Error::of(&name)("the file has two that differ".into()));
                }
                encodings.entries.insert(name, (entry, key == SECTIONS[1]));
            }
        }
        Ok(encodings)
    }

    /// The version of the file that they were read from.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Those of every real tensor in a graph.
    pub fn of(graph: &Graph) -> Self {
        let mut is_weights = vec![false; graph.tensors.len()];
        for product in graph.nodes.iter().filter_map(|node| Product::of(graph, node)) {
            is_weights[product.weights.index()] = true;
        }
        let tensors =
            graph.tensors.iter().zip(is_weights).filter(|(tensor, _)| tensor.ty.is_real());
        let entries = tensors.map(|(tensor, is_weights)| {
            (tensor.name.clone(), (Entry::of(&tensor.ty, is_weights), tensor.data.is_some()))
        });
        Self { version: Version::default(), entries: entries.collect() }
    }

    /// The text of a file. Version 2 has no entries for float tensors, and leaves them out.
    pub fn to_json(&self, version: Version) -> Result<String, Error> {
        let mut sections = [Vec::new(), Vec::new()];
        for (name, (entry, is_parameter)) in &self.entries {
            let value = match (version, entry) {
                (Version::V0_6_1, _) => v0::write(entry),
                (_, Entry::Width(_)) => Err("only version 0.6.1 can give a width alone".into()),
                (Version::V1_0_0, _) => Ok(v1::write(name, entry)),
                (_, Entry::Float(_)) => continue,
                (_, Entry::Grids(grids)) => v2::write(name, grids, version),
            };
            sections[usize::from(*is_parameter)].push((name, value.map_err(Error::of(name))?));
        }
        let mut root = json!({ "version": version.to_string() });
        if version.is_v2() {
            root["encodings"] = sections.into_iter().flatten().map(|(_, value)| value).collect();
        } else {
            for (key, section) in SECTIONS.into_iter().zip(sections) {
                root[key] = match version {
                    Version::V0_6_1 => section.into_iter().collect(),
                    _ => section.into_iter().map(|(_, value)| value).collect(),
                };
            }
        }
        Ok(format!("{root:#}\n"))
    }
}

/// The entries under one key, with their names.
fn section(
    value: Option<Value>,
    key: &str,
    version: Version,
) -> Result<Vec<(String, Value)>, Error> {
    let named = |(index, item): (usize, Value)| match item["name"].as_str() {
        Some(name) => Ok((name.to_owned(), item)),
        None => Err(Error::File(format!("entry {index} of '{key}' has no name"))),
    };
    let is_keyed = version == Version::V0_6_1;
    match value {
        Some(Value::Object(items)) if is_keyed => Ok(items.into_iter().collect()),
        Some(Value::Array(items)) if !is_keyed => {
            items.into_iter().enumerate().map(named).collect()
        }
        _ => {
            let form = if is_keyed { "an object" } else { "a list" };
            Err(Error::File(format!("encodings of version {version} need '{key}', as {form}")))
        }
    }
}

fn fields<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|cause| cause.to_string())
}
