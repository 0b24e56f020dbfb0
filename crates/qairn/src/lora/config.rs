//! The text files of LoRA: the list of tensors, and the YAML lists of use cases.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::UseCase;
use super::adapter::{self, Adapter};
use crate::data::is_same_file;
use crate::save::{Drafts, folder_of};
use crate::{ErrorKind, Result};

const OUTPUT_LIST: &str = "lora_output_files.yaml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    #[serde(alias = "use_cases")]
    use_case: Vec<Entry>,
}

/// The importer's config and its output spell the same things in two ways.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    #[serde(alias = "lora_weights")]
    weights: PathBuf,
    #[serde(alias = "quant_overrides")]
    encodings: Option<PathBuf>,
    graph: Option<String>,
    output_path: Option<PathBuf>,
    model_name: Option<String>,
    weights_only: Option<bool>,
}

/// A use case of the importer's config.
pub(super) struct Wanted {
    pub case: UseCase,
    pub output: PathBuf,
    pub model_name: Option<String>,
}

fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|it| ErrorKind::Usage.in_file(path, it))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_list(path: &Path) -> Result<Vec<Entry>> {
    let list: List = serde_saphyr::from_str(&read_text(path)?)
        .map_err(|cause| ErrorKind::Usage.in_file(path, cause))?;
    match list.use_case {
        cases if cases.is_empty() => Err(ErrorKind::Usage.in_file(path, "it lists no use case")),
        cases => Ok(cases),
    }
}

/// One name on each line.
pub(super) fn read_names(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    let names = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let names: BTreeSet<_> = names.map(String::from).collect();
    match names.is_empty() {
        true => Err(ErrorKind::Usage.in_file(path, "it names no tensor")),
        false => Ok(names.into_iter().collect()),
    }
}

/// Reads `lora_output_files.yaml`, `lora_use_cases.yaml` or an importer's config. A relative path
/// in it is looked for beside the file, and then in the working directory.
pub fn read_use_cases(path: impl AsRef<Path>) -> Result<Vec<UseCase>> {
    Ok(read_wanted(path.as_ref())?.into_iter().map(|wanted| wanted.case).collect())
}

pub(super) fn read_wanted(path: &Path) -> Result<Vec<Wanted>> {
    let folder = folder_of(path);
    let find = |given: PathBuf| match folder.join(&given) {
        beside if !beside.exists() && given.exists() => given,
        beside => beside,
    };
    let wanted = read_list(path)?.into_iter().map(|entry: Entry| {
        let Entry { name, weights, encodings, graph, output_path, model_name, weights_only } =
            entry;
        let is_meant = |file: &PathBuf| weights_only != Some(true) && file != Path::new("");
        let encodings = encodings.filter(is_meant).map(find);
        let output = find(output_path.unwrap_or_else(|| "lora_output".into()));
        Wanted {
            case: UseCase { name, weights: find(weights), encodings, graph },
            output,
            model_name,
        }
    });
    let wanted: Vec<_> = wanted.collect();
    check_names(wanted.iter().map(|it| &it.case))
        .map_err(|it| ErrorKind::Usage.in_file(path, it))?;
    Ok(wanted)
}

/// The patches that a file for `--binary_updates` lists, wherever they stand in its YAML.
pub(super) fn read_patch_paths(path: &Path) -> Result<Vec<PathBuf>> {
    fn collect<'a>(value: &'a serde_json::Value, found: &mut Vec<&'a str>) {
        use serde_json::Value::{Array, Object, String};
        match value {
            String(text) if text.ends_with(".bin") => found.push(text),
            Array(items) => items.iter().for_each(|item| collect(item, found)),
            Object(items) => items.values().for_each(|item| collect(item, found)),
            _ => {}
        }
    }
    let value = serde_saphyr::from_str(&read_text(path)?)
        .map_err(|cause| ErrorKind::Usage.in_file(path, cause))?;
    let mut found = Vec::new();
    collect(&value, &mut found);
    if found.is_empty() {
        return Err(ErrorKind::Usage.in_file(path, "it lists no .bin patch"));
    }
    let find = |given: &str| Some(folder_of(path).join(given)).filter(|beside| beside.exists());
    Ok(found.into_iter().map(|given| find(given).unwrap_or_else(|| given.into())).collect())
}

/// A name becomes that of a file, so it holds no path, and case alone does not tell two apart.
pub(super) fn check_names<'a>(cases: impl IntoIterator<Item = &'a UseCase>) -> Result<()> {
    let mut seen = HashSet::new();
    for UseCase { name, graph, .. } in cases {
        check_name(name)?;
        if !seen.insert((name.to_ascii_lowercase(), graph)) {
            return Err(ErrorKind::Usage.error(format!("two use cases are named '{name}'")));
        }
    }
    Ok(())
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_plain && (1..=100).contains(&name.len()) && !name.starts_with('.') {
        return Ok(());
    }
    Err(ErrorKind::Usage.error(format!(
        "'{name}' cannot name a use case; use up to 100 letters, digits, '_', '-' and '.', with no \
         '.' in front"
    )))
}

/// Writes each use case's files to its folder, and there a list of all. Returns the first list.
pub(super) fn write_outputs(outputs: &[(&Wanted, Adapter)]) -> Result<PathBuf> {
    let given = outputs.iter().map(|(wanted, _)| &wanted.case);
    let given: Vec<_> = given.flat_map(|it| it.encodings.iter().chain([&it.weights])).collect();
    let (mut cases, mut drafts) = (Vec::new(), Drafts::default());
    for (Wanted { case, output, .. }, adapter) in outputs {
        let failure = |cause| ErrorKind::Save.in_file(output, cause);
        let folder = std::fs::create_dir_all(output).and_then(|()| output.canonicalize());
        let folder = folder.map_err(failure)?;
        let mut write = |ending: &str, own: Option<&PathBuf>, bytes: &[u8]| {
            let path = folder.join(format!("{}_{ending}", case.name));
            match given.iter().find(|given| is_same_file(given, &path)) {
                None => drafts.add(&path, |file| file.write_all(bytes)).map(|()| path),
                Some(&given) if Some(given) == own => Ok(path),
                Some(_) => Err(ErrorKind::Save.in_file(&path, "it is another use case's input")),
            }
        };
        let weights = adapter::write(&adapter.tensors, &case.name)?;
        let weights = write("weights.safetensors", Some(&case.weights), &weights)?;
        let encodings = (adapter.encodings.as_ref())
            .map(|text| write("encodings.json", case.encodings.as_ref(), text.as_bytes()));
        let encodings = encodings.transpose()?;
        cases.push((UseCase { name: case.name.clone(), weights, encodings, graph: None }, folder));
    }
    for folder in cases.iter().map(|(_, folder)| folder).collect::<BTreeSet<_>>() {
        // A folder that holds all its files can be moved.
        let near = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let list = cases.iter().map(|(case, _)| UseCase {
            weights: near(&case.weights),
            encodings: case.encodings.as_ref().map(near),
            ..case.clone()
        });
        let path = folder.join(OUTPUT_LIST);
        let text = serde_saphyr::to_string(&BTreeMap::from([("use_case", Vec::from_iter(list))]));
        let text = text.map_err(|cause| ErrorKind::Save.in_file(&path, cause))?;
        drafts.add(&path, |file| file.write_all(text.as_bytes()))?;
    }
    drafts.publish()?;
    Ok(outputs[0].0.output.join(OUTPUT_LIST))
}
