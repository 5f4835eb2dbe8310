//! Which forge a remote is on.
//!
//! A server is never asked what it is. Any server can answer as Gitea does, and would then be sent the user's token.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::IgnoredAny;
use url::Url;

use super::http::{authority, is_private_enough};
use super::login::{self, TokenSources};
use super::remote::{Remote, Transport};
use crate::config::{ForgeKind, ForgeSettings};
use crate::os::{Env, HostCommand};
use crate::{Result, refuse};

const PUBLIC_GITEAS: &[&str] = &["codeberg.org", "gitea.com"];

/// One installation of a forge.
pub struct Site {
    pub kind: ForgeKind,
    /// Both addresses end with a slash.
    pub web: Url,
    pub api: Url,
    pub token_sources: TokenSources,
    pub bots: Vec<String>,
}

/// All that the user's settings and logins say of hosts.
pub struct Sites {
    tables: BTreeMap<String, ForgeSettings>,
    env: Env,
}

impl Sites {
    pub fn new(tables: BTreeMap<String, ForgeSettings>, env: &Env) -> Self {
        let tables = tables.into_iter().map(|(host, settings)| (host.to_lowercase(), settings)).collect();
        Self { tables, env: env.clone() }
    }

    pub fn of(&self, remote: &Remote) -> Result<Option<Site>> {
        if let Some(site) = self.as_written(remote)? {
            return Ok(Some(site));
        }
        let Some(host) = self.behind_ssh_alias(remote) else { return Ok(None) };
        self.as_written(&Remote { host, ..remote.clone() })
    }

    fn as_written(&self, remote: &Remote) -> Result<Option<Site>> {
        let host = if remote.host == "ssh.github.com" { "github.com" } else { &remote.host };
        let table = self.tables.get_key_value(&remote.authority()).or(self.tables.get_key_value(host));
        let key = table.map_or(host, |(key, _)| key);
        let settings = table.map(|(_, settings)| settings.clone()).unwrap_or_default();
        let gitea_server = self.gitea_server().filter(|url| url.host_str() == Some(host));
        let address = settings.url.clone().or(gitea_server.map(String::from));
        let web = Url::parse(&address.unwrap_or_else(|| usual_address(remote, host))).ok();
        let kind = settings.kind.or_else(|| self.known_kind(web.as_ref()?));
        if table.is_none() && kind.is_none() {
            return Ok(None);
        }
        let Some(mut web) = web.filter(|web| is_private_enough(web) && web.authority() == authority(web)) else {
            refuse!(
                "the web address of the forge {key} is not an https address without a login",
                "Set `url = \"https://...\"` under [forges.\"{key}\"] in your config.toml. Plain http is for loopback only."
            );
        };
        let Some(kind) = kind else {
            refuse!(
                "it is not known what kind of forge {key} is",
                "Set `kind` to \"github\", \"gitea\" or \"forgejo\" under [forges.\"{key}\"] in your config.toml."
            );
        };
        web.set_path(&format!("{}/", web.path().trim_end_matches('/')));
        let token_sources = TokenSources {
            table: key.to_owned(),
            variables: match settings.token_env {
                Some(variable) => vec![variable],
                None => self.usual_variables(kind, &web, table.is_some()),
            },
            gh_host: (kind == ForgeKind::Github && !names_a_variable(table)).then(|| authority(&web)),
        };
        Ok(Some(Site { kind, api: api_address(kind, &web)?, web, token_sources, bots: settings.bots }))
    }

    fn known_kind(&self, web: &Url) -> Option<ForgeKind> {
        let host = authority(web);
        let is_gh_host = self.env.get("GH_HOST").is_some_and(|it| it.eq_ignore_ascii_case(&host));
        if PUBLIC_GITEAS.contains(&host.as_str()) || self.gitea_server().is_some_and(|it| authority(&it) == host) {
            Some(ForgeKind::Gitea)
        } else if host == "github.com" || is_gh_host || self.gh_is_logged_in_to(&host) {
            Some(ForgeKind::Github)
        } else {
            None
        }
    }

    fn gitea_server(&self) -> Option<Url> {
        login::GITEA_SERVER.iter().find_map(|name| Url::parse(self.env.get(name)?).ok())
    }

    fn gh_is_logged_in_to(&self, host: &str) -> bool {
        let dir = self.env.path("GH_CONFIG_DIR").unwrap_or_else(|| self.env.usual("~/.config/gh"));
        let text = std::fs::read_to_string(dir.join("hosts.yml")).unwrap_or_default();
        let hosts: BTreeMap<String, IgnoredAny> = serde_saphyr::from_str(&text).unwrap_or_default();
        hosts.keys().any(|it| it.eq_ignore_ascii_case(host))
    }

    fn behind_ssh_alias(&self, remote: &Remote) -> Option<String> {
        if remote.transport != Transport::Ssh {
            return None;
        }
        let ssh = HostCommand::new("ssh", &self.env).ok()?.within(Duration::from_secs(10));
        let settings = ssh.args(["-G", "--", &remote.host]).text().ok()?;
        settings.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_lowercase)
    }

    /// Those that the forge's own tools read, less any that the user evidently keeps for another host.
    fn usual_variables(&self, kind: ForgeKind, web: &Url, has_table: bool) -> Vec<String> {
        let gitea_tokens_are_for_another = match self.gitea_server() {
            Some(server) => server.origin() != web.origin(),
            None => {
                !has_table && self.tables.values().any(|it| it.kind == Some(ForgeKind::Gitea) && it.token_env.is_none())
            }
        };
        let usual = match kind {
            ForgeKind::Github if is_run_by_github(web) => login::GITHUB_TOKENS,
            ForgeKind::Github => login::ENTERPRISE_TOKENS,
            ForgeKind::Gitea if gitea_tokens_are_for_another => &[],
            ForgeKind::Gitea => login::GITEA_TOKENS,
        };
        let is_taken = |name: &str| self.tables.values().any(|it| it.token_env.as_deref() == Some(name));
        usual.iter().filter(|name| !is_taken(name)).map(|name| (*name).to_owned()).collect()
    }
}

