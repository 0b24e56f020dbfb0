//! The names of tensors and nodes, as messages and files give them.

/// The source's name for a tensor or node. One that a rewrite adds is named `<source>~<number>`.
pub fn source_name(name: &str) -> &str {
    let parts = name.rsplit_once('~').filter(|(_, number)| number.parse::<u32>().is_ok());
    parts.map_or(name, |(source, _)| source)
}

/// The first few names, quoted, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("'{name}'")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
