//! Builds statements and expressions from tokens.

use std::rc::Rc;

use super::lexer::{Token, tokens};
use super::{Datum, Expression, Function, Name, Parameter, Statement};
use crate::builder::{Result, ensure};
use crate::limits::MAX_SYNTAX_DEPTH;

/// Infix operators with their builtins, from the loosest binding to the tightest.
const OPERATORS: &[&[(&str, &str)]] = &[
    &[("or", "or_")],
    &[("and", "and_")],
    &[("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge")],
    &[("+", "add"), ("-", "sub")],
    &[("*", "mul"), ("/", "div"), ("//", "floordiv"), ("%", "mod")],
    &[("**", "pow")],
];

pub fn parse_file(source: &str) -> Result<Vec<Statement>> {
    Parser { tokens: tokens(source)?, next: 0, depth: 0 }.statements(Token::End)
}

pub fn parse_expression(source: &str) -> Result<Expression> {
    let mut parser = Parser { tokens: tokens(source)?, next: 0, depth: 0 };
    let expression = parser.expression()?;
    parser.expect(Token::Newline).map(|()| expression)
}

struct Parser<'s> {
    tokens: Vec<Token<'s>>,
    next: usize,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> Token<'s> {
        self.tokens.get(self.next + ahead).copied().unwrap_or(Token::End)
    }

    fn take(&mut self) -> Token<'s> {
        let token = self.peek(0);
        self.next += 1;
        token
    }

    fn eat(&mut self, word: &str) -> bool {
        let is_next = self.peek(0) == Token::Word(word);
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, wanted: Token) -> Result<()> {
        let found = self.take();
        ensure!(found == wanted, "{found:?} stands where {wanted:?} is needed");
        Ok(())
    }

    fn name(&mut self) -> Result<Name> {
        match self.take() {
            Token::Word(name)
                if !name.starts_with(|c: char| c != '_' && c.is_ascii_punctuation()) =>
            {
                Ok(name.into())
            }
            found => Err(format!("{found:?} stands where a name is needed")),
        }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= MAX_SYNTAX_DEPTH, "it nests over {MAX_SYNTAX_DEPTH} deep, the limit");
        Ok(())
    }

    /// Items with commas between them, and maybe after them, up to a closing bracket.
    fn listed<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if self.peek(0) != Token::Word(close) {
                self.expect(Token::Word(","))?;
            }
        }
        Ok(items)
    }

    fn statements(&mut self, end: Token) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.peek(0) != end {
            match self.eat("pass") {
                true => self.expect(Token::Newline)?,
                false => statements.push(self.statement()?),
            }
        }
        self.next += 1;
        Ok(statements)
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        [Token::Word(":"), Token::Newline, Token::Indent]
            .into_iter()
            .try_for_each(|token| self.expect(token))?;
        self.descend()?;
        let body = self.statements(Token::Dedent)?;
        self.depth -= 1;
        Ok(body)
    }

    fn statement(&mut self) -> Result<Statement> {
        match self.take() {
            Token::Word("if") => {
                let (condition, then) = (self.expression()?, self.block()?);
                let otherwise = if self.eat("else") { self.block()? } else { Vec::new() };
                Ok(Statement::If { condition, then, otherwise })
            }
            Token::Word("for") => {
                let counter = Expression::Name(self.name()?);
                self.expect(Token::Word("in"))?;
                self.expect(Token::Word("range"))?;
                Ok(Statement::For { counter, count: self.expression()?, body: self.block()? })
            }
            Token::Word("while") => {
                Ok(Statement::While { condition: self.expression()?, body: self.block()? })
            }
            Token::Word("with") => {
                Ok(Statement::With { manager: self.expression()?, body: self.block()? })
            }
            Token::Word("class") => {
                let name = self.name()?;
                if self.eat("(") {
                    self.listed(")", Self::expression)?;
                }
                Ok(Statement::Class(name, self.block()?))
            }
            Token::Word("def") => self.function(),
            _ => {
                self.next -= 1;
                let statement = self.simple_statement()?;
                self.expect(Token::Newline).map(|()| statement)
            }
        }
    }

    fn function(&mut self) -> Result<Statement> {
        let name = self.name()?;
        self.expect(Token::Word("("))?;
        let parameters = self.listed(")", |parser| {
            let name = parser.name()?;
            parser.expect(Token::Word(":"))?;
            Ok(Parameter { name, annotation: parser.expression()?, default: parser.after("=")? })
        })?;
        self.after("->")?;
        Ok(Statement::Function(name, Rc::new(Function { parameters, body: self.block()? })))
    }

    fn simple_statement(&mut self) -> Result<Statement> {
        if self.eat("return") {
            return self.tuple().map(Statement::Return);
        }
        let target = self.tuple()?;
        let is_declared = self.after(":")?.is_some();
        let value = if self.eat("=") { Some(self.tuple()?) } else { None };
        Ok(match is_declared || value.is_some() {
            true => Statement::Assign { target, value },
            false => Statement::Evaluate(target),
        })
    }

    /// The expression after `word`, if that comes next.
    fn after(&mut self, word: &str) -> Result<Option<Expression>> {
        self.eat(word).then(|| self.expression()).transpose()
    }

    /// One expression or, if there is a comma, a tuple.
    fn tuple(&mut self) -> Result<Expression> {
        let first = self.expression()?;
        if self.peek(0) != Token::Word(",") {
            return Ok(first);
        }
        let mut items = vec![first];
        while self.eat(",")
            && !matches!(self.peek(0), Token::Newline | Token::Word("=" | ")" | "]"))
        {
            items.push(self.expression()?);
        }
        Ok(Expression::List(items))
    }

    fn expression(&mut self) -> Result<Expression> {
        self.operation(0)
    }

    /// An expression whose operators bind at least as tightly as those of level `loosest`.
    fn operation(&mut self, loosest: usize) -> Result<Expression> {
        let depth = self.depth;
        self.descend()?;
        let mut left = self.operand()?;
        loop {
            let next = self.peek(0);
            let found = (loosest..OPERATORS.len()).find_map(|level| {
                Some((level, OPERATORS[level].iter().find(|own| next == Token::Word(own.0))?.1))
            });
            left = if let Some((level, builtin)) = found {
                self.next += 1;
                Expression::Operator(builtin, vec![left, self.operation(level + 1)?])
            } else if let Token::Word("." | "(" | "[") = next {
                self.postfix(left)?
            } else {
                self.depth = depth;
                return Ok(left);
            };
            self.descend()?;
        }
    }

    fn postfix(&mut self, left: Expression) -> Result<Expression> {
        match self.take() {
            Token::Word(".") => Ok(Expression::Attribute(left.into(), self.name()?)),
            Token::Word("[") => {
                let index = self.tuple()?;
                self.expect(Token::Word("]"))?;
                Ok(Expression::Operator("getitem", vec![left, index]))
            }
            _ => {
                let (mut positional, mut keywords) = (Vec::new(), Vec::new());
                self.listed(")", |parser| {
                    if parser.peek(1) == Token::Word("=") {
                        let name = parser.name()?;
                        keywords.extend(parser.after("=")?.map(|value| (name, value)));
                    } else {
                        positional.push(parser.expression()?);
                    }
                    Ok(())
                })?;
                Ok(Expression::Call { callee: left.into(), positional, keywords })
            }
        }
    }

    fn operand(&mut self) -> Result<Expression> {
        Ok(match self.take() {
            Token::Number(text) => Expression::Literal(number(text)?),
            Token::Text(text) => Expression::Literal(unescape(text).as_str().into()),
            Token::Word("None") => Expression::Literal(Datum::None),
            Token::Word(word @ ("True" | "False")) => Expression::Literal((word == "True").into()),
            Token::Word("-") => {
                Expression::Operator("neg", vec![self.operation(OPERATORS.len() - 1)?])
            }
            Token::Word("not") => Expression::Operator("not", vec![self.operation(2)?]),
            Token::Word("[") => Expression::List(self.listed("]", Self::expression)?),
            Token::Word("{") => Expression::Dict(self.listed("}", |parser| {
                Ok([parser.expression()?, parser.after(":")?.ok_or("a key has no value")?])
            })?),
            Token::Word("(") if self.eat(")") => Expression::List(Vec::new()),
            Token::Word("(") => {
                let inner = self.tuple()?;
                self.expect(Token::Word(")")).map(|()| inner)?
            }
            _ => {
                self.next -= 1;
                Expression::Name(self.name()?)
            }
        })
    }
}

fn number(text: &str) -> Result<Datum> {
    // The magnitude of the lowest integer wraps to that integer, which negation leaves as it is.
    let integer = text.parse().map(|magnitude: u64| Datum::Int(magnitude as i64));
    integer
        .or_else(|_| text.parse().map(Datum::Float))
        .map_err(|_| format!("'{text:.40}' is not a real number"))
}

/// TorchScript writes each byte that is not printable ASCII as three octal digits.
fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, len) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
            [] => return String::from_utf8_lossy(&bytes).into(),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
}
