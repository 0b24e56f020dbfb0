//! Steps through TorchScript code. Branches and loops are followed, so what decides them must be
//! known while converting.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::code::{Code, Definition};
use crate::builder::{Result, Value, ensure};
use crate::limits::{MAX_SCRIPT_DEPTH, MAX_SCRIPT_STEPS};
use crate::torch::datum::{Datum, Items};
use crate::torch::python::{Expression, Function, Name, Statement};
use crate::torch::session::{Arguments, Session};
use crate::torch::{aten, builtins};

/// The longest dotted name that is followed.
const MAX_PATH: usize = 512;

pub type Variables = HashMap<Name, Datum>;

pub struct Interpreter<'a> {
    pub session: &'a Session<'a>,
    pub code: Code<'a>,
    /// What `CONSTANTS.c0` and so on stand for.
    pub constants: Vec<Datum>,
    /// Before version 4 of the format, dividing integers gave integers.
    pub divides_integers: bool,
    /// The path of the module whose code is running. After an error, that of the one that failed.
    pub module: RefCell<String>,
    node_counts: RefCell<HashMap<String, usize>>,
    depth: Cell<usize>,
    steps: Cell<usize>,
}

impl<'a> Interpreter<'a> {
    pub fn new(session: &'a Session<'a>, code: Code<'a>) -> Self {
        let (constants, module, node_counts, depth, steps) = Default::default();
        Self {
            session,
            code,
            constants,
            divides_integers: false,
            module,
            node_counts,
            depth,
            steps,
        }
    }

    pub fn call_method(
        &self,
        object: &Datum,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Datum> {
        let items: Rc<Items> = object.to()?;
        let class = items.class.as_ref().ok_or_else(|| object.is_not("an object"))?;
        arguments.positional.insert(0, object.clone());
        let caller = items.path.get().map(|path| self.module.replace(path.clone()));
        let result = self.call_function(&*self.code.method(class, name)?, arguments)?;
        caller.map(|caller| self.module.replace(caller));
        Ok(result)
    }

    fn call_function(&self, function: &Function, arguments: Arguments) -> Result<Datum> {
        let (mut given, mut variables) =
            (arguments.positional.into_iter(), Variables::from_iter(arguments.keywords));
        self.count_steps(function.parameters.len())?;
        for parameter in &function.parameters {
            let value =
                match (given.next().or(variables.remove(&parameter.name)), &parameter.default) {
                    (Some(value), _) => value,
                    (None, Some(default)) => self.evaluate(default, &variables)?,
                    (None, None) => {
                        return Err(format!("a call lacks the argument '{}'", parameter.name));
                    }
                };
            variables.insert(parameter.name.clone(), value);
        }
        Ok(self.block(&function.body, &mut variables)?.unwrap_or(Datum::None))
    }

    fn nested<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        ensure!(
            self.depth.get() < MAX_SCRIPT_DEPTH,
            "its code nests over {MAX_SCRIPT_DEPTH} deep, the limit"
        );
        self.count_steps(1)?;
        self.depth.update(|depth| depth + 1);
        let result = step();
        self.depth.update(|depth| depth - 1);
        result
    }

    fn count_steps(&self, steps: usize) -> Result<()> {
        self.steps.update(|before| before + steps);
        ensure!(
            self.steps.get() < MAX_SCRIPT_STEPS,
            "its code takes over {MAX_SCRIPT_STEPS} steps, the limit"
        );
        self.session.builder.spend(0)
    }

    /// Gives what the block returns, if it does.
    fn block(&self, body: &[Statement], variables: &mut Variables) -> Result<Option<Datum>> {
        self.count_steps(body.len())?;
        self.nested(|| {
            body.iter().find_map(|line| self.execute(line, variables).transpose()).transpose()
        })
    }

    fn execute(&self, statement: &Statement, variables: &mut Variables) -> Result<Option<Datum>> {
        match statement {
            Statement::Assign { target, value: Some(value) } => {
                self.assign(target, self.evaluate(value, variables)?, variables)?;
            }
            Statement::Evaluate(expression) => _ = self.evaluate(expression, variables)?,
            Statement::Return(value) => return self.evaluate(value, variables).map(Some),
            Statement::If { condition, then, otherwise } => {
                let holds = self.evaluate(condition, variables)?.to()?;
                return self.block(if holds { then } else { otherwise }, variables);
            }
            // TorchScript rewrites loops so that nothing leaves them early.
            Statement::For { counter, count, body } => {
                for index in 0..self.evaluate(count, variables)?.to::<i64>()? {
                    self.assign(counter, index.into(), variables)?;
                    self.block(body, variables)?;
                }
            }
            Statement::While { condition, body } => {
                while self.evaluate(condition, variables)?.to()? {
                    self.block(body, variables)?;
                }
            }
            Statement::With { manager, body } => return self.with(manager, body, variables),
            _ => return Err("its code has a definition inside a function".into()),
        }
        Ok(None)
    }

