use std::time::Duration;

use super::*;

fn load(project: &str, user: &str) -> Result<Config> {
    let source = |name: &str, text: &str| Source::new(name.to_owned(), text.as_bytes());
    Config::layered(
        Some(&source("supervisor.toml", project)?),
        &UserFiles { config: Some(source("config.toml", user)?), ..UserFiles::default() },
        None,
        Vec::new(),
    )
}

fn error(project: &str, user: &str) -> String {
    load(project, user).err().unwrap().to_string()
}

#[test]
fn the_project_is_laid_over_the_user_key_by_key() {
    let config = load(
        "[limits]\nattempts = 5\n[gate]\nprotected = ['a']\n[roles.builder]\nagent = 'codex'",
        "[limits]\nattempts = 1\nsession = '2m'\n[gate]\nprotected = ['b']\n[roles.builder]\nagent = 'claude'\nmodel = 'opus'",
    )
    .unwrap();
    assert_eq!((config.policy.limits.attempts, config.policy.limits.session), (5, Duration::from_secs(120)));
    let builder = config.role(&RoleName::new("builder")).unwrap();
    assert_eq!((builder.agents(), &builder.model), (Some(vec!["codex".to_owned()]), &None));
    for path in
        ["a", "b", "supervisor.toml", "x/.envrc", ".github/workflows/ci.yml", "claude.md", ".claude/settings.json"]
    {
        assert!(config.policy.protected.covers(path), "{path}");
    }
    assert!(!config.policy.protected.covers("src/main.rs"));
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let clean = "[[checks]]\nname = 't'\nrun = '''\na\nb'''\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(load(&windows, "").unwrap().policy.checks, load(clean, "").unwrap().policy.checks);
}

#[test]
fn mistakes_name_the_file_the_line_and_the_way_out() {
    for (project, user, expected) in [
        (
            "\n[limits]\natempts = 2",
            "",
            "supervisor.toml:3: unknown key `atempts`\nThe nearest valid key is `attempts`.",
        ),
        ("setpu = 'x'", "", "supervisor.toml:1: unknown key `setpu`\nThe nearest valid key is `setup`."),
        (
            "",
            "[agents.a]\nkind = 'claude'\nmodle = 'x'",
            "config.toml:3: unknown key `modle`\nThe nearest valid key is `model`.",
        ),
        ("\n[sandbox]\nkind = 'none'", "", "supervisor.toml:2: a repository may not set `sandbox`"),
        ("[agents.a]\nkind = 'codex'", "", "supervisor.toml:1: a repository may not set `agents`"),
        (
            "[roles.biulder]\nagent = 'codex'",
            "",
            "supervisor.toml:1: unknown role `biulder`\nThe nearest valid key is `builder`.",
        ),
        ("[[checks]]\nname = 't'\nrun = ' '", "", "supervisor.toml:1: check `t` has an empty"),
        ("checks = [{name='t', run='a'},\n{name='t', run='b'}]", "", "supervisor.toml:2: check `t` is defined twice"),
        ("[roles.researcher]\nkind = 'writer'", "", "supervisor.toml:1: a repository may not give `researcher`"),
        ("roles.scout.prompt = 'x'", "roles.scout.web = true", "supervisor.toml replaces the prompt of `scout`"),
        ("[limits]\nattempts = 0", "", "supervisor.toml:2: "),
        ("[gate]\nprotected = ['[']", "", "supervisor.toml:2: "),
        ("[gate]\nreviewers = ['builder']", "", "`gate.reviewers` names `builder`"),
        ("[gate]\nreviewers = ['ghost']", "", "supervisor.toml:2: unknown role `ghost`"),
        ("", "[agents.a]\nkind = 'command'", "config.toml:1: agent `a` needs `command`"),
    ] {
        let error = error(project, user);
        assert!(error.starts_with(expected), "{error}");
    }
}
