//! The hashes that bind evidence to a task and to a check's definition.
//!
//! They are stored, so their input is a format: if it changed, every review would have to be paid for again. It is
//! spelt out here, with keys in alphabetical order, and owes nothing to how any type serialises. A new field may join
//! only when it has a value that no stored evidence could have had.

use serde_json::{Value, json};

use super::*;

impl Change {
    /// All that was asked for: the task, its criteria, and the user's follow-ups and decisions.
    pub fn task_hash(&self) -> Hash {
        let criteria: Vec<_> = self.spec.criteria.iter().map(criterion).collect();
        let questions: Vec<_> = self.inbox.questions.iter().map(|(it, answer)| json!([question(it), answer])).collect();
        Hash::of(json!([self.spec.task, criteria, self.inbox.messages, questions]).to_string())
    }
}

impl Policy {
    /// Everything that decides what running the tests means.
    pub fn definition_of_tests(&self) -> Hash {
        Hash::of(self.test_checks().map(|check| format!("{}\n", self.definition(check))).collect::<String>())
    }

    /// Everything that decides what running `check` means.
    pub fn definition(&self, check: &Check) -> Hash {
        let run = match &check.server {
            None => json!(check.run),
            Some(it) => json!([check.run, server(it)]),
        };
        let network = match check.network {
            CheckNetwork::None => "none",
            CheckNetwork::Host => "host",
        };
        let millis = check.timeout.as_millis() as u64;
        let mut own =
            vec![run, json!(millis), json!(check.may_modify.patterns()), json!(check.keep.patterns()), json!(network)];
        if !check.connect.is_empty() {
            own.push(json!({"connect": check.connect.iter().map(service).collect::<Vec<_>>()}));
        }
        if !check.report.patterns().is_empty() {
            own.push(json!({"report": check.report.patterns()}));
        }
        own.extend(check.hook().map(hook));
        Hash::of(json!([self.install, self.setup, self.included, own]).to_string())
    }
}

fn criterion(criterion: &Criterion) -> Value {
    match criterion {
        Criterion::Statement(text) => json!(text),
        Criterion::Command { run, new } => json!({"new": new, "run": run}),
    }
}

fn question(question: &Question) -> Value {
    json!({
        "asked_by": question.asked_by.as_str(),
        "basis": question.basis.as_str(),
        "changes": question.changes.iter().map(ChangeName::as_str).collect::<Vec<_>>(),
        "grants": question.grants.as_ref().map(Globs::patterns),
        "id": question.id.as_str(),
        "options": question.options,
        "proposes": question.proposes.as_ref().map(commands),
        "text": question.text,
    })
}

fn commands(commands: &Commands) -> Value {
    let check = |check: &NamedCommand| match check.optional {
        true => json!({"name": check.name, "optional": true, "run": check.run}),
        false => json!({"name": check.name, "run": check.run}),
    };
    let checks: Vec<_> = commands.checks.iter().map(check).collect();
    json!({"checks": checks, "install": commands.install, "setup": commands.setup})
}

fn service(service: &Service) -> Value {
    match service {
        Service::Port(port) => json!(port.get()),
        Service::Socket(path) => json!(path.to_string_lossy()),
    }
}

fn hook(hook: &Hook) -> Value {
    let files: Vec<_> = hook.files.iter().map(|(path, content)| json!([path, Hash::of(content).as_str()])).collect();
    let commit = hook.commit.as_ref().map(|commit| json!([commit.branch, commit.message]));
    json!({"commit": commit, "dir": hook.dir, "files": files})
}

fn server(server: &Server) -> Value {
    let ready = match &server.ready {
        Ready::Port(port) => json!(port.get()),
        Ready::Text(text) => json!(text),
    };
    json!({"ready": ready, "run": server.run, "timeout": humantime::format_duration(server.timeout).to_string()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_hashes_as_in_the_first_journals() {
        let question = r#"{"asked_by":"planner","basis":"b","changes":["a"],"grants":["src"],"id":"Q1","options":["yes"],"proposes":{"checks":[{"name":"t","run":"make"}],"install":null,"setup":"s"},"text":"May I?"}"#;
        let criteria = r#"["It works",{"new":true,"run":"make"}]"#;
        let spec = ChangeSpec::new(ChangeName::new("a"), "main".to_owned(), CommitId::new("0"));
        let mut change = Change::new(spec, jiff::Timestamp::UNIX_EPOCH);
        change.spec.task = "Do it".to_owned();
        change.spec.criteria = serde_json::from_str(criteria).unwrap();
        change.inbox.messages.push("And this".to_owned());
        change.inbox.questions.push((serde_json::from_str(question).unwrap(), Some("yes".to_owned())));
        assert_eq!(change.task_hash(), Hash::of(format!(r#"["Do it",{criteria},["And this"],[[{question},"yes"]]]"#)));
    }

    #[test]
    fn a_definition_hashes_as_in_the_first_journals() {
        let check =
            "name = 't'\nrun = 'curl'\nkeep = ['out']\nnetwork = 'host'\nserver = { run = 'serve', ready = 80 }";
        let policy = Policy { install: Some("i".to_owned()), included: vec![".env".to_owned()], ..Policy::default() };
        let input =
            r#"["i",null,[".env"],[["curl",{"ready":80,"run":"serve","timeout":"2m"}],1800000,[],["out"],"host"]]"#;
        assert_eq!(policy.definition(&toml::from_str(check).unwrap()), Hash::of(input));
    }
}
