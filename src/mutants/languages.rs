//! What each language's grammar calls the things in which a fault can be made.

use tree_sitter::Node;

pub struct Language {
    pub family: &'static str,
    extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    pub functions: &'static [&'static str],
    /// Their operators can be swapped.
    pub operations: &'static [&'static str],
    pub constants: &'static [&'static str],
    /// Those that can be dropped.
    pub statements: &'static [&'static str],
    /// What stands in for a dropped one.
    pub nothing: &'static str,
    pub not: &'static str,
}

const JAVASCRIPT: Language = Language {
    family: "JavaScript",
    extensions: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    functions: &["function_declaration", "function_expression", "arrow_function", "method_definition"],
    operations: &["binary_expression", "augmented_assignment_expression"],
    constants: &["number", "true", "false"],
    statements: &[
        "expression_statement",
        "return_statement",
        "throw_statement",
        "break_statement",
        "continue_statement",
    ],
    nothing: ";",
    not: "!",
};

const LANGUAGES: [Language; 6] = [
    Language {
        family: "Python",
        extensions: &["py"],
        grammar: || tree_sitter_python::LANGUAGE.into(),
        functions: &["function_definition"],
        operations: &["binary_operator", "boolean_operator", "comparison_operator", "augmented_assignment"],
        constants: &["integer", "true", "false"],
        statements: &[
            "expression_statement",
            "return_statement",
            "raise_statement",
            "break_statement",
            "continue_statement",
        ],
        nothing: "pass",
        not: "not ",
    },
    JAVASCRIPT,
    Language {
        extensions: &["ts", "mts", "cts"],
        grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..JAVASCRIPT
    },
    Language { extensions: &["tsx"], grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(), ..JAVASCRIPT },
    Language {
        family: "Go",
        extensions: &["go"],
        grammar: || tree_sitter_go::LANGUAGE.into(),
        functions: &["function_declaration", "method_declaration", "func_literal"],
        operations: &["binary_expression", "assignment_statement"],
        constants: &["int_literal", "true", "false"],
        statements: &[
            "expression_statement",
            "assignment_statement",
            "inc_statement",
            "dec_statement",
            "return_statement",
        ],
        nothing: "",
        not: "!",
    },
    Language {
        family: "Rust",
        extensions: &["rs"],
        grammar: || tree_sitter_rust::LANGUAGE.into(),
        functions: &["function_item"],
        operations: &["binary_expression", "compound_assignment_expr"],
        constants: &["integer_literal", "boolean_literal"],
        statements: &["expression_statement"],
        nothing: "",
        not: "!",
    },
];

impl Language {
    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().find(|language| language.extensions.contains(&extension))
    }

    pub fn can_drop(&self, node: Node, words: &str) -> bool {
        // In Rust, a block without its semicolon may be the value of the function.
        self.statements.contains(&node.kind()) && (self.family != "Rust" || words.ends_with(';'))
    }

    /// Whether it is a comment, a docstring, a type, an import or, in Rust, a test.
    pub fn is_no_code(&self, node: Node, source: &str) -> bool {
        const DECLARATIONS: [&str; 6] = [
            "type",
            "type_annotation",
            "type_alias_declaration",
            "interface_declaration",
            "use_declaration",
            "attribute_item",
        ];
        let kind = node.kind();
        let is_docstring = kind == "expression_statement"
            && node.named_child(0).is_some_and(|it| matches!(it.kind(), "string" | "ellipsis"));
        let above = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling);
        let mut attributes = above.take_while(|it| it.kind() == "attribute_item").map(|it| &source[it.byte_range()]);
        let is_test = attributes
            .any(|it| it.ends_with("test]") || it.starts_with("#[cfg(test") || it.starts_with("#[cfg(all(test"));
        kind.ends_with("comment")
            || kind.starts_with("import_")
            || DECLARATIONS.contains(&kind)
            || is_docstring
            || is_test
    }
}
