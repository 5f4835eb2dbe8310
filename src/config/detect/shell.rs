//! Enough of the shell's grammar to tell which commands a script runs, where, and which of them stand alone.

use super::files::join;

/// Words after which a command follows.
const OPENERS: [&str; 9] = ["if", "then", "else", "elif", "while", "until", "do", "{", "!"];
/// Words that start something other than a command.
const STRUCTURE: [&str; 7] = ["for", "case", "function", "fi", "done", "esac", "}"];

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    /// From the repository's root.
    pub dir: String,
    /// What the script has exported by then.
    pub variables: Vec<(String, String)>,
    pub text: String,
    pub words: Vec<String>,
    /// It has no variable, pipe or redirection, and the script has no control flow.
    pub is_plain: bool,
}

enum Token {
    Text(String),
    /// `&&`, `;` or the end of a line.
    Next,
    /// `|`, `||` or `&`: the commands on both sides do not stand alone.
    Link,
    Open,
    Close,
}

pub fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// `command`, so that it runs in `dir` when it is started from the root.
pub fn in_dir(dir: &str, command: &str) -> String {
    match dir {
        "" => command.to_owned(),
        _ => format!("(cd {} && {command})", quote(&format!("./{dir}"))),
    }
}

/// The name and the value of `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| is_name(name))
}

pub fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The commands of a script that starts in `dir`. `cd` and `export` show only in those that follow them.
pub fn parse(script: &str, dir: &str) -> Vec<Command> {
    let tokens = tokens(script);
    let mut commands = Vec::new();
    let mut dir = dir.to_owned();
    let mut outer_dirs = Vec::new();
    let mut variables = Vec::new();
    let mut has_control_flow = script.contains("<<");
    for (position, token) in tokens.iter().enumerate() {
        let mut text = match token {
            Token::Text(text) => text.as_str(),
            Token::Open => {
                outer_dirs.push(dir.clone());
                continue;
            }
            Token::Close => {
                dir = outer_dirs.pop().unwrap_or(dir);
                continue;
            }
            Token::Next | Token::Link => continue,
        };
        while OPENERS.contains(&first_word(text)) {
            has_control_flow = true;
            text = text[first_word(text).len()..].trim_start();
        }
        let words = shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect());
        let neighbours = &tokens[position.saturating_sub(1)..tokens.len().min(position + 2)];
        let is_linked = neighbours.iter().any(|token| matches!(token, Token::Link));
        let is_literal = !text.contains(['$', '`', '<', '>']);
        match &words[..] {
            [] => {}
            [first, ..] if STRUCTURE.contains(&first.as_str()) => has_control_flow = true,
            [first, path] if first == "cd" => dir = join(&dir, path),
            [first, rest @ ..] if first == "export" => {
                let assigned = rest.iter().filter_map(|word| assignment(word));
                variables.extend(assigned.map(|(name, value)| (name.to_owned(), value.to_owned())));
            }
            _ => commands.push(Command {
                dir: dir.clone(),
                variables: variables.clone(),
                text: text.to_owned(),
                words,
                is_plain: is_literal && !is_linked,
            }),
        }
    }
    for command in &mut commands {
        command.is_plain &= !has_control_flow;
    }
    commands
}

fn first_word(text: &str) -> &str {
    text.split([' ', '\t']).next().unwrap_or_default()
}

fn tokens(script: &str) -> Vec<Token> {
    let script = script.replace("\\\n", " ");
    let mut chars = script.chars().peekable();
    let mut tokens = Vec::new();
    let mut text = String::new();
    // What ends each quotation or substitution that is open.
    let mut closers = Vec::new();
    while let Some(c) = chars.next() {
        let closer = closers.last().copied();
        let mut token = None;
        match c {
            _ if closer == Some(c) => drop(closers.pop()),
            _ if closer == Some('\'') => {}
            '\\' => {
                text.push(c);
                text.extend(chars.next());
                continue;
            }
            '(' if text.ends_with(['$', '<', '=']) || closer == Some(')') => closers.push(')'),
            '{' if text.ends_with('$') || closer == Some('}') => closers.push('}'),
            _ if closer == Some('"') => {}
            '\'' | '"' | '`' => closers.push(c),
            _ if closer.is_some() => {}
            '[' if text.ends_with('[') => closers.push(']'),
            '#' if text.is_empty() || text.ends_with([' ', '\t']) => {
                while chars.next_if(|next| *next != '\n').is_some() {}
                continue;
            }
            '&' if text.ends_with('>') => {}
            '&' if chars.next_if_eq(&'&').is_some() => token = Some(Token::Next),
            '\n' | ';' => token = Some(Token::Next),
            '&' | '|' => token = Some(Token::Link),
            '(' => token = Some(Token::Open),
            ')' => token = Some(Token::Close),
            _ => {}
        }
        match token {
            Some(token) => {
                end_command(&mut text, &mut tokens);
                // A line may end in the middle of a pipe.
                if !matches!((&token, tokens.last()), (Token::Next, Some(Token::Link))) {
                    tokens.push(token);
                }
            }
            None => text.push(c),
        }
    }
    end_command(&mut text, &mut tokens);
    tokens
}

fn end_command(text: &mut String, tokens: &mut Vec<Token>) {
    if !text.trim().is_empty() {
        tokens.push(Token::Text(text.trim().to_owned()));
    }
    text.clear();
}
