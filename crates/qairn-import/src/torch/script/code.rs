//! The functions and classes under `code/`, parsed when they are first needed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::builder::{Builder, Result};
use crate::torch::archive::Archive;
use crate::torch::python::{Expression, Function, Name, Statement, parse_file};

/// About the most memory that a byte of source takes once it is parsed.
const PARSED_BYTES: usize = 64;

#[derive(Clone)]
pub enum Definition {
    Function(Rc<Function>),
    Class(Rc<Class>),
}

#[derive(Default)]
pub struct Class {
    pub fields: Vec<Name>,
    pub methods: HashMap<Name, Rc<Function>>,
}

pub struct Code<'a> {
    archive: &'a Archive,
    builder: &'a Builder,
    files: RefCell<HashMap<String, HashMap<Name, Definition>>>,
}

impl<'a> Code<'a> {
    pub fn new(archive: &'a Archive, builder: &'a Builder) -> Self {
        Self { archive, builder, files: RefCell::default() }
    }

    /// What a name such as `__torch__.torch.nn.functional.relu` stands for.
    pub fn find(&self, path: &str) -> Result<Definition> {
        let (module, name) = path.rsplit_once('.').unwrap_or_default();
        let mut files = self.files.borrow_mut();
        if !files.contains_key(module) {
            let entry = format!("code/{}.py", module.replace('.', "/"));
            let source = self.archive.read(&entry)?;
            self.builder.charge(PARSED_BYTES * source.len())?;
            let statements = parse_file(&String::from_utf8_lossy(&source));
            let statements = statements.map_err(|reason| format!("entry '{entry}': {reason}"))?;
            files.insert(module.into(), statements.into_iter().filter_map(definition).collect());
        }
        files[module].get(name).cloned().ok_or_else(|| format!("its code doesn't define {path}"))
    }

    pub fn method(&self, class: &str, name: &str) -> Result<Rc<Function>> {
        match self.find(class)? {
            Definition::Class(found) => found.methods.get(name).cloned(),
            Definition::Function(_) => None,
        }
        .ok_or_else(|| format!("{class} has no method '{name}'"))
    }
}

fn definition(statement: Statement) -> Option<(Name, Definition)> {
    match statement {
        Statement::Function(name, function) => Some((name, Definition::Function(function))),
        Statement::Class(name, body) => {
            let mut class = Class::default();
            for member in body {
                match member {
                    Statement::Function(name, method) => _ = class.methods.insert(name, method),
                    Statement::Assign { target: Expression::Name(field), value: None } => {
                        class.fields.push(field)
                    }
                    _ => {}
                }
            }
            Some((name, Definition::Class(class.into())))
        }
        _ => None,
    }
}