    fn with(
        &self,
        manager: &Expression,
        body: &[Statement],
        variables: &mut Variables,
    ) -> Result<Option<Datum>> {
        let manager = self.evaluate(manager, variables)?;
        self.call_method(&manager, "__enter__", Arguments::default())?;
        let result = self.block(body, variables)?;
        let no_exception = Arguments { positional: vec![Datum::None; 3], keywords: Vec::new() };
        self.call_method(&manager, "__exit__", no_exception).map(|_| result)
    }

    fn assign(&self, target: &Expression, value: Datum, variables: &mut Variables) -> Result<()> {
        match target {
            Expression::Name(name) => _ = variables.insert(name.clone(), value),
            Expression::List(targets) => {
                self.count_steps(targets.len())?;
                let values = match value {
                    Datum::Failed => vec![Datum::Failed; targets.len()],
                    _ => value.to::<Rc<Items>>()?.to_vec(),
                };
                let (wanted, found) = (targets.len(), values.len());
                ensure!(wanted == found, "{found} values are unpacked into {wanted} variables");
                for (target, value) in targets.iter().zip(values) {
                    self.assign(target, value, variables)?;
                }
            }
            Expression::Attribute(object, name) => {
                let object: Rc<Items> = self.evaluate(object, variables)?.to()?;
                object.require_local()?;
                object.set(&Datum::Text(name.clone()), value)?;
            }
            _ => return Err("its code assigns to something that is not a variable".into()),
        }
        Ok(())
    }

    pub fn evaluate(&self, expression: &Expression, variables: &Variables) -> Result<Datum> {
        self.nested(|| match expression {
            Expression::Literal(datum) => Ok(datum.clone()),
            Expression::Name(name) => Ok(match (variables.get(name), &**name) {
                (Some(datum), _) => datum.clone(),
                (None, "inf") => f64::INFINITY.into(),
                (None, "nan") => f64::NAN.into(),
                (None, _) => Datum::Global(name.clone()),
            }),
            Expression::Attribute(object, name) => {
                self.attribute(&self.evaluate(object, variables)?, name)
            }
            Expression::List(items) => self.evaluate_all(items, variables).map(Datum::list),
            Expression::Dict(pairs) => self.dict(pairs, variables),
            Expression::Operator(name, operands) => {
                let positional = self.evaluate_all(operands, variables)?;
                self.op(&format!("aten.{name}"), Arguments { positional, keywords: Vec::new() })
            }
            Expression::Call { callee, positional, keywords } => {
                self.call(callee, positional, keywords, variables)
            }
        })
    }

    fn evaluate_all(&self, items: &[Expression], variables: &Variables) -> Result<Vec<Datum>> {
        items.iter().map(|item| self.evaluate(item, variables)).collect()
    }

    fn dict(&self, pairs: &[[Expression; 2]], variables: &Variables) -> Result<Datum> {
        let dict = Items::new(None);
        for [key, value] in pairs {
            dict.set(&self.evaluate(key, variables)?, self.evaluate(value, variables)?)?;
        }
        Ok(Datum::Items(dict))
    }

    fn attribute(&self, object: &Datum, name: &str) -> Result<Datum> {
        match object {
            Datum::Failed => Ok(Datum::Failed),
            Datum::Global(path) if &**path == "CONSTANTS" => {
                let constant =
                    || self.constants.get(name.strip_prefix('c')?.parse::<usize>().ok()?);
                constant().cloned().ok_or_else(|| format!("it has no constant '{name}'"))
            }
            Datum::Global(path) if path.len() < MAX_PATH => {
                Ok(Datum::Global(format!("{path}.{name}").into()))
            }
            _ => {
                let object: Rc<Items> = object.to()?;
                let found =
                    object.get(name).ok_or_else(|| format!("it has no attribute '{name}'"))?;
                if let Some(parent) = object.path.get().filter(|path| path.len() < MAX_PATH) {
                    let path = joined(parent, '.', name);
                    match &found {
                        Datum::Items(module) => _ = module.path.set(path),
                        _ => _ = found.to().map(|weight: Value| weight.name_as(&path)),
                    }
                }
                Ok(found)
            }
        }
    }

