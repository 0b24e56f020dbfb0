//! Divides source text into tokens.

use crate::builder::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Token<'s> {
    /// A name, a keyword or punctuation.
    Word(&'s str),
    Number(&'s str),
    /// What lies between the quotes.
    Text(&'s str),
    Newline,
    Indent,
    Dedent,
    End,
}

pub fn tokens(source: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut indents, mut brackets) = (Vec::new(), vec![0], 0_isize);
    for line in source.lines() {
        let mut rest = line.trim_start();
        if rest.is_empty() || rest.starts_with('#') {
            continue;
        }
        let indent = line.len() - rest.len();
        while brackets == 0 && indents.pop_if(|&mut outer| indent < outer).is_some() {
            tokens.push(Token::Dedent);
        }
        if brackets == 0 && indents.last() < Some(&indent) {
            indents.push(indent);
            tokens.push(Token::Indent);
        }
        while !rest.is_empty() {
            let (token, len) = token(rest)?;
            brackets += match token {
                Token::Word("(" | "[" | "{") => 1,
                Token::Word(")" | "]" | "}") => -1,
                _ => 0,
            };
            tokens.push(token);
            rest = rest[len..].trim_start();
        }
        tokens.extend((brackets == 0).then_some(Token::Newline));
    }
    tokens.extend(indents[1..].iter().map(|_| Token::Dedent));
    Ok(tokens)
}

/// The token at the start of `text`, and its length.
fn token(text: &str) -> Result<(Token<'_>, usize)> {
    let bytes = text.as_bytes();
    let run = |continues: &dyn Fn(usize) -> bool| {
        (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
    };
    let in_name =
        |at: usize| bytes[at].is_ascii_alphanumeric() || bytes[at] == b'_' || !bytes[at].is_ascii();
    let len = match bytes {
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while bytes.get(end).ok_or("a string has no end")? != quote {
                end += if bytes[end] == b'\\' { 2 } else { 1 };
            }
            return Ok((Token::Text(&text[1..end]), end + 1));
        }
        [b'0'..=b'9', ..] => {
            let is_sign = |at: usize| matches!(bytes[at - 1..=at], [b'e', b'+' | b'-']);
            let len = run(&|at| in_name(at) || bytes[at] == b'.' || is_sign(at));
            return Ok((Token::Number(&text[..len]), len));
        }
        _ if in_name(0) => run(&in_name),
        [b'=' | b'!' | b'<' | b'>', b'=', ..]
        | [b'-', b'>', ..]
        | [b'/', b'/', ..]
        | [b'*', b'*', ..] => 2,
        _ => 1,
    };
    ensure!(len <= 1024, "a name has {len} characters");
    Ok((Token::Word(&text[..len]), len))
}