fn names_a_variable(table: Option<(&String, &ForgeSettings)>) -> bool {
    table.is_some_and(|(_, settings)| settings.token_env.is_some())
}

/// The port and the path of an address for ssh say nothing of the web server.
fn usual_address(remote: &Remote, host: &str) -> String {
    let as_written = |scheme: &str| format!("{scheme}://{}/{}", remote.authority(), remote.escaped_prefix());
    match remote.transport {
        Transport::Https => as_written("https"),
        Transport::Http if Url::parse(&as_written("http")).is_ok_and(|it| is_private_enough(&it)) => as_written("http"),
        Transport::Http => format!("https://{host}/{}", remote.escaped_prefix()),
        Transport::Ssh | Transport::Git => format!("https://{host}/"),
    }
}

fn is_run_by_github(web: &Url) -> bool {
    web.host_str().is_some_and(|host| host == "github.com" || host.ends_with(".ghe.com"))
}

fn api_address(kind: ForgeKind, web: &Url) -> Result<Url> {
    let address = match kind {
        ForgeKind::Github if is_run_by_github(web) => Url::parse(&format!("https://api.{}/", authority(web))),
        ForgeKind::Github => web.join("api/v3/"),
        ForgeKind::Gitea => web.join("api/v1/"),
    };
    address.map_err(crate::Problem::unforeseen)
}

#[test]
fn a_forge_and_its_token_are_known_only_from_what_the_user_has_set() {
    const GITHUB: &str = "https://api.github.com/ GH_TOKEN GITHUB_TOKEN";
    const ENTERPRISE: &str = "https://corp/api/v3/ GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN";
    const SERVER: &str = "GITEA_SERVER_URL=https://corp/git";
    for (address, tables, variable, expected) in [
        ("git@github.com:o/r", "", "", GITHUB),
        ("ssh://git@ssh.github.com:443/o/r", "", "", GITHUB),
        ("git@work:o/r", "work.url = 'https://github.com'", "", GITHUB),
        ("https://a.ghe.com/o/r", "", "GH_HOST=a.ghe.com", "https://api.a.ghe.com/ GH_TOKEN GITHUB_TOKEN"),
        ("ssh://corp:22/o/r", "", "GH_HOST=corp", ENTERPRISE),
        ("http://corp/o/r", "Corp.kind = 'github'", "", ENTERPRISE),
        ("https://codeberg.org/o/r", "", "", "https://codeberg.org/api/v1/ GITEA_TOKEN FORGEJO_TOKEN"),
        ("https://corp:8/git/o/r", "corp = {kind = 'forgejo', token_env = 'T'}", "", "https://corp:8/git/api/v1/ T"),
        (
            "https://corp:8/o/r",
            "corp = {}\n'corp:8' = {kind = 'gitea', token_env = 'T'}",
            "",
            "https://corp:8/api/v1/ T",
        ),
        ("http://[::1]:8/o/r", "'[::1]' = {kind = 'gitea', token_env = 'T'}", "", "http://[::1]:8/api/v1/ T"),
        ("git@corp:o/r", "", SERVER, "https://corp/git/api/v1/ GITEA_TOKEN FORGEJO_TOKEN"),
        // The token is another host's.
        ("https://gitea.com/o/r", "", SERVER, "https://gitea.com/api/v1/ "),
        ("https://gitea.com/o/r", "corp.kind = 'gitea'", "", "https://gitea.com/api/v1/ "),
        ("https://gitea.com/o/r", "corp.token_env = 'GITEA_TOKEN'", "", "https://gitea.com/api/v1/ FORGEJO_TOKEN"),
        ("https://corp/o/r", "", "GITEA_TOKEN=t", "unknown"),
        ("https://github.com.corp/o/r", "", "GH_TOKEN=t", "unknown"),
        ("https://corp/o/r", "corp = {}", "", "it is not known what kind"),
        ("https://corp/o/r", "corp = {kind = 'gitea', url = 'http://corp'}", "", "the web address"),
        ("https://corp/o/r", "corp = {kind = 'gitea', url = 'https://me:secret@corp'}", "", "the web address"),
    ] {
        let vars: BTreeMap<_, _> = variable.split_once('=').into_iter().chain([("HOME", "/nonexistent")]).collect();
        let env = serde_json::from_value(serde_json::json!({"vars": vars})).unwrap();
        match Sites::new(toml::from_str(tables).unwrap(), &env).of(&Remote::parse(address).unwrap()) {
            Ok(Some(site)) => assert_eq!(format!("{} {}", site.api, site.token_sources.variables.join(" ")), expected),
            Ok(None) => assert_eq!("unknown", expected, "{address}"),
            Err(problem) => assert!(problem.cause.starts_with(expected), "{address}: {problem}"),
        }
    }
}