    fn call(
        &self,
        callee: &Expression,
        positional: &[Expression],
        keywords: &[(Name, Expression)],
        variables: &Variables,
    ) -> Result<Datum> {
        // These take types, which are not evaluated.
        match positional {
            [_, value] if callee.is_name("annotate") || callee.is_name("unchecked_cast") => {
                return self.evaluate(value, variables);
            }
            [_] if callee.is_name("uninitialized") => return Ok(Datum::None),
            [value, ty] if callee.is_name("isinstance") => {
                return is_instance(&self.evaluate(value, variables)?, ty).map(Datum::Bool);
            }
            _ => {}
        }
        let (receiver, method) = match callee {
            Expression::Attribute(object, method) => {
                (self.evaluate(object, variables)?, Some(method))
            }
            _ => (self.evaluate(callee, variables)?, None),
        };
        let mut arguments = Arguments {
            positional: self.evaluate_all(positional, variables)?,
            keywords: Vec::new(),
        };
        for (name, value) in keywords {
            arguments.keywords.push((name.clone(), self.evaluate(value, variables)?));
        }
        match (&receiver, method) {
            (Datum::Global(path), None) => self.call_global(path, arguments),
            (Datum::Global(path), Some(name)) => {
                self.call_global(&format!("{path}.{name}"), arguments)
            }
            (Datum::Tensor(_), Some(name)) => {
                arguments.positional.insert(0, receiver.clone());
                self.op(&format!("aten.{name}"), arguments)
            }
            (_, Some(name)) => self.call_method(&receiver, name, arguments),
            (_, None) => Err(receiver.is_not("a function")),
        }
    }

    fn call_global(&self, path: &str, arguments: Arguments) -> Result<Datum> {
        match (path, &arguments.positional[..]) {
            ("getattr", [object, name]) => self.attribute(object, &name.to::<Name>()?),
            ("ops.prim.RaiseException", [message, ..]) => {
                Err(format!("the model raises: {message}"))
            }
            (_, [Datum::Global(class)]) if path.ends_with(".__new__") => {
                Ok(Datum::Items(Items::new(Some(class.clone()))))
            }
            _ if path.starts_with("__torch__.") => match self.code.find(path)? {
                Definition::Function(function) => self.call_function(&function, arguments),
                Definition::Class(named_tuple) => {
                    let tuple = Items::new(None);
                    for (field, value) in named_tuple.fields.iter().zip(arguments.positional) {
                        tuple.set(&Datum::Text(field.clone()), value)?;
                    }
                    Ok(Datum::Items(tuple))
                }
            },
            _ => match path.strip_prefix("ops.") {
                Some(op) => self.op(op, arguments),
                None => self.op(
                    &format!("aten.{}", path.strip_prefix("torch.").unwrap_or(path)),
                    arguments,
                ),
            },
        }
    }

    /// Applies an op as a node that is named after the running module.
    fn op(&self, op: &str, mut arguments: Arguments) -> Result<Datum> {
        let name = op.split_once('.').map_or(op, |parts| parts.1);
        if let Some(Ok(result)) =
            builtins::apply(&self.session.builder, name, &arguments.positional)
        {
            return Ok(result);
        }
        if self.divides_integers
            && matches!(name, "div" | "div_")
            && aten::are_integers(&arguments.positional)
        {
            arguments.keywords.push(("rounding_mode".into(), "trunc".into()));
        }
        let mut node = joined(&self.module.borrow(), '/', name.trim_matches('_'));
        let repeats =
            *self.node_counts.borrow_mut().entry(node.clone()).and_modify(|n| *n += 1).or_default();
        if repeats > 0 {
            node = format!("{node}_{repeats}");
        }
        match self.session.call(&node, op, &arguments) {
            Datum::Items(results) => {
                let define =
                    |(index, result)| self.session.define(&format!("{node}:{index}"), result);
                results
                    .to_vec()
                    .into_iter()
                    .enumerate()
                    .map(define)
                    .collect::<Result<Vec<_>>>()
                    .map(Datum::list)
            }
            result => self.session.define(&node, result),
        }
    }
}

fn joined(parent: &str, separator: char, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}{separator}{name}") }
}

fn is_instance(datum: &Datum, ty: &Expression) -> Result<bool> {
    Ok(match (ty, datum) {
        (_, Datum::Failed | Datum::Unusable(_)) => return Err(datum.is_not("a known type")),
        (Expression::List(types), _) => {
            return types.iter().try_fold(false, |found, ty| Ok(found || is_instance(datum, ty)?));
        }
        (Expression::Name(name), _) => matches!(
            (&**name, datum),
            ("Tensor", Datum::Tensor(_) | Datum::Complex(_))
                | ("int", Datum::Int(_))
                | ("float", Datum::Float(_))
                | ("bool", Datum::Bool(_))
                | ("str", Datum::Text(_))
                | ("NoneType", Datum::None)
        ),
        (_, Datum::Items(_)) => {
            return Err("testing the type of a collection is not supported".into());
        }
        _ => false,
    })
}
